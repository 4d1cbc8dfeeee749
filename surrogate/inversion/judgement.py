"""From minima to intervals and a verdict, with two tests of the parabola that the intervals assume.

A reduced χ² near 1 proves neither that a descent has ended nor that its valley is straight.
"""

from dataclasses import dataclass

import numpy as np

from . import intervals, verdict
from .descent import Minima, Problem, advance, descend
from .intervals import Uncertainty
from .parameters import Array, T
from .sources import Source
from .verdict import Alternative

PROBE = 4.0  # deviations
_MOST_WIDENING = 2.0


@dataclass(frozen=True)
class Judgement:
    """The estimates, other minima, and why each parameter in doubt is so."""

    found: Uncertainty
    others: list[Alternative]
    doubts: dict[str, str]


def source_error(problem: Problem, other: Source, x: Array) -> list[Array]:
    """Return by how much another source's fit at `x` exceeds the problem's own."""
    pairs = zip(problem.using(other).fits(x), problem.fits(x), strict=True)
    return [theirs - ours for theirs, ours in pairs]


def judge(
    problem: Problem, minima: Minima, scale: float, error: list[Array], probe: Source | None
) -> Judgement:
    """Assess `minima` (best first), with the noise variance times `scale` and the model's `error`.

    With a cheap source to `probe` with, the profile of each parameter not in doubt is checked.
    """
    layout, x = problem.limits.layout, minima.x[:1]
    bias = (problem.shifted(error).measure(x).gradient - problem.measure(x).gradient)[0]

    def at(scale: float) -> Judgement:
        found = intervals.assess(minima, problem.limits, scale, bias)
        others = verdict.alternatives(minima, found, scale, layout)
        return Judgement(found, others, verdict.doubts(found, others, layout))

    result = at(scale)
    trusted = {
        name: place
        for name, place in verdict.judged(layout).items()
        if name not in result.doubts and not result.found.estimates[name].fixed
    }
    factors = _widening(problem, probe, x[0], result.found, scale, trusted) if probe else {}
    moves = result.found.slopes @ (advance(minima[:1], problem.limits)[0] - x)[0]
    result = at(scale * min(max([1, *factors.values()]), _MOST_WIDENING) ** 2)
    for name, place in trusted.items():
        if factors.get(name, 1) > _MOST_WIDENING:
            result.doubts.setdefault(name, f"χ² has a long, curved valley along {name}")
        elif abs(moves[place]) > result.found.estimates[name].deviation:
            result.doubts.setdefault(name, f"the descent had not come to rest in {name}")
    return result


def _widening(
    problem: Problem,
    probe: Source,
    x: Array,
    found: Uncertainty,
    scale: float,
    places: dict[str, int],
) -> dict[str, float]:
    """Hold each of `places` `PROBE` deviations to either side, and fit the others again.

    Return how much wider each deviation must be for χ² to rise as it should.
    """
    limits = problem.limits.inside(probe.box)
    names, starts, pinned = [], [x], [np.zeros(len(x), bool)]
    for name, place in places.items():
        estimate = found.estimates[name]
        for reach in (-PROBE, PROBE):
            along = found.covariance @ found.slopes[place] / estimate.deviation
            start = limits.clip((x + reach * along)[None])[0]
            start[place] = estimate.value + reach * estimate.deviation
            start[place] /= start[T] if limits.layout.over_t[place] else 1
            if np.isclose(limits.clip(start[None])[0, place], start[place]):
                names.append(name)
                starts.append(start)
                pinned.append(np.arange(len(x)) == place)
    if not names:
        return {}
    # With its own error at `x` added to the data, the cheap source is nearly exact nearby.
    cheap = problem.using(probe).shifted(source_error(problem, probe, x))
    chi2 = descend(cheap, np.array(starts), 12, 0.2, np.array(pinned)).chi2
    factors = PROBE / np.sqrt(np.maximum((chi2[1:] - chi2[0]) / scale, 1))
    return {name: float(factors[np.equal(names, name)].max()) for name in names}
