"""What an instrument records of a spectrum, and the derivatives of that by every parameter.

With ω = ±(E − offset)/t the hole's energy in units of t,

    y(E) = intensity · [A ⊗ Lorentzian ⊗ Gaussian](ω) / t + background + slope · (E − centre).

Both convolutions are products in Fourier space, and so is the filter that turns samples into
cubic B-spline coefficients. One transform thus gives a spline to evaluate at any energies.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from scba.support.constants import FWHM_PER_SIGMA

from .curve import Data
from .parameters import (
    BASE_ETA,
    BROADENING,
    OFFSET,
    RATIOS,
    RESOLUTION2,
    Array,
    T,
    own,
)
from .sources import Source

FWHM2_PER_VARIANCE = FWHM_PER_SIGMA**2
_UPSAMPLING = 2
_N_RATIOS = RATIOS.stop - RATIOS.start
# The rows of a spectrum with its derivatives by each ratio, and then by ω, η and the variance.
_VALUE, _BY_RATIOS = slice(0, 1), slice(1, 1 + _N_RATIOS)
_BY_OMEGA_ETA_VARIANCE = slice(1 + _N_RATIOS, None)


class Broadener:
    """Broaden spectra given on the even grid `omega`, and evaluate them anywhere."""

    def __init__(self, omega: Array) -> None:
        step, size = omega[1] - omega[0], fft.next_fast_len(2 * len(omega), real=True)
        before = (size - len(omega)) // 2
        padded = omega[0] + step * (np.arange(size) - before)
        # Past the grid, a spectrum falls off as 1/ω².
        self._tails = [(omega[0] / padded[:before]) ** 2]
        self._tails += [(omega[-1] / padded[before + len(omega) :]) ** 2]
        self._start, self._step, self._size = padded[0], step / _UPSAMPLING, size * _UPSAMPLING
        self.padded = padded
        self.time = 2 * np.pi * fft.rfftfreq(size, step)
        self._to_spline = _UPSAMPLING * 3 / (2 + np.cos(self.time * self._step))

    def transform(self, spectra: Array, eta: Array, variance: Array) -> Array:
        """Return the transforms of (N, rows, energies), with each N's two broadenings."""
        left, right = spectra[..., :1] * self._tails[0], spectra[..., -1:] * self._tails[1]
        damping = np.exp(-np.outer(eta, self.time) - np.outer(variance, self.time**2 / 2))
        return fft.rfft(np.concatenate([left, spectra, right], axis=-1)) * damping[:, None]

    def on_grid(self, transforms: Array) -> Array:
        """Return the spectra of `transforms` at the energies `padded`."""
        return fft.irfft(transforms, len(self.padded))

    def evaluate(self, transforms: Array, omega: Array) -> Array:
        """Return (N, rows, energies) from transforms (N, rows, ·) at energies (N, energies)."""
        splines = fft.irfft(transforms * self._to_spline, self._size)
        place = np.clip((omega - self._start) / self._step, 2, self._size - 3)
        rows = np.arange(0, splines.size, self._size).reshape(*splines.shape[:2], 1)
        flat = (rows + place[:, None]).reshape(1, -1)
        values = ndimage.map_coordinates(splines.ravel(), flat, prefilter=False, mode="nearest")
        return values.reshape(*splines.shape[:2], -1)


class Forward:
    """The curves that parameter vectors (N, entries) predict, joined end to end."""

    def __init__(self, source: Source, curves: Sequence[Data]) -> None:
        self.source, self.curves = source, curves
        self._broadener = Broadener(source.omega)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Return the prediction (N, points) and its derivatives (N, entries, points)."""
        shifts = np.vstack([np.zeros(_N_RATIOS), self.source.step * np.eye(_N_RATIOS)])
        spectra = self.source.spectra((x[:, None, RATIOS] + shifts).reshape(-1, _N_RATIOS))
        spectra = spectra.reshape(len(x), len(shifts), *spectra.shape[1:])
        spectra[:, _BY_RATIOS] = (spectra[:, _BY_RATIOS] - spectra[:, _VALUE]) / self.source.step
        parts = [self._differentiate(x, i, spectra[:, :, i]) for i in range(len(self.curves))]
        values, derivatives = zip(*parts, strict=True)
        return np.concatenate(values, axis=-1), np.concatenate(derivatives, axis=-1)

    def values(self, x: Array) -> Array:
        """Return the prediction alone."""
        spectra, parts = self.source.spectra(x[:, RATIOS]), []
        for i, curve in enumerate(self.curves):
            transforms = self._transform(x, spectra[:, [i]])
            shape = self._broadener.evaluate(transforms, self._omega(x, curve))[:, 0]
            intensity, background, slope = x[:, own(i)].T[..., None]
            parts.append(intensity * shape / x[:, [T]] + background + slope * curve.from_centre)
        return np.concatenate(parts, axis=-1)

    def _omega(self, x: Array, curve: Data) -> Array:
        return curve.sign * (curve.energy - x[:, [OFFSET]]) / x[:, [T]]

    def _extra_eta(self, x: Array) -> Array:
        return BASE_ETA - self.source.eta + x[:, BROADENING] / 2

    def _transform(self, x: Array, spectra: Array) -> Array:
        variance = x[:, RESOLUTION2] / (FWHM2_PER_VARIANCE * x[:, T] ** 2)
        return self._broadener.transform(spectra, np.maximum(self._extra_eta(x), 0), variance)

    def _differentiate(self, x: Array, i: int, spectra: Array) -> tuple[Array, Array]:
        """Return curve `i` and its derivatives, from its spectra and theirs by the ratios."""
        curve, time = self.curves[i], self._broadener.time
        transforms = self._transform(x, spectra)
        factors = np.array([1j * time, -time, -(time**2) / 2])
        transforms = np.concatenate([transforms, transforms[:, _VALUE] * factors], axis=1)
        omega = self._omega(x, curve)
        rows = self._broadener.evaluate(transforms, omega)
        shape = rows[:, _VALUE].squeeze(axis=1)
        by_omega, by_eta, by_variance = rows[:, _BY_OMEGA_ETA_VARIANCE].swapaxes(0, 1)

        t = x[:, [T]]
        intensity, background, slope = x[:, own(i)].T[..., None]
        by_resolution2 = by_variance / (FWHM2_PER_VARIANCE * t**2)
        by = np.zeros((*x.shape, len(curve.energy)))
        by[:, T] = -(shape + omega * by_omega + 2 * x[:, [RESOLUTION2]] * by_resolution2) / t
        by[:, RATIOS] = rows[:, _BY_RATIOS]
        by[:, BROADENING] = by_eta / 2 * (self._extra_eta(x) >= 0)[:, None]
        by[:, OFFSET] = -curve.sign * by_omega / t
        by[:, RESOLUTION2] = by_resolution2
        by *= (intensity / t)[..., None]
        by[:, own(i)] = np.stack(np.broadcast_arrays(shape / t, 1.0, curve.from_centre), axis=1)
        return intensity * shape / t + background + slope * curve.from_centre, by
