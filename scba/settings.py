"""The numerical settings of a calculation. Energies are in units of t."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

MAX_MESH = 1024
MAX_ENERGIES = 100_001
PARTICLES = ("holon", "electron")


@dataclass(frozen=True)
class Settings:
    """Meshes, broadening and the energies to return. The defaults are the ``paper`` preset.

    Attributes
    ----------
    k_mesh, q_mesh
        Points along each axis for the hole and for the magnons. Both are even, and
        ``q_mesh`` divides ``k_mesh``.
    eta
        Half-width of the broadening inside the self-consistent equations.
    final_eta
        The broadening in the last Dyson step. Only ``final_eta == eta`` is a true Lorentzian
        convolution of the spectrum.
    omega_min, omega_max, n_omega
        The evenly spaced hole energies of the result.
    refine
        Divides the solver's own energy step: 2 gives about a tenth of the error.
    particle
        Whose A and DOS: the spinless ``"holon"``, or the ``"electron"`` that photoemission removes.
    """

    k_mesh: int = 128
    q_mesh: int = 32
    eta: float = 0.01
    final_eta: float = 0.1
    omega_min: float = -6.0
    omega_max: float = 6.0
    n_omega: int = 301
    refine: float = 1.0
    particle: str = "holon"

    def __post_init__(self) -> None:
        for name, size in (("k mesh", self.k_mesh), ("q mesh", self.q_mesh)):
            if not (isinstance(size, Integral) and 4 <= size <= MAX_MESH and size % 2 == 0):
                raise InputError(
                    f"the {name} must be an even number from 4 to {MAX_MESH}, "
                    f"so that it holds (π,π); got {size}"
                )
        if self.k_mesh % self.q_mesh:
            raise InputError(
                f"the q mesh ({self.q_mesh}) must divide the k mesh ({self.k_mesh}), "
                "so that k − q lies on the k mesh"
            )
        for name, value in (("eta", self.eta), ("final eta", self.final_eta)):
            if not 0 < value < math.inf:
                raise InputError(f"{name} must be positive and finite; got {value}")
        if not -math.inf < self.omega_min < self.omega_max < math.inf:
            raise InputError(
                "the energy window must run from a lower to a higher finite energy; "
                f"got {self.omega_min} to {self.omega_max}"
            )
        if not (isinstance(self.n_omega, Integral) and 2 <= self.n_omega <= MAX_ENERGIES):
            raise InputError(
                f"the number of energies must be from 2 to {MAX_ENERGIES:,}; got {self.n_omega}"
            )
        if not 1 <= self.refine <= 64:
            raise InputError(f"refine must be from 1 to 64; got {self.refine}")
        if self.particle not in PARTICLES:
            raise InputError(f"the particle must be holon or electron; got {self.particle!r}")

    @property
    def omega(self) -> NDArray[np.float64]:
        """The hole energies of the result."""
        return np.linspace(self.omega_min, self.omega_max, self.n_omega)

    def updated(self, **changes: Any) -> Settings:
        """Return these settings with the given fields changed; ``None`` changes nothing.

        A q mesh or a final η that is not given follows its partner: the q mesh stays equal to
        the k mesh, and the final η to η, if they were equal. A coarser q mesh shrinks to a k
        mesh that is smaller still.
        """
        if unknown := changes.keys() - vars(self).keys():
            raise InputError(
                f"there is no setting {min(unknown)!r}; choose from {', '.join(vars(self))}"
            )
        changes = {name: value for name, value in changes.items() if value is not None}
        if "k_mesh" in changes and (self.q_mesh == self.k_mesh or changes["k_mesh"] < self.q_mesh):
            changes.setdefault("q_mesh", changes["k_mesh"])
        if "eta" in changes and self.final_eta == self.eta:
            changes.setdefault("final_eta", changes["eta"])
        return replace(self, **changes)


PRESETS = {
    "paper": Settings(),
    "lorentzian": Settings(q_mesh=128, eta=0.11, final_eta=0.11),
}


def preset(name: str, **changes: Any) -> Settings:
    """Return the preset ``paper`` or ``lorentzian``, changed as by `Settings.updated`."""
    if name not in PRESETS:
        raise InputError(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name].updated(**changes)
