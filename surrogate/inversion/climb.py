"""Find the minima of χ² for curves or cuts: search with a cheap source, and climb to the solver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from . import cut, search, verdict
from .curve import Data
from .descent import Minima, descend, distinct
from .forward import Forward
from .limits import Limits
from .noise import misfit, with_estimated_noise
from .parameters import POLISH_BOX, RATIOS, Array
from .rungs import find_rungs
from .sources import ACCURATE, Source
from .spikes import without_spikes

_SEARCH_POINTS, _SEARCH_BINS, _CLIMB_POINTS = 500, (8, 80), 5000
FINALISTS = 4
SAME_MINIMUM = 0.01
# Over a cut's height. Much of a cut is background, so no accurate source errs by this RMS.
_POOR_CUT = 6e-3
_SHARE_OF_MISFIT = 0.02  # of its χ²


@dataclass(frozen=True)
class Effort:
    """The Hamiltonians of the bank; and each heat's starts, with the steps that each one gets."""

    bank: int
    heats: Sequence[tuple[int, int]]


# Sharp curves have many minima. Broad ones have few, and a cut tells those apart at once.
SHARP = Effort(2048, ((96, 3), (56, 4), (28, 10), (12, 60)))
BROAD = Effort(512, ((40, 3), (20, 4), (10, 12)))
CUTS = Effort(256, ((16, 3), (8, 4), (4, 12)))


def effort(limits: Limits) -> Effort:
    """Return how hard to search."""
    return CUTS if limits.layout.cuts else BROAD if limits.layout.optional else SHARP


def climb(
    ladder: Sequence[Source],
    curves: Sequence[Data],
    limits: Limits,
    spikes: bool,
    begin: Callable[[str], None],
) -> tuple[Forward, Minima]:
    """Hand the minima that may be best from each source to the next, unless all are hopeless.

    `begin` is called with the name of each stage.
    """
    curves = [without_spikes(curve) for curve in curves] if spikes else curves
    x = _search(ladder[0], curves, limits, begin).x
    short = [curve if curve.line else curve.binned(_CLIMB_POINTS) for curve in curves]
    forward = Forward(ladder[0], short, limits)
    for source in ladder[:-1]:
        begin("refining")
        x = x[distinct(x, SAME_MINIMUM, len(x))]
        forward, minima = _settle(forward.using(source), x, spikes)
        if source.error <= ACCURATE and (start := find_rungs(forward, minima.x[0])) is not None:
            x = np.vstack([start, minima.x[1:]])
            forward, minima = _settle(Forward(source, forward.curves, limits, True), x, spikes)
        if _hopeless(forward, minima):
            return _settle(forward.on(curves), minima.x[:1], spikes)
        if limits.layout.cuts and _misses(forward, minima, _POOR_CUT):
            minima = minima[:1]  # where poor fits go, each momentum may cost a solve of its own
            if source.error <= ACCURATE:
                return forward, minima
        blur = sum(np.sum((source.error * c.height * c.weight) ** 2) for c in forward.curves)
        x = minima.x[minima.chi2 < minima.chi2[0] + 2 * verdict.RIVAL_CHI2 + blur]
    begin("polishing")
    trios = zip(curves, short, forward.curves, strict=True)
    curves = [settled if few is whole else whole for whole, few, settled in trios]
    forward = forward.using(ladder[-1]).on(curves)
    return _settle(forward, x[distinct(x, SAME_MINIMUM, FINALISTS)], spikes)


def free_count(forward: Forward) -> int:
    """Return how many numbers are fitted, less the priors."""
    limits, layout = forward.limits, forward.limits.layout
    rows = [
        1 if i is None else len(np.atleast_2d(forward.curves[i].intensity))
        for _, i in layout.places
    ]
    return int(np.sum(np.where(layout.linear, rows, 1) * ~limits.fixed)) - len(limits.priors)


def _search(
    source: Source, curves: Sequence[Data], limits: Limits, begin: Callable[[str], None]
) -> Minima:
    """Return the best minima of the whole range."""
    begin("searching")
    few = [cut.binned(c, *_SEARCH_BINS) if c.line else c.binned(_SEARCH_POINTS) for c in curves]
    plan, forward = effort(limits), Forward(source, few, limits)
    x = search.starts(source, few, limits, plan.bank, plan.heats[0][0])
    for count, steps in plan.heats:
        begin("descending")
        minima = descend(forward, x[distinct(x, 2 * SAME_MINIMUM, count)], steps, 0.05).sorted()
        x = minima.x
    return minima


def _settle(forward: Forward, x: Array, spikes: bool) -> tuple[Forward, Minima]:
    """Descend from `x`, estimate the noise from the best fit, and descend again with that."""
    minima = _descend(forward, x, 12)
    share, curves = free_count(forward) / len(forward.curves), []
    for curve, fit in zip(forward.curves, forward.fits(minima.x[0]), strict=True):
        curve = with_estimated_noise(curve, fit, share)
        if spikes:
            curve = with_estimated_noise(without_spikes(curve, fit), fit, share)
        curves.append(curve)
    forward = forward.on(curves)
    return forward, _descend(forward, minima.x, 6)


def _descend(forward: Forward, x: Array, steps: int) -> Minima:
    """Return the minima, best first. The solver takes no step that is slight beside a misfit."""
    layout, source = forward.limits.layout, forward.source
    gain = 0.03 if layout.optional else 0.01
    costly = source.error <= ACCURATE and source.box is POLISH_BOX
    if costly and layout.cuts:
        pairs = zip(forward.curves, forward.fits(x[0]), strict=True)
        excess = sum(np.sum((misfit(curve, fit) * curve.weight) ** 2) for curve, fit in pairs)
        gain = max(gain, _SHARE_OF_MISFIT * float(excess))
    return descend(forward, x, steps, gain, costly=costly, race=layout.cuts).sorted()


def _hopeless(forward: Forward, minima: Minima) -> bool:
    """Return whether the best fit is far worse than the source's own error could explain."""
    if not verdict.has_signal(forward.curves, forward.fits(minima.x[0])):
        return True
    box = forward.source.box
    if (np.isclose(minima.x[0, RATIOS], box) & (box != POLISH_BOX)).any():
        return False  # the next source reaches further
    return _misses(forward, minima, 6 * forward.source.error)


def _misses(forward: Forward, minima: Minima, share: float) -> bool:
    """Return whether the best fit misses any curve by more than a `share` of its height."""
    pairs = zip(forward.curves, forward.fits(minima.x[0]), strict=True)
    return any(misfit(curve, fit) > share * curve.height for curve, fit in pairs)
