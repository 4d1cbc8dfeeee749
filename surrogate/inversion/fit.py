"""Fit measured curves or cuts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scba import InputError
from scba.support.resources import require_memory

from . import arguments, sources, verdict
from .climb import FINALISTS, climb, effort, free_count
from .curve import Data
from .descent import Minima, with_priors
from .fitted import FittedCurve, FittedCut
from .forward import Forward, Panel
from .intervals import Z95, assess
from .judgement import PROBE, judge, source_error
from .labels import common_unit
from .limits import Limits, Ranges, build_limits, named_options, with_resolution
from .noise import redundancy
from .parameters import CUT_EFFECTS, EFFECTS, RATIOS, Array, Layout, T
from .phonon import phonon_faults, phonon_hint
from .report import conclude
from .result import Inversion
from .sources import Solver, Source
from .stages import Stages
from .stencil import aligned


def invert(
    data: Any,
    intensity: ArrayLike | None = None,
    *,
    axis: str,
    unit: str | None = None,
    error: ArrayLike | None = None,
    k: Any = None,
    cut: Any = None,
    lattice: float | None = None,
    k_unit: str | None = None,
    window: Any = None,
    resolution: float | None = None,
    particle: str | None = None,
    effects: str | None = None,
    fix: Mapping[str, float] | None = None,
    bounds: Ranges | None = None,
    priors: Ranges | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Inversion:
    """Infer t, t′, t″ and J from a DOS, from one or more EDCs, or from one or more cuts.

    Parameters
    ----------
    data, intensity
        Energies, and intensities of shape (points,) or (curves, points). Or `data` alone: an
        ``xarray.DataArray`` of one or two dimensions, a `Curve`, a `Cut`, or a list of these.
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
    cut, lattice, k_unit
        For cuts, each one's line, such as ``"G,M"``: its momentum coordinate is the distance from
        G towards M. That is in 1/Å with the `lattice` constant in Å, or in π/a with
        ``k_unit="pi"``.
    window
        Fit only the points between these two energies; or a list with a window for each curve.
    resolution
        The FWHM of the instrument's Gaussian. It is fitted unless given.
    particle, effects
        ``"electron"`` or ``"holon"``; and ``"all"`` or ``"none"`` of the measurement's own
        effects. The defaults are the electron and all, but on the ``hole`` axis the holon and none.
    fix, bounds, priors
        Values, ``(low, high)``, or ``(mean, deviation)``, by name: any of `Inversion.parameters`
        or `Inversion.ratios`. Naming an effect or a further term of the Hamiltonian turns it on.
    threads
        Threads for the solver; by default one for each core, up to 8.
    progress
        Show a bar, if standard error is a terminal.

    Raises
    ------
    scba.InputError
        If the input cannot be used. Data that the model cannot explain give a verdict instead.
    """
    given = arguments.as_curves(data, intensity, error, k, cut)
    unit = common_unit([curve.unit for curve in given], unit)
    curves = arguments.prepared(given, axis, window, unit, lattice, k_unit)
    effects = effects or ("none" if axis == "hole" else "all")
    limits = _limits(curves, effects, with_resolution(fix, resolution), bounds or {}, priors or {})
    solver = Solver.of(limits, particle, axis, threads)
    derivatives = 8 * FINALISTS * 24 * max(curve.intensity.size for curve in curves)
    require_memory(2 * derivatives, "this fit", "narrow the window or average the points")

    ladder = solver.ladder(limits, dos=curves[0].k is None)
    with Stages(len(effort(limits).heats) + len(ladder) + 2, progress) as stages:
        forward, minima = climb(ladder, curves, limits, axis != "hole", stages.begin)
        stages.begin("checking")
        return _report(forward, minima, solver, ladder, axis, unit)


def _limits(
    curves: list[Data], effects: str, fix: dict[str, float], bounds: Ranges, priors: Ranges
) -> Limits:
    if effects not in ("all", "none"):
        raise InputError(f"effects must be 'all' or 'none'; got {effects!r}")
    cuts, dos = curves[0].line is not None, curves[0].k is None
    optional = named_options(fix, bounds, priors) | (set(EFFECTS) if effects == "all" else set())
    optional -= (set() if cuts else CUT_EFFECTS) | (set() if dos else {"tip"})
    names_slope = any(name.lower().startswith("slope") for name in (*fix, *bounds))
    if cuts and "shirley" in optional and not names_slope:
        fix = fix | {"slope": 0}  # one for each momentum would undo the step's common ratio
    span = float(np.ptp([c.centre + side * c.span / 2 for c in curves for side in (-1, 1)]))
    return build_limits(span, Layout(len(curves), optional, cuts), fix, bounds, priors)


def _report(
    forward: Forward, minima: Minima, solver: Solver, ladder: list[Source], axis: str, unit: str
) -> Inversion:
    curves, limits, x = forward.curves, forward.limits, minima.x[0]
    polished, fits = forward.source is ladder[-1], forward.fits(x)
    freedom = max(forward.points - free_count(forward), 1)
    faults = verdict.faults(curves, fits, minima[:1], limits, freedom, unit)
    if polished and faults:
        faults += phonon_hint(limits.layout)
    if not (polished or faults):
        faults = ["the search found no spectrum that resembles the data"]
    reduced_chi2 = float(minima.chi2[0]) / freedom
    scale = max(reduced_chi2, 1) * max(map(redundancy, curves, fits, strict=True))
    faults = faults or phonon_faults(forward, solver, x, scale)
    errors = source_error(forward, solver.cross_check(), x) if polished else [0 * y for y in fits]
    whole = with_priors(forward.measure(minima.x, amplitudes=True), limits)
    probe = _probe(ladder, whole, limits, scale) if limits.layout.optional and not faults else None
    judgement = judge(forward, whole, scale, errors, probe)
    parts = zip(curves, forward.panels(x[None]), errors, strict=True)
    fitted = [
        _fitted_cut(curve, panel, limits.layout, x, i)
        if curve.line
        else _fitted_curve(curve, panel, judgement.found.covariance, error)
        for i, (curve, panel, error) in enumerate(parts)
    ]
    estimated = not all(curve.has_errors for curve in curves)
    return conclude(
        judgement, faults, limits, x, fitted,
        reduced_chi2=reduced_chi2, noise_estimated=estimated, polished=polished,
        particle=solver.particle, axis=axis, unit=unit,
    )  # fmt: skip


def _probe(ladder: list[Source], minima: Minima, limits: Limits, scale: float) -> Source:
    """Return the source for checking the intervals.

    Those of cuts are narrow enough for the shipped model, whose error hardly changes across them.
    """
    x = minima.x[0]
    if not limits.layout.cuts:
        return sources.probe(ladder, x)
    found = assess(minima[:1], limits, scale, 0 * x)
    may_be_ok = not verdict.doubts(found, [], limits.layout)
    margin = PROBE * np.sqrt(found.covariance.diagonal()[RATIOS]) * may_be_ok
    return sources.probe(ladder, x, margin, sources.SHIPPED_ERROR)


def _fitted_curve(curve: Data, panel: Panel, covariance: Array, error: Array) -> FittedCurve:
    places, used = panel.places + panel.linear, curve.used
    slopes = np.vstack([panel.slopes[0, 0], panel.basis[0, 0]])
    variance = np.sum(slopes * (covariance[np.ix_(places, places)] @ slopes), axis=0) + error**2
    return FittedCurve(
        description=curve.description,
        k=None if curve.k is None else tuple(curve.k[0].tolist()),
        energy=curve.energy[used],
        intensity=curve.intensity[used],
        noise=curve.noise[used],
        fit=panel.values[0, 0, used],
        band=Z95 * np.sqrt(abs(variance[used])),
        background=panel.background[0, 0, used],
        spikes=_spikes(curve, energy=curve.energy),
    )


def _fitted_cut(cut: Data, panel: Panel, layout: Layout, x: Array, i: int) -> FittedCut:
    assert cut.line is not None
    line = cut.line
    return FittedCut(
        description=cut.description,
        path=line.label,
        distance=line.coordinate,
        distance_unit=line.unit,
        k=aligned(cut, layout, x[None], i)[0],
        shift=float(layout.take(x[None], "shift", i)[0] * x[T]),
        energy=cut.energy,
        intensity=np.where(cut.used, cut.intensity, np.nan),
        noise=np.where(cut.used, cut.noise, np.nan),
        fit=panel.values[0],
        background=panel.background[0],
        spikes=_spikes(cut, energy=cut.energy, distance=line.coordinate[:, None]),
    )


def _spikes(curve: Data, **axes: Array) -> list[dict[str, float]]:
    spikes, *columns = np.broadcast_arrays(curve.spikes, *axes.values(), curve.intensity)
    rows = np.column_stack([column[spikes] for column in columns]).tolist()
    return [dict(zip([*axes, "intensity"], row, strict=True)) for row in rows]
