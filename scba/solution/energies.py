"""The user's energy axis, and an instrument's resolution on it.

The solver works with the hole's energy ω in units of t. The ``binding`` axis is ω − E₀, where E₀
is the minimum of the hole's band, and ``e-ef`` is its negative, as ARPES plots it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba.axes import SIGNS, UNITS
from scba.errors import InputError
from scba.support.constants import FWHM_PER_SIGMA


@dataclass(frozen=True)
class EnergyAxis:
    """Turns ω/t into the energy that the user sees, and back."""

    name: str = "hole"
    unit: str = "t"
    t: float = 1.0
    zero: float = 0.0  # ω/t at the origin of the axis

    def __post_init__(self) -> None:
        if self.name not in SIGNS:
            raise InputError(f"unknown axis {self.name!r}; choose from {', '.join(SIGNS)}")
        if self.unit not in UNITS:
            raise InputError(f"unknown unit {self.unit!r}; choose from {', '.join(UNITS)}")
        if not 0 < self.t < math.inf:
            raise InputError(f"t must be positive and finite; got {self.t}")
        if self.unit == "t" and self.t != 1:
            raise InputError(f"t is {self.t:g}, so give its unit: eV or meV")

    @property
    def sign(self) -> int:
        return SIGNS[self.name]

    def shown(self, omega: Any) -> Any:
        return self.sign * self.t * (omega - self.zero) + 0.0  # never −0

    def omega(self, shown: Any) -> Any:
        return self.zero + self.sign * shown / self.t


class Blur:
    """Convolves with a Gaussian, from a finer and wider grid onto the even grid `omega`."""

    def __init__(self, omega: NDArray[np.float64], fwhm: float, eta: float) -> None:
        self.fine, self._kept, self._width = omega, slice(None), 0.0
        if sigma := fwhm / FWHM_PER_SIGMA:
            # The grid resolves the spectrum, and the Gaussian unless it is too narrow to matter.
            step = min(eta / 2, max(sigma, eta / 100))
            spacing = omega[1] - omega[0] if len(omega) > 1 else step
            stride = math.ceil(spacing / step)
            step = spacing / stride
            self._width = sigma / step
            margin = math.ceil(5 * self._width) + 1
            count = (len(omega) - 1) * stride + 1
            self.fine = omega[0] + step * np.arange(-margin, count + margin)
            self._kept = slice(margin, margin + count, stride)

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        """Keep the values at `omega`, along the last axis."""
        return values[..., self._kept]

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        if self._width:
            from scipy.ndimage import gaussian_filter1d

            values = gaussian_filter1d(values, self._width, truncate=5)
        return self.pick(values)
