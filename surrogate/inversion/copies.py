"""Find data that were given more than once. Counted again, they would narrow every interval."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .curve import MIN_POINTS, Data
from .parameters import Array, Mask

_LEAST_OVERLAP = 5  # points; fewer may be equal by chance
# Of the signs of two rows' noise. Equal rows have 1, and halves interpolated by half a step 0.46.
_LEAST_AGREEMENT = 0.3
_DEVIATIONS = 8.0  # of independent signs; neighbouring ones are not, which leaves about 6
_MOST_SIGNS = 2_000_000


def distinct_peaks(k: Array, energy: Array, error: Array) -> NDArray[np.intp]:
    """Return the rows to keep, in order: of equal energies at equivalent momenta, the surest."""
    order = np.argsort(error, kind="stable")
    rows = np.column_stack([_folded(k), energy])[order]
    return np.sort(order[np.unique(rows, axis=0, return_index=True)[1]])


def distinct_curves(curves: list[Data]) -> list[Data]:
    """Leave out of each curve, or unbinned cut, the points that a larger or an earlier one holds.

    One that has too few points left is dropped.
    """
    kept: dict[int, Data] = {}
    times = Counter[int]()
    for i in sorted(range(len(curves)), key=lambda i: -curves[i].used.sum()):
        curve, shared = curves[i], {j: _shared(curves[i], curves[j]) for j in kept}
        copies = reduce(np.logical_or, shared.values(), np.zeros_like(curve.used))
        if not copies.any():
            kept[i] = curve
        elif rest := _without(curve, copies):
            kept[i] = rest.noted(f"{copies.sum():,} points that another holds too count only there")
        else:
            times[max(shared, key=lambda j: shared[j].sum())] += 1
    return [
        curve.noted(f"given {times[i] + 1} times, counts once") if times[i] else curve
        for i, curve in sorted(kept.items())
    ]


def _shared(curve: Data, other: Data) -> Mask:
    """Return which points `other` has too: at an equivalent momentum, and all along the overlap."""
    rows: dict[bytes, list[Array]] = {}
    for momentum, _, points in _rows(other):
        rows.setdefault(momentum, []).append(points)
    shared = np.zeros_like(np.atleast_2d(curve.used))
    for n, (momentum, used, ours) in enumerate(_rows(curve)):
        for theirs in rows.get(momentum, []):
            same = np.isin(ours, theirs)
            if same.sum() >= _LEAST_OVERLAP and (same == np.isin(ours.real, theirs.real)).all():
                shared[n, used] |= same
    return shared.reshape(curve.used.shape)


def _rows(curve: Data) -> Iterator[tuple[bytes, Mask, np.ndarray]]:
    """Yield each row's folded momentum, which points it uses, and their energy + i·intensity."""
    assert curve.k is not None
    for k, used, y in zip(
        _folded(curve.k), *np.atleast_2d(curve.used, curve.intensity), strict=True
    ):
        yield k.tobytes(), used, (curve.energy + 1j * y)[used]


def _without(curve: Data, points: Mask) -> Data | None:
    """Return the rest of a curve or an unbinned cut, if that is enough to fit."""
    used = np.atleast_2d(curve.used & ~points)
    rows, columns = used.sum(axis=1) >= MIN_POINTS // 2, used.any(axis=0)
    energy = curve.energy[columns]
    if len(np.unique(energy)) < MIN_POINTS or rows.sum() < (2 if curve.line else 1):
        return None
    where: Any = columns
    if line := curve.line:
        assert curve.k is not None
        where = np.ix_(rows, columns)
        line = replace(line, coordinate=line.coordinate[rows], spread=line.spread[rows])
        curve = replace(curve, k=curve.k[rows], line=line, present=used[where])
    values = curve.intensity[where], curve.noise[where]
    centre, span = (energy[0] + energy[-1]) / 2, float(np.ptp(energy))
    return replace(
        curve, energy=energy, intensity=values[0], noise=values[1], centre=centre, span=span
    )


def without_mirror_image(cut: Data) -> Data:
    """Return an unbinned cut without its shorter half, if it was symmetrised.

    Its halves then share their noise, even if they were interpolated or scaled afterwards.
    """
    assert cut.line is not None
    signs, count = _noise_signs(cut), len(cut.intensity)
    if (ends := _mirror(signs)) is None:
        return cut
    from_centre = (np.arange(count) - ends / 2) * (1 if ends < count - 1 else -1)
    rest = _without(cut, from_centre[:, None] < 0)
    centre = np.interp(ends / 2, np.arange(count), cut.line.coordinate).round(6) + 0
    return rest.noted(f"symmetrised about k = {centre:.3g}, so one half counts") if rest else cut


def _noise_signs(cut: Data) -> Array:
    """Return the signs of fourth differences along the energy, or zeros if those are not noise."""
    signs = np.nan_to_num(np.sign(np.diff(np.where(cut.used, cut.intensity, np.nan), 4)))
    is_noise = np.sum(signs[:, 1:] * signs[:, :-1]) < 0
    return is_noise * signs[:, :: 1 + signs.size // _MOST_SIGNS]


def _mirror(signs: Array) -> int | None:
    """Return the m for which the rows i and m − i agree, far better than others as far apart."""
    count = len(signs)
    terms = fft.rfft(signs, 2 * count, axis=0)
    by_sum, by_gap = fft.irfft([np.sum(terms**2, axis=1), np.sum(abs(terms) ** 2, axis=1)])
    by_sum[::2] -= np.sum(signs**2, axis=1)  # a row is its own image
    sums = np.arange(2 * count - 1)
    ends = int(np.argmax(by_sum[:-1] / np.sqrt(np.minimum(sums, sums[::-1]) + 1)))
    first = np.arange(max(ends - count + 1, 0), (ends + 1) // 2)
    size = np.sum(abs(signs[first]) + abs(signs[ends - first])) / 2
    if not size:
        return None
    # Smoothing along k makes rows agree too, but the less the further they lie apart.
    usual = np.minimum.accumulate(by_gap[:count] / np.arange(count, 0, -1)).clip(0)
    excess = (by_sum[ends] / 2 - usual[ends - 2 * first].sum()) / size
    return ends if excess > max(_LEAST_AGREEMENT, _DEVIATIONS / np.sqrt(size)) else None


def _folded(k: Array) -> Array:
    """Return each momentum's image with 0 ≤ kx ≤ ky ≤ 1, without the rounding of the way there."""
    return np.sort(abs((k + 1) % 2 - 1), axis=1).round(6)
