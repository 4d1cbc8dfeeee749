"""The global search: match a bank of spectra to the data, to find starts for the descent.

Each spectrum of the bank is broadened to a few widths and centred on each of its tallest peaks.
Each guess puts such a peak on one of the data's, at some t. Intensity and background are linear,
so the best χ² of every pair of a template and a guess comes from four matrix products.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, signal
from scipy.stats import qmc

from .curve import Data
from .descent import distinct
from .forward import Broadener
from .parameters import (
    BASE_ETA,
    BROADENING,
    OFFSET,
    RATIOS,
    RESOLUTION2,
    Array,
    Limits,
    Mask,
    T,
    own,
)
from .sources import Source

_BANK = 2048
_WIDTHS = (0.1, 0.2, 0.45)
_PEAKS = 2
_T_STEP = 0.05
_GRID = np.linspace(-11, 13, 301)  # energies from a template's peak
# How far a template and a guess may miss the user's limits: in a ratio, and in the offset over t.
_RATIO_SLACK, _OFFSET_SLACK = 0.07, 0.4


def starts(source: Source, curves: Sequence[Data], limits: Limits, count: int) -> Array:
    """Return up to `count` promising vectors, well apart from each other."""
    limits = limits.inside(source.box)
    anchor = int(np.argmax([np.std(curve.intensity / curve.noise) for curve in curves]))
    t, peak = _guesses(curves[anchor], limits)
    ratios = _cloud(limits)
    row, eta, centre, templates = _templates(source, ratios, anchor)

    x = np.zeros((len(row), limits.direct.shape[1]))
    x[:, RATIOS], x[:, BROADENING] = ratios[row], 2 * (eta - BASE_ETA)
    gain = sum(_gain(templates[:, i], curve, t, peak) for i, curve in enumerate(curves))
    offset = peak - curves[0].sign * np.outer(centre, t)
    gain = np.where(_allowed(x, t, offset, limits), gain, -1 / (1 + gain))

    keep = min(gain.size - 1, 20_000)
    best = np.argpartition(-gain, keep, axis=None)[:keep]
    i, j = np.unravel_index(best[np.argsort(-gain.flat[best], kind="stable")], gain.shape)
    x = x[i]
    x[:, T], x[:, OFFSET] = t[j], offset[i, j]
    chosen = distinct(x, 0.12, count)
    x, i, j = x[chosen], i[chosen], j[chosen]
    # The instrument accounts for part of a template's width.
    x[:, BROADENING] -= 0.7 * np.sqrt(limits.direct[0, RESOLUTION2]) / x[:, T]
    for c, curve in enumerate(curves):
        x[:, own(c)] = [
            _linear_fit(templates[a, c], curve, t[b], peak[b]) for a, b in zip(i, j, strict=True)
        ]
    return limits.clip(x)


def _guesses(curve: Data, limits: Limits) -> tuple[Array, Array]:
    """Return every pair of a t and the energy of a prominent peak of the data."""
    peaks: set[int] = set()
    for width in (1, 4):
        smooth = ndimage.gaussian_filter1d(curve.intensity, width, mode="nearest")
        places, found = signal.find_peaks(np.pad(smooth, 1, "minimum"), prominence=0)
        for place in places[np.argsort(-found["prominences"])[:2]] - 1:
            if all(abs(place - other) > 1 for other in peaks):
                peaks.add(place)
    low, high = limits.direct[:, T]
    t = np.geomspace(low, high, 1 + int(np.ceil(np.log(high / low) / _T_STEP - 1e-6)))
    energies = curve.energy[sorted(peaks) or [0]]
    return np.tile(t, len(energies)), np.repeat(energies, len(t))


def _cloud(limits: Limits) -> Array:
    """Return (t′, t″, J)/t spread evenly over all that the limits allow."""
    low, high = limits.at(limits.direct[:, T])
    low, high = low[:, RATIOS].min(axis=0), high[:, RATIOS].max(axis=0)
    return np.unique(low + (high - low) * qmc.Sobol(3, rng=0).random(_BANK), axis=0)


def _templates(source: Source, ratios: Array, anchor: int) -> tuple[np.ndarray, ...]:
    """Return each template's row in `ratios`, its η, its peak's ω, and its values on `_GRID`."""
    broadener, zero, parts = Broadener(source.omega), np.zeros(1), []
    transforms = broadener.transform(source.spectra(ratios), zero, zero).astype(np.complex64)
    omega = broadener.padded
    reach = np.rint(_GRID / (omega[1] - omega[0])).astype(int)
    first, last = np.searchsorted(omega, source.omega[[0, -1]])
    for eta in _WIDTHS:
        damping = np.exp(-max(eta - source.eta, 0) * broadener.time).astype(np.float32)
        broad = broadener.on_grid(transforms * damping)
        before, middle, after = (broad[:, anchor, first + i : last + i] for i in (-1, 0, 1))
        height = np.where((middle > before) & (middle >= after), middle, 0)
        tallest = np.argpartition(-height, _PEAKS, axis=1)[:, :_PEAKS]
        row, rank = np.nonzero(np.take_along_axis(height, tallest, axis=1))
        peak = first + tallest[row, rank]
        places = np.clip(peak[:, None] + reach, 0, len(omega) - 1)
        values = broad[row[:, None], :, places].swapaxes(1, 2)
        parts.append((row, np.full(len(row), eta), omega[peak], values))
    return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def _gain(templates: Array, curve: Data, t: Array, peak: Array) -> Array:
    """Return how far each template (rows) lowers χ² below a straight line's at each guess."""
    place = (curve.sign * (curve.energy - peak[:, None]) / t[:, None] - _GRID[0]) / np.diff(_GRID)[
        0
    ]
    left, fraction = np.divmod(np.clip(place, 0, len(_GRID) - 1.001), 1)
    left = (left.astype(int) + len(_GRID) * np.arange(len(t))[:, None]).ravel()

    def on_grid(weights: Array) -> Array:
        """Return the matrix that takes a template to its weighted sum over the data's points."""
        total = np.bincount(left, (weights * (1 - fraction)).ravel(), len(t) * len(_GRID))
        total += np.bincount(left + 1, (weights * fraction).ravel(), len(t) * len(_GRID))
        return total.reshape(len(t), -1).T.astype(np.float32)

    weight = curve.noise.min() / curve.noise
    line, data = curve.split_off_line()
    total = (templates**2) @ on_grid(weight**2)
    norm = total - sum((templates @ on_grid(weight * column)) ** 2 for column in line.T)
    overlap = np.maximum(templates @ on_grid(weight * data), 0)
    return overlap**2 / np.maximum(norm, 1e-3 * total + 1e-30)


def _allowed(x: Array, t: Array, offset: Array, limits: Limits) -> Mask:
    """Return which pairs of a template and a guess come near to meeting the limits."""
    low, high = limits.at(t)
    allowed = abs(np.clip(offset, low[:, OFFSET], high[:, OFFSET]) - offset) <= _OFFSET_SLACK * t
    for i in range(RATIOS.start, RATIOS.stop):
        allowed &= (x[:, [i]] >= low[:, i] - _RATIO_SLACK) & (
            x[:, [i]] <= high[:, i] + _RATIO_SLACK
        )
    return allowed


def _linear_fit(template: Array, curve: Data, t: float, peak: float) -> Array:
    """Return the best intensity, background and slope for one template and guess."""
    shape = np.interp(curve.sign * (curve.energy - peak) / t, _GRID, template)
    span = np.ptp(curve.energy)
    design = np.column_stack([shape, np.ones_like(shape), curve.from_centre / span])
    best = np.linalg.lstsq(design / curve.noise[:, None], curve.intensity / curve.noise)[0]
    return best * [t, 1, 1 / span]
