"""The choice of energy steps and of the starting energy. Energies are in units of t.

Each function takes one Hamiltonian, or one whose fields are arrays.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from scba.hamiltonian import Hamiltonian
from scba.settings import Settings

COARSEST = 0.16
_LEAST_INSTABILITY = 2e-2


def finest_step(hamiltonian: Hamiltonian, settings: Settings) -> Any:
    """The step where G is sharpest."""
    # Flat magnons and a phonon do not average the errors of Σ away, and a steep band does so less.
    averaging = (1 - hamiltonian.ising) ** 2 * (hamiltonian.phonon_coupling == 0)
    gentle = np.minimum(12 / (hamiltonian.bounds[1] - hamiltonian.bounds[0]), 1)
    allowance = _allowance(settings) ** (averaging * gentle)
    resolving = (0.48 + 0.07 * averaging) * settings.eta * allowance
    # Soft magnons look back by less than a few steps, where interpolating amplifies errors. The
    # smaller J is, the more often an error passes through them.
    stable = coarsest_step(hamiltonian, 1.0)
    phonon = np.where(hamiltonian.phonon_coupling, hamiltonian.phonon_energy, np.inf)
    step = np.minimum(np.minimum(resolving, stable), phonon) / settings.refine
    # A step that divides the spacing of the results saves their interpolation.
    spacing = (settings.omega_max - settings.omega_min) / (settings.n_omega - 1)
    dividing = spacing / np.ceil(spacing / step - 1e-9)
    return np.where(dividing > 0.85 * step, dividing, step)


def _allowance(settings: Settings) -> float:
    """A final η above η allows a longer step, if the meshes average the errors of Σ away."""
    density = min(math.sqrt(settings.k_mesh * settings.q_mesh) / 64, settings.q_mesh / 32, 1.0)
    return max(min(settings.final_eta / settings.eta, 10 * density), 1.0) ** 0.39


def for_single_momenta(settings: Settings) -> Settings:
    """The settings for A(k, ω), which is not averaged over k and so has less of that allowance.

    The shorter step is cheap, because only the copy of the q mesh through k has to be solved.
    """
    if _allowance(settings) == 1:
        return settings
    return replace(settings, k_mesh=settings.q_mesh, refine=min(settings.refine * 4 / 3, 64))


def coarsest_step(hamiltonian: Hamiltonian, boldness: float = 1.5) -> Any:
    """J/2 at most, where J is that of the softest magnons, and a smaller share of a small J."""
    J = hamiltonian.magnon_stiffness
    return np.minimum(np.minimum(boldness * J**0.25, 1) * J / 2, COARSEST)


def ladder(hamiltonian: Hamiltonian, settings: Settings) -> tuple[float, float]:
    """The energy from which a phonon's ladder has weight, and the longest step that sees it.

    At a step near Ω the ladder would look smooth.
    """
    g, spacing = hamiltonian.phonon_coupling, hamiltonian.phonon_energy
    if not g or spacing <= settings.eta:
        return math.inf, math.inf
    foot = hamiltonian.bounds[0] - g * min(hamiltonian.phonon_ratio, 6) - 1
    return float(foot), spacing / 2.5 / settings.refine


def unstable_noise(step: float, eta: float) -> float:
    """A noise that no spectrum can give: a pole's with all the weight, or rounding's times G²."""
    distances = np.hypot(np.arange(-4, 5), eta / step)
    return max(
        20 * math.factorial(8) / 256 / step / distances.prod(), 2e-5 / eta**2, _LEAST_INSTABILITY
    )


def pole_depth(step: float, sharpest: bool, settings: Settings) -> float:
    """Where the interpolation expects poles, in steps below the axis."""
    return min(1.1 + 2 * settings.eta / step, 6.0) if sharpest else 6.0


def noise_limits(settings: Settings) -> tuple[float, float]:
    """The noise that a long step may have before a sharp peak, and in the continuum.

    An error in Σ moves a sharp peak by that much, so the peak's history must be clean.
    """
    width, gain = settings.final_eta, settings.refine**4
    return min(0.03 * width, 1e-3) / gain, min(0.2 * width, 2e-2) / gain


def memory(hamiltonian: Hamiltonian, step: float) -> float:
    """How far below a sharp peak the noise of a long step still matters."""
    return 12 * step + 2 * hamiltonian.magnon_top


def floor(hamiltonian: Hamiltonian, settings: Settings) -> Any:
    """An energy that lies safely below both the spectrum and the window."""
    # A few states of a coarse mesh repel each other more than a band's do.
    margin = max(1, 16 / settings.q_mesh)
    # The phonon's fraction looks down to 4g²/Ω below an energy, and needs F to be right there.
    phonons = hamiltonian.phonon_coupling * (4 * hamiltonian.phonon_ratio + 8)
    return np.minimum(hamiltonian.bounds[0] - margin - phonons, settings.omega_min)


def starting_energy(hamiltonian: Hamiltonian, settings: Settings) -> Any:
    """Where the bare G is handed over. Its error fades with each magnon."""
    # Flat magnons do not smooth the step that Σ has there.
    run_up = (2 + 3 * hamiltonian.ising) * hamiltonian.magnon_top + 0.5 + 3 * hamiltonian.ising
    return floor(hamiltonian, settings) - run_up * math.sqrt(settings.refine)
