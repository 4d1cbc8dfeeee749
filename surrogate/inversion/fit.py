"""Fit measured curves: search with a cheap source, climb to the converged solver, and judge."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import psutil
from numpy.typing import ArrayLike

import scba
from scba.support.resources import require_memory

from . import intervals, search, sources, verdict
from .curve import Data, as_curves, joined, momenta, prepare, split
from .descent import Minima, descend, distinct
from .fitted_curve import FittedCurve
from .forward import Forward
from .labels import common_unit
from .noise import misfit, with_estimated_noise
from .parameters import POLISH_BOX, RATIOS, Array, Limits, build_limits, names
from .result import Inversion
from .sources import Source

_SEARCH_POINTS = 500
_CLIMB_POINTS = 5000
# Starts, and the steps that each gets before the field is thinned.
_HEATS = ((96, 3), (56, 4), (28, 10), (12, 60))
_FINALISTS = 4
_SAME_MINIMUM = 0.01


def invert(
    data: Any,
    intensity: ArrayLike | None = None,
    *,
    axis: str,
    unit: str | None = None,
    error: ArrayLike | None = None,
    k: ArrayLike | None = None,
    window: tuple[float, float] | None = None,
    resolution: float | None = None,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    threads: int | None = None,
) -> Inversion:
    """Infer t, t′, t″ and J from a DOS, an EDC, or several EDCs jointly.

    Parameters
    ----------
    data, intensity
        Energies, and intensities of shape (points,) or (curves, points). Or `data` alone: a
        one-dimensional ``xarray.DataArray``, a `Curve`, or a list of either.
    axis
        ``"binding"`` or ``"hole"`` if the hole's energy grows along the axis, ``"e-ef"`` if
        occupied states lie at negative energies.
    unit
        The name of the energies' unit: by default the data's own, or eV. All energies given and
        returned are in it.
    error
        Standard deviations of the intensities. Without them the noise is estimated.
    k
        For EDCs, each curve's momentum in units of π.
    window
        Fit only the points between these two energies.
    resolution
        The FWHM of the instrument's Gaussian. It is fitted unless given.
    fix, bounds
        Values, or ``(low, high)``, by name: any of `Inversion.parameters` or `Inversion.ratios`.
    threads
        Threads for the solver; by default one for each core, up to 8.

    Raises
    ------
    scba.InputError
        If the input cannot be used. Data that the model cannot explain give a verdict instead.
    """
    given = as_curves(data, intensity, error, k)
    k, unit = momenta(given), common_unit([curve.unit for curve in given], unit)
    curves = [prepare(curve, axis, window, unit) for curve in given]
    if resolution is not None:
        if "resolution" in map(str.lower, fix or {}):
            raise scba.InputError("the resolution is given twice")
        fix = {**(fix or {}), "resolution": resolution}
    energies = joined(curves, "energy")
    limits = build_limits(float(np.ptp(energies)), len(curves), fix or {}, bounds or {})
    derivatives = 8 * _FINALISTS * len(names(len(curves))) * len(energies)
    require_memory(4 * derivatives, "this fit", "narrow the window or average the points")
    if threads is None:
        threads = min(psutil.cpu_count() or 1, 8)
    elif threads < 1:
        raise scba.InputError(f"threads must be at least 1; got {threads}")

    ladder = sources.ladder(k, limits, threads)
    forward, minima = _climb(ladder, curves, limits)
    check = sources.cross_check(k, threads) if forward.source is ladder[-1] else None
    return _report(forward, minima, limits, check, k, axis, unit)


def _search(source: Source, curves: Sequence[Data], limits: Limits) -> Minima:
    """Return the best minima of the whole range."""
    forward = Forward(source, [curve.binned(_SEARCH_POINTS) for curve in curves])
    x = search.starts(source, forward.curves, limits, _HEATS[0][0])
    for count, steps in _HEATS:
        minima = descend(forward, limits, x[distinct(x, 2 * _SAME_MINIMUM, count)], steps, 0.05)
        x = minima.x
    return minima


def _climb(
    ladder: Sequence[Source], curves: Sequence[Data], limits: Limits
) -> tuple[Forward, Minima]:
    """Hand the minima that may be best from each source to the next, unless all are hopeless."""
    x = _search(ladder[0], curves, limits).x
    short = [curve.binned(_CLIMB_POINTS) for curve in curves]
    for source in ladder[:-1]:
        forward, minima = _settle(source, short, limits, x[distinct(x, _SAME_MINIMUM, len(x))])
        if _hopeless(forward, minima):
            return _settle(source, curves, limits, minima.x[:1])
        blur = sum(
            np.sum((source.error * np.ptp(curve.intensity) / curve.noise) ** 2)
            for curve in forward.curves
        )
        x = minima.x[minima.chi2 < minima.chi2[0] + 2 * verdict.RIVAL_CHI2 + blur]
    return _settle(ladder[-1], curves, limits, x[distinct(x, _SAME_MINIMUM, _FINALISTS)])


def _settle(
    source: Source, curves: Sequence[Data], limits: Limits, x: Array
) -> tuple[Forward, Minima]:
    """Descend from `x`, estimate the noise from the best fit, and descend again with that."""
    forward = Forward(source, curves)
    minima = descend(forward, limits, x, 12, 0.01)
    fits = split(curves, forward.values(minima.x[:1])[0])
    share = np.count_nonzero(~limits.fixed) / len(curves)
    forward = Forward(
        source, [with_estimated_noise(c, fit, share) for c, fit in zip(curves, fits, strict=True)]
    )
    return forward, descend(forward, limits, minima.x, 6, 0.01)


def _hopeless(forward: Forward, minima: Minima) -> bool:
    """Return whether the best fit is far worse than the source's own error could explain."""
    fits = split(forward.curves, forward.values(minima.x[:1])[0])
    if not verdict.has_signal(forward.curves, fits):
        return True
    ratios, box = minima.x[0, RATIOS], forward.source.box
    if ((ratios == box) & (box != POLISH_BOX)).any():
        return False  # the next source reaches further
    return any(
        misfit(curve, fit) > 6 * forward.source.error * np.ptp(curve.intensity)
        for curve, fit in zip(forward.curves, fits, strict=True)
    )


def _report(
    forward: Forward,
    minima: Minima,
    limits: Limits,
    check: Source | None,
    k: Array | None,
    axis: str,
    unit: str,
) -> Inversion:
    curves, best = forward.curves, minima[:1]
    (fit,), (derivatives,) = forward(best.x)
    model_error = Forward(check, curves).values(best.x)[0] - fit if check else np.zeros_like(fit)
    freedom = len(fit) - int(np.count_nonzero(~limits.fixed))
    scale = max(float(best.chi2[0]) / freedom, 1)
    bias = derivatives @ (model_error / joined(curves, "noise") ** 2)
    found = intervals.assess(minima, limits, scale, bias)
    variance = np.sum(derivatives * (found.covariance @ derivatives), axis=0) + model_error**2
    fits, bands = split(curves, fit), split(curves, intervals.Z95 * np.sqrt(abs(variance)))

    others = verdict.alternatives(minima, found, scale)
    faults = verdict.faults(curves, fits, best, limits, freedom)
    if check is None and not faults:
        faults = ["the search found no spectrum that resembles the data"]
    doubts = {} if faults else verdict.doubts(found, others)
    entries = names(len(curves))
    return Inversion(
        verdict="poor-fit" if faults else "unconstrained" if doubts else "ok",
        reasons=faults or list(doubts.values()),
        unconstrained=list(doubts),
        parameters={name: found.estimates[name] for name in entries},
        ratios={name: value for name, value in found.estimates.items() if name not in entries},
        correlation=found.correlation,
        alternatives=others,
        reduced_chi2=float(best.chi2[0]) / freedom,
        polished=check is not None,
        particle=sources.PARTICLE,
        axis=axis,
        unit=unit,
        curves=[
            FittedCurve(
                c.description, None if k is None else tuple(k[i].tolist()),
                c.energy, c.intensity, c.noise, fits[i], bands[i],
            )
            for i, c in enumerate(curves)
        ],
    )  # fmt: skip
