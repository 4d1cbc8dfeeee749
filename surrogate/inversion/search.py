"""The global search: match a bank of spectra to the data, to find starts for the descent.

Each spectrum of the bank is broadened to a few widths and centred on each of its tallest peaks.
Each guess puts such a peak on one of the data's, at some t. Intensity and background are linear,
so the best χ² of every pair of a template and a guess comes from a few matrix products.
"""

from collections.abc import Sequence

import numpy as np
from scipy import signal
from scipy.stats import qmc

from scba.hamiltonian import PAPERS
from scba.support.constants import FWHM_PER_SIGMA

from . import terms
from .broadening import Broadener
from .curve import Data
from .descent import distinct
from .limits import Limits
from .parameters import BASE_ETA, BROADENING, OFFSET, RESOLUTION2, Array, Mask, T
from .sources import Source

# The half-width of a template's Lorentzian, and the deviation of its Gaussian.
_WIDTHS = ((0.1, 0), (0.2, 0), (0.45, 0))
_WIDTHS_WITH_ENVELOPE = ((0.1, 0), (0.1, 0.2), (0.1, 0.4))
_PEAKS = 2
_T_STEP = 0.05
_GRID = np.linspace(-11, 13, 301)  # energies from a template's peak
# How far a template and a guess may miss the user's limits: in a ratio, and in the offset over t.
_RATIO_SLACK, _OFFSET_SLACK = 0.07, 0.4


def starts(source: Source, curves: Sequence[Data], limits: Limits, bank: int, count: int) -> Array:
    """Return up to `count` promising vectors, well apart, from a bank of `bank` Hamiltonians."""
    limits, layout = limits.likely().inside(source.box), limits.layout
    rows = [row for curve in curves for row in curve.rows()]
    anchor = _anchor(rows, layout.cuts)
    t, peak = _guesses(rows[anchor], limits)
    x = cloud(limits, bank)
    k = None if curves[0].k is None else np.vstack([curve.k for curve in curves])  # type: ignore[misc]
    spectra = source.spectra(x[:, list(layout.terms.values())], k)
    if place := layout.find("tip"):
        spectra = spectra[:, :1] + x[:, place, None, None] * np.diff(spectra, axis=1)
    widths = _WIDTHS_WITH_ENVELOPE if "envelope" in layout.optional else _WIDTHS
    row, width, centre, templates = _templates(source, spectra, widths, anchor)

    x = x[row]
    gain = sum(
        _gain(templates[:, i], curve, t, peak, _backgrounds(curve, limits))
        for i, curve in enumerate(rows)
    )
    offset = peak - curves[0].sign * np.outer(centre, t)
    gain = np.where(_allowed(x, t, offset, limits), gain, -1 / (1 + gain))

    keep = min(gain.size - 1, 20_000)
    best = np.argpartition(-gain, keep, axis=None)[: max(keep, 1)]
    i, j = np.unravel_index(best[np.argsort(-gain.flat[best], kind="stable")], gain.shape)
    x = x[i]
    x[:, T], x[:, OFFSET] = t[j], offset[i, j]
    chosen = distinct(x, 0.12, count)
    x, (eta, sigma) = x[chosen], width[i[chosen]].T
    # The instrument accounts for part of a template's width.
    x[:, BROADENING] = 2 * (eta - BASE_ETA) - 0.7 * np.sqrt(limits.direct[0, RESOLUTION2]) / x[:, T]
    if place := layout.find("envelope"):
        x[:, place] = (FWHM_PER_SIGMA * sigma * x[:, T]) ** 2
    return limits.clip(x)


def cloud(limits: Limits, count: int) -> Array:
    """Return vectors whose valid Hamiltonians, and tips, spread over all that is allowed."""
    layout, names = limits.layout, list(limits.layout.terms)
    places = [*layout.terms.values(), *filter(None, [layout.find("tip")])]
    low, high = limits.at(limits.direct[:, T])
    low, high = low[:, places].min(axis=0), high[:, places].max(axis=0)
    values = np.unique(low + (high - low) * qmc.Sobol(len(places), rng=0).random(count), axis=0)
    if len(names) > len(PAPERS):
        values = values[terms.valid(names, values[:, : len(names)])]
    x = np.tile(layout.column("start"), (len(values), 1))
    x[:, places] = values
    return x


def _anchor(rows: Sequence[Data], cuts: bool) -> int:
    """Return the curve whose peaks the guesses use: the clearest, or in a cut the band's top."""
    clarity = np.array([np.std(row.smoothed(0) / row.noise) for row in rows])
    if not cuts:
        return int(clarity.argmax())

    def onset(row: Data) -> float:
        smooth = row.smoothed(2)
        return row.sign * row.energy[np.argmax(smooth >= (smooth.min() + smooth.max()) / 2)]

    return int(np.where(clarity >= clarity.max() / 3, list(map(onset, rows)), np.inf).argmin())


def _backgrounds(curve: Data, limits: Limits) -> list[Array]:
    """Return stand-ins for the step and the foot, whose true shapes only a descent finds."""
    shapes = {
        "shirley": np.cumsum(curve.smoothed(0) * abs(np.gradient(curve.energy))),
        "foot": np.exp(-10 * curve.depth - 20 * curve.depth**2),
    }
    return [shape for name, shape in shapes.items() if name in limits.layout.optional]


def _guesses(curve: Data, limits: Limits) -> tuple[Array, Array]:
    """Return every pair of a t and the energy of a prominent peak of the data."""
    peaks: set[int] = set()
    for width in (1, 4):
        smooth = curve.smoothed(width)
        places, found = signal.find_peaks(np.pad(smooth, 1, "minimum"), prominence=0)
        for place in places[np.argsort(-found["prominences"])[:2]] - 1:
            if all(abs(place - other) > 1 for other in peaks):
                peaks.add(place)
    low, high = limits.direct[:, T]
    t = np.geomspace(low, high, 1 + int(np.ceil(np.log(high / low) / _T_STEP - 1e-6)))
    energies = curve.energy[sorted(peaks) or [0]]
    return np.tile(t, len(energies)), np.repeat(energies, len(t))


def _templates(
    source: Source, spectra: Array, widths: Sequence[tuple[float, float]], anchor: int
) -> tuple[np.ndarray, ...]:
    """Return each template's row in `spectra`, its widths, its peak's ω, and it on `_GRID`."""
    broadener, parts = Broadener(source), []
    transforms = broadener.transform(spectra).astype(np.complex64)
    omega, time = broadener.padded, broadener.time
    reach = np.rint(_GRID / (omega[1] - omega[0])).astype(int)
    first, last = np.searchsorted(omega, source.omega[[0, -1]])
    for eta, sigma in widths:
        damping = np.exp(-max(eta - source.eta, 0) * time - (sigma * time) ** 2 / 2)
        broad = broadener.on_grid(transforms * damping.astype(np.float32))
        before, middle, after = (broad[:, anchor, first + i : last + i] for i in (-1, 0, 1))
        height = np.where((middle > before) & (middle >= after), middle, 0)
        tallest = np.argpartition(-height, _PEAKS, axis=1)[:, :_PEAKS]
        row, rank = np.nonzero(np.take_along_axis(height, tallest, axis=1))
        peak = first + tallest[row, rank]
        places = np.clip(peak[:, None] + reach, 0, len(omega) - 1)
        values = broad[row[:, None], :, places].swapaxes(1, 2)
        parts.append((row, np.full((len(row), 2), (eta, sigma)), omega[peak], values))
    return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def _gain(templates: Array, curve: Data, t: Array, peak: Array, shapes: list[Array]) -> Array:
    """Return how far each template (rows) lowers χ² below the background's at each guess."""
    omega = curve.sign * (curve.energy - peak[:, None]) / t[:, None]
    place = (omega - _GRID[0]) / (_GRID[1] - _GRID[0])
    left, fraction = np.divmod(np.clip(place, 0, len(_GRID) - 1.001), 1)
    left = (left.astype(int) + len(_GRID) * np.arange(len(t))[:, None]).ravel()

    def on_grid(weights: Array) -> Array:
        """Return the matrix that takes a template to its weighted sum over the data's points."""
        total = np.bincount(left, (weights * (1 - fraction)).ravel(), len(t) * len(_GRID))
        total += np.bincount(left + 1, (weights * fraction).ravel(), len(t) * len(_GRID))
        return total.reshape(len(t), -1).T.astype(np.float32)

    weight = curve.noise.min() * curve.weight
    line, data = curve.split_off(*shapes)
    total = (templates**2) @ on_grid(weight**2)
    norm = total - sum((templates @ on_grid(weight * column)) ** 2 for column in line.T)
    overlap = np.maximum(templates @ on_grid(weight * data), 0)
    return overlap**2 / np.maximum(norm, 1e-3 * total + 1e-30)


def _allowed(x: Array, t: Array, offset: Array, limits: Limits) -> Mask:
    """Return which pairs of a template and a guess come near to meeting the limits."""
    low, high = limits.at(t)
    allowed = abs(np.clip(offset, low[:, OFFSET], high[:, OFFSET]) - offset) <= _OFFSET_SLACK * t
    for i in limits.layout.terms.values():
        allowed &= (x[:, [i]] >= low[:, i] - _RATIO_SLACK) & (
            x[:, [i]] <= high[:, i] + _RATIO_SLACK
        )
    return allowed
