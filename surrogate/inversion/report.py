"""Gather what any kind of fit has found into an `Inversion`."""

import math
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from scba.axes import SIGNS

from .band import FittedBand
from .fitted import Fitted
from .judgement import Judgement
from .limits import Limits, Prior
from .parameters import EFFECTS, OFFSET, Array, Layout, T
from .result import Inversion

_SUFFIXES = {-1: "/t", 0: "", 1: "*t"}  # by the power of t on a parameter that a prior holds


def _held(prior: Prior, layout: Layout) -> str:
    """Name what a prior holds."""
    name = layout.names[prior.place]
    if layout.column("squared")[prior.place] and not prior.on_root:
        return f"{name}^2"
    return name + _SUFFIXES[prior.in_unit - int(layout.over_t[prior.place])]


def conclude(
    judgement: Judgement,
    faults: list[str],
    limits: Limits,
    x: Array,
    curves: Sequence[Fitted],
    **facts: Any,
) -> Inversion:
    """Return the result for the best vector `x`. `facts` are the remaining fields."""
    found, layout = judgement.found, limits.layout
    doubts = {} if faults else judgement.doubts
    places = [T, OFFSET, *layout.terms.values()]
    band = FittedBand(
        tuple(layout.terms), x[places], found.covariance[places][:, places], SIGNS[facts["axis"]]
    )
    return Inversion(
        verdict="poor-fit" if faults else "unconstrained" if doubts else "ok",
        reasons=faults or list(doubts.values()),
        unconstrained=list(doubts),
        parameters={name: e for name, e in found.estimates.items() if name in layout.names},
        ratios={name: e for name, e in found.estimates.items() if name not in layout.names},
        correlation=found.correlation,
        alternatives=judgement.others,
        effects=[name for name in EFFECTS if name in layout.optional],
        limits={
            name: [end if math.isfinite(end) else None for end in ends]
            for name, ends in found.ranges.items()
        },
        priors={_held(p, layout): [p.mean, p.deviation] for p in limits.priors},
        band=None if faults else band,
        version=version("scba-surrogate"),
        curves=list(curves),
        **facts,
    )
