"""Spectra as sets of poles, and their broadening.

Convolving A = −Im Σ r / (ω − z) / π with a kernel whose own Green's function is Σ c / (ω − p)
gives poles at z + p with residues r c. A Lorentzian is the one pole p = −iη, and a Gaussian is
eight poles to a millionth of its height. So a broadened spectrum is again a sum of poles.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from scba.support.constants import FWHM_PER_SIGMA
from surrogate.data import Array


class PoleSet(NamedTuple):
    """The poles of a spectrum, A(ω) = −Im Σ residue / (ω − position) / π.

    Both arrays are complex, with the poles along their last axis. A position is e − iΓ, Γ > 0.
    """

    position: Array
    residue: Array

    @classmethod
    def from_real(cls, poles: Array) -> Self:
        """Convert from the layout of `sums`, (..., 4, M)."""
        e, width, a, b = np.moveaxis(poles, -2, 0)
        return cls(e - 1j * width, np.pi * (a - 1j * b))

    def to_real(self) -> Array:
        """Convert to the layout of `sums`."""
        z, r = self.position, self.residue / np.pi
        return np.stack([z.real, -z.imag, r.real, -r.imag], -2)


def broadened(poles: Array, extra_eta: float, resolution: float, shift: bool = True) -> Array:
    """Convolve `poles` (..., 4, M) with a Lorentzian (half-width) and a Gaussian (FWHM).

    With ``shift=False`` the input is a change of poles, which the kernel's constant offsets
    leave as it is.
    """
    if extra_eta == resolution == 0:
        return poles
    offset, weight = _gaussian_poles() if resolution else (np.zeros(1), np.ones(1))
    offset = shift * (offset * resolution / FWHM_PER_SIGMA - 1j * extra_eta)
    own = PoleSet.from_real(poles)
    pairs = PoleSet(own.position[..., None] + offset, own.residue[..., None] * weight)
    return PoleSet(*(part.reshape(*poles.shape[:-2], -1) for part in pairs)).to_real()


@cache
def _gaussian_poles() -> tuple[Array, Array]:
    """Return the poles and residues of a rational fit to the unit Gaussian's Green's function."""
    from scipy.interpolate import AAA
    from scipy.special import wofz

    x = 3 * np.tan(np.linspace(-1.57, 1.57, 1001))
    green = -1j * np.sqrt(np.pi / 2) * wofz(x / np.sqrt(2))
    poles = AAA(x, green, rtol=1e-7).poles()
    residues = np.linalg.lstsq(1 / (x[:, None] - poles), green)[0]
    return poles, residues / residues.sum()
