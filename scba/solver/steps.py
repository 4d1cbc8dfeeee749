"""The choice of energy steps and of the starting energy. Energies are in units of t."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from scba.settings import Settings

# A longer step is kept while G's roughness, in the measure of `march`, stays below these. Errors
# under the band move the quasiparticle's sharp peak, so they weigh more than those above it.
ROUGHNESS_BELOW_BAND = 1e-3
ROUGHNESS_IN_CONTINUUM = 2e-2
COARSEST = 0.16


def finest_step(J: Any, settings: Settings) -> Any:
    """The step where G is sharpest, for one J or an array of them."""
    step = (
        np.minimum(0.55 * settings.eta * _allowance(settings), coarsest_step(J)) / settings.refine
    )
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


def coarsest_step(J: Any) -> Any:
    """Above J/2, the march is unstable."""
    return np.minimum(J / 2, COARSEST)


def pole_depth(step: float, sharpest: bool, settings: Settings) -> float:
    """Where the interpolation expects poles, in steps below the axis."""
    return min(1.1 + 2 * settings.eta / step, 6.0) if sharpest else 6.0


def spectrum_edges(tp: Any, tpp: Any) -> tuple[Any, Any]:
    """Rough bounds on the hole's energy without its magnons' own: the bare band, widened by t."""
    corners = 4 * np.abs(tp), 4 * tpp
    lowest = np.minimum(corners[1] - corners[0], -corners[1])
    highest = np.maximum(corners[1] + corners[0], -corners[1])
    return -np.hypot(lowest, 4.0), np.hypot(highest, 4.0)


def starting_energy(tp: Any, tpp: Any, J: Any, settings: Settings) -> Any:
    """Where the bare G is handed over. Its error fades with each magnon, 2J at a time."""
    bottom = np.minimum(spectrum_edges(tp, tpp)[0] - 1, settings.omega_min)
    return bottom - (4 * J + 0.5) * math.sqrt(settings.refine)
