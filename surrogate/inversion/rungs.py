"""Look for the rungs of the phonon ladder, which sharp data resolve as ripples.

χ² has a minimum for every way of laying rungs on ripples, or on noise. So a fit uses the envelope's
smooth outline, and takes up the rungs only where the residuals show them.
"""

import numpy as np
from scipy import ndimage, special

from scba.support.constants import FWHM_PER_SIGMA

from .forward import Forward
from .noise import FALSE_ALARM, power
from .parameters import Array

_EVIDENCE = 30.0  # in χ²
_TERMS = 5  # of the residuals' transform, over which ripples spread


def find_rungs(forward: Forward, x: Array) -> Array | None:
    """Return `x` with the envelope whose rungs best explain its residuals, if any does."""
    place = forward.limits.layout.find("envelope")
    if place is None or not x[place]:
        return None
    fits = forward.fits(x)
    candidates = [x[None]]
    if spacing := _period(forward, fits):
        spacings = spacing * np.geomspace(0.88, 1.14, 14)[:, None]
        # The number of phonons sets where the rungs lie.
        phonons = x[place] / (FWHM_PER_SIGMA * spacings) ** 2 + np.linspace(-0.5, 0.5, 6)[:-1]
        phonons = phonons.clip(0.25)
        candidates.append(np.tile(x, (phonons.size, 1)))
        candidates[-1][:, place] = (phonons * (FWHM_PER_SIGMA * spacings) ** 2).ravel()
        candidates[-1][:, place + 1] = phonons.ravel() ** -0.5
    trials = forward.limits.clip(np.vstack(candidates))
    ladder = Forward(forward.source, forward.curves, forward.limits, rungs=True)

    def gain(trial: Array) -> float:
        total = 0.0
        models = forward.curves, fits, ladder.fits(trial), forward.fits(trial)
        for curve, fit, with_rungs, without in zip(*models, strict=True):
            ripples = with_rungs - without
            total += np.sum(ripples * (2 * (curve.intensity - fit) - ripples) * curve.weight**2)
        return total

    gains = list(map(gain, trials))
    return trials[np.argmax(gains)] if max(gains) > _EVIDENCE else None


def _period(forward: Forward, fits: list[Array]) -> float | None:
    """Return the period of the strongest ripple in the residuals, if it stands out."""
    best, period = 0.0, None
    for curve, fit in zip(forward.curves, fits, strict=True):
        terms = power(curve, fit)
        band = ndimage.uniform_filter1d(terms.mean(axis=0), _TERMS)
        peak, count = _TERMS + band[_TERMS:].argmax(), _TERMS * len(terms)
        excess = band[peak] / (np.median(band) or 1)
        if special.chdtrc(count, count * excess) < FALSE_ALARM and excess > best:
            best, period = excess, 2 * curve.span / peak
    return period
