"""The vector of fitted parameters.

A vector starts with::

    t, t′/t, t″/t, J/t, broadening/t, offset, resolution²

Any further terms of the Hamiltonian and shared effects follow, and then each curve's or cut's own
entries. ``broadening`` is the FWHM of a Lorentzian on top of the half-width `BASE_ETA` that every
spectrum has. A Gaussian's FWHM enters squared because the spectrum is then linear in it near zero.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from scba.hamiltonian import MIN_PHONON_ENERGY, PAPERS, PARAMETERS

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

BASE_ETA = 0.05
T, TP, TPP, J, BROADENING, OFFSET, RESOLUTION2 = range(7)
RATIOS = slice(TP, J + 1)
MAIN = ("t", *PAPERS)
FURTHER = tuple(name for name in PARAMETERS if name not in PAPERS)
#: These enter linearly, and are solved for at every step: in a cut, for each momentum.
AMPLITUDES = ("intensity", "background", "slope", "foot")
#: The entries that each effect brings.
EFFECTS = {
    "envelope": ("envelope", "skew"),
    "tip": ("tip",),
    "shirley": ("shirley",),
    "foot": ("foot", "foot_slope", "foot_bend"),
    "shift": ("shift",),
    "tilt": ("tilt", "tilt_background"),
    "k_shift": ("k_shift",),
    "k_stretch": ("k_stretch",),
    "k_offset": ("k_offset", "k_spread", "k_angle"),
    "k_resolution": ("k_resolution",),
}
CUT_EFFECTS = {"k_shift", "k_stretch", "k_offset", "k_resolution"}

# The range of (t′, t″, J)/t. The search keeps to the shipped model's; the polish may leave it,
# so that a minimum near its edge is not cut off.
SEARCH_BOX = np.array([[-0.5, -0.5, 0.2], [0.5, 0.5, 1.0]])
POLISH_BOX = np.array([[-0.7, -0.7, 0.1], [0.7, 0.7, 1.4]])
MAX_BROADENING = 3.0


@dataclass(frozen=True)
class Entry:
    """A kind of entry. All numbers are as the vector stores them.

    Attributes
    ----------
    stride
        The longest step of a descent, in units of t to the `power`. Further, the curve is another.
    over_t
        Whether it is an energy that is stored over t.
    squared
        Whether it is a width that is stored as its square.
    prior
        The mean and the deviation that hold it, unless the user gives others. If it is per energy,
        they hold its product with t.
    """

    low: float = -inf
    high: float = inf
    stride: float = 0.15
    power: int = 0
    over_t: bool = False
    squared: bool = False
    start: float = 0.0
    prior: tuple[float, float] | None = None


_SHARED = {
    "t": Entry(0, power=1),
    **{n: Entry(low, high, over_t=True) for n, low, high in zip(PAPERS, *POLISH_BOX, strict=True)},
    "broadening": Entry(0, MAX_BROADENING, 0.45, over_t=True),
    "offset": Entry(stride=0.8, power=1),
    "resolution": Entry(0, stride=0.3, power=2, squared=True),
    "Jp": Entry(-0.5, 0.5, 0.04, over_t=True),
    "Jpp": Entry(-0.5, 0.5, 0.04, over_t=True),
    "Jc": Entry(-0.5, 1.4, over_t=True),
    "Zc": Entry(*PARAMETERS["Zc"].valid, 0.3),
    "ising": Entry(*PARAMETERS["ising"].valid),
    "three_site": Entry(*PARAMETERS["three_site"].valid, 0.5),
    "phonon_coupling": Entry(0, 2, 0.1, over_t=True),
    "phonon_energy": Entry(MIN_PHONON_ENERGY, 2, 0.05, over_t=True),
    "envelope": Entry(0, stride=0.4, power=2, squared=True),
    "skew": Entry(0, 2, 0.5, start=0.3),
    "tip": Entry(0, 1, 0.6),
}
_OWN = {
    "shift": Entry(over_t=True, prior=(0, 0.06)),
    "k_shift": Entry(-0.25, 0.25, 0.04, prior=(0, 0.02)),
    "k_stretch": Entry(-0.2, 0.2, 0.05, prior=(0, 0.005)),
    "k_angle": Entry(-15, 15, 3, prior=(0, 2)),
    "k_offset": Entry(-0.25, 0.25, 0.03, prior=(0, 0.03)),
    # On a mirror line it stands for the offset too, whose prior would be void if it had none.
    "k_spread": Entry(0, 0.1**2, 0.05**2, squared=True, prior=(0, 0.05**2)),
    "k_resolution": Entry(0, 0.15**2, 0.08**2, squared=True),
    "tilt": Entry(stride=0.1, power=-1, prior=(0, 0.1)),
    # A cut's background tilts with the analyser's transmission, but not with a matrix element.
    "tilt_background": Entry(stride=0.1, power=-1, prior=(0, 0.1)),
    "shirley": Entry(0, 5, 0.6, start=0.1),
    # Without a foot its shape is arbitrary, which these wide priors prevent.
    "foot_slope": Entry(1, 100, 12, start=10, prior=(10, 20)),
    "foot_bend": Entry(0, 1000, 80, start=20, prior=(20, 100)),
    "intensity": Entry(0),
    "background": Entry(),
    "slope": Entry(),
    "foot": Entry(0),
}
ENTRIES = _SHARED | _OWN
_ALWAYS = (*MAIN, "broadening", "offset", "resolution", "intensity", "background", "slope")


@dataclass(frozen=True)
class Layout:
    """The entries of a vector for `panels` curves or cuts, which are numbered from 1 if several.

    Attributes
    ----------
    optional
        The names of the further terms and of the effects that are fitted or fixed.
    """

    panels: int
    optional: Collection[str] = ()
    cuts: bool = False

    @cached_property
    def places(self) -> dict[tuple[str, int | None], int]:
        """The place of each kind of entry, for its panel or for ``None``."""
        used = {*_ALWAYS, *(kind for name in self.optional for kind in EFFECTS.get(name, [name]))}
        used -= set() if self.cuts else {"tilt_background"}  # a curve has its slope
        keys: list[tuple[str, int | None]] = [(kind, None) for kind in _SHARED if kind in used]
        keys += [(kind, i) for i in range(self.panels) for kind in _OWN if kind in used]
        return {key: place for place, key in enumerate(keys)}

    @cached_property
    def kinds(self) -> list[str]:
        return [kind for kind, _ in self.places]

    @cached_property
    def names(self) -> list[str]:
        numbered = self.panels > 1
        return [f"{kind}{i + 1}" if numbered and i is not None else kind for kind, i in self.places]

    def __len__(self) -> int:
        return len(self.places)

    def find(self, kind: str, panel: int | None = None) -> int | None:
        """Return the place of a shared entry or of a panel's own, if the vector has it."""
        return self.places.get((kind, None), self.places.get((kind, panel)))

    def take(self, x: Array, kind: str, panel: int | None = None) -> Array:
        """Return one entry of each of the vectors `x`; an effect that is off is zero."""
        place = self.find(kind, panel)
        return np.zeros(len(x)) if place is None else x[:, place]

    def column(self, field: str) -> np.ndarray:
        """Return a field of `Entry` for each place."""
        return np.array([getattr(ENTRIES[kind], field) for kind in self.kinds])

    @cached_property
    def over_t(self) -> Mask:
        return self.column("over_t")

    @cached_property
    def linear(self) -> Mask:
        return np.isin(self.kinds, AMPLITUDES)

    @cached_property
    def terms(self) -> dict[str, int]:
        """The places of the Hamiltonian's parameters other than t."""
        return {kind: place for place, kind in enumerate(self.kinds) if kind in PARAMETERS}

    def strides(self, x: Array) -> Array:
        """Return the longest step in each entry of the vectors `x`."""
        stride, power = self._strides
        return stride * x[:, [T]] ** power + (power == 2) * x / 2

    @cached_property
    def _strides(self) -> tuple[Array, Array]:
        return self.column("stride"), self.column("power")
