"""Convolutions of a spectrum, as products in Fourier space. Energies are in units of t.

With τ conjugate to ω, a Lorentzian is exp(−ητ), a Gaussian exp(−σ²τ²/2), and a Franck–Condon
ladder of S phonons of energy Ω, about its mean, exp[S(e^(−iΩτ) − 1 + iΩτ)]. The ladder's variance
is SΩ² and its skewness 1/√S. The filter that turns samples into cubic B-spline coefficients is one
more factor, so one inverse transform gives a spline to evaluate at any energies.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse

from scba.support.constants import FWHM_PER_SIGMA

from .parameters import BASE_ETA, BROADENING, RESOLUTION2, Array, Layout, T
from .sources import Source

Transforms = NDArray[np.complex128]

_FWHM2_PER_VARIANCE = FWHM_PER_SIGMA**2
_SAMPLES_PER_TERM = 4
_NEGLIGIBLE = 1e-5
# A source that is too broad is sharpened, by at most this much in the log, as its error grows too.
_MOST_SHARPENING = 1.5
# The cubic B-spline's four weights, as polynomials in the place within a step.
_B_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class Kernel(NamedTuple):
    """The factor (N, terms) of all convolutions, and its log's derivative by each entry."""

    factor: Transforms
    by: dict[int, Transforms]


class Broadener:
    """Broaden the spectra of `source`, and evaluate them anywhere.

    With `rungs` the envelope is the ladder itself; otherwise it is the ladder's smooth outline.
    """

    def __init__(self, source: Source, rungs: bool = False) -> None:
        omega, self._eta, self._rungs = source.omega, source.eta, rungs
        step, size = omega[1] - omega[0], fft.next_fast_len(2 * len(omega), real=True)
        before = (size - len(omega)) // 2
        self.padded = padded = omega[0] + step * (np.arange(size) - before)
        # Past the grid, a spectrum falls off as 1/ω².
        self._tails = [(omega[0] / padded[:before]) ** 2]
        self._tails += [(omega[-1] / padded[before + len(omega) :]) ** 2]
        self._period, self.time = size * step, 2 * np.pi * fft.rfftfreq(size, step)

    def transform(self, spectra: Array) -> Transforms:
        """Return the Fourier coefficients along the last axis."""
        left, right = spectra[..., :1] * self._tails[0], spectra[..., -1:] * self._tails[1]
        return fft.rfft(np.concatenate([left, spectra, right], axis=-1), norm="forward")

    def kernel(self, layout: Layout, x: Array, blur: float = 0.0) -> Kernel:
        """Return the convolutions of the vectors `x`, without the terms that they wipe out.

        `blur` is a further variance, in the data's unit.
        """
        t, time = x[:, [T]], self.time
        per_fwhm2 = 1 / (_FWHM2_PER_VARIANCE * t**2)
        gaussian = -(x[:, [RESOLUTION2]] * per_fwhm2 + blur / t**2) * time**2 / 2
        lorentzian = -(BASE_ETA - self._eta + x[:, [BROADENING]] / 2) * time
        log = gaussian + np.minimum(lorentzian, _MOST_SHARPENING)
        by = {
            T: -2 * gaussian / t,
            BROADENING: -time / 2 * (lorentzian < _MOST_SHARPENING),
            RESOLUTION2: -per_fwhm2 * time**2 / 2,
        }
        if (place := layout.find("envelope")) is not None:
            variance = x[:, [place]] * per_fwhm2
            envelope, by_variance, by_skew = self._envelope(variance, x[:, [place + 1]])
            log, by[T] = log + envelope, by[T] - 2 * variance * by_variance / t
            by |= {place: by_variance * per_fwhm2, place + 1: by_skew}
        matters = (log.real - self._eta * time).max(axis=0) > np.log(_NEGLIGIBLE)
        terms = max(np.flatnonzero(matters)[-1] + 1, 16)
        return Kernel(np.exp(log[:, :terms]), {place: d[:, :terms] for place, d in by.items()})

    def _envelope(self, variance: Array, skew: Array) -> tuple[Transforms, ...]:
        """Return the envelope's log, and that log's derivatives by the variance and the skew."""
        spread = np.sqrt(variance) * self.time
        angle = np.maximum(skew * spread, 1e-3)  # Ωτ
        # The rungs are the revivals at Ωτ = 2π, 4π, ...; the outline goes on falling past π.
        past = 0 if self._rungs else np.maximum(angle - np.pi, 0)
        turn = np.expm1(-1j * (angle - past))
        shape = (turn + 1j * (angle + past) - past**2 / 2) / angle**2
        slope = (-1j * turn - past) / angle**2 - 2 * shape / angle
        return spread**2 * shape, self.time**2 * (shape + angle * slope / 2), spread**3 * slope

    def integral(self, transforms: Transforms) -> Transforms:
        """Return the running integrals, but for the part that `ramp` gives."""
        result = np.empty_like(transforms)
        result[..., 1:] = transforms[..., 1:] / (1j * self.time[1 : transforms.shape[-1]])
        result[..., 0] = -2 * result[..., 1:].real.sum(axis=-1)
        return result

    def ramp(self, omega: Array) -> Array:
        """Return the running integral of 1, which is not periodic."""
        return self._inside(omega) * self._period

    def on_grid(self, transforms: Transforms) -> Array:
        """Return the spectra of `transforms` at the energies `padded`."""
        return fft.irfft(transforms, len(self.padded), norm="forward")

    def evaluate(self, transforms: Transforms, omega: Array) -> Array:
        """Return (N, ..., energies) from transforms (N, ..., terms) at energies (N, energies)."""
        count, terms = len(omega), transforms.shape[-1]
        size = fft.next_fast_len(max(_SAMPLES_PER_TERM * (terms - 1), 256), real=True)
        to_spline = 3 / (2 + np.cos(2 * np.pi * np.arange(terms) / size))
        columns = (transforms * to_spline).reshape(count, -1, terms).mT
        splines = fft.irfft(columns, size, axis=1, norm="forward").reshape(count * size, -1)
        left, within = np.divmod(self._inside(omega) * size, 1)
        weights = np.vander(within.ravel(), 4, increasing=True) @ _B_SPLINE
        nodes = (left.astype(int) + size * np.arange(count)[:, None])[..., None] + np.arange(-1, 3)
        matrix = sparse.csr_array(
            (weights.ravel(), nodes.ravel(), np.arange(0, nodes.size + 1, 4)),
            shape=(omega.size, len(splines)),
        )
        values = (matrix @ splines).reshape(*omega.shape, *transforms.shape[1:-1])
        return np.moveaxis(values, 1, -1)

    def _inside(self, omega: Array) -> Array:
        return np.clip((omega - self.padded[0]) / self._period, 0.01, 0.99)
