"""Fit a table of peak positions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

import scba
from scba import InputError

from . import labels, search, sources, verdict
from .climb import FINALISTS, SAME_MINIMUM
from .copies import distinct_peaks
from .curve import axis_sign, numbers
from .descent import Minima, descend, distinct
from .fitted import FittedPeaks
from .intervals import Z95
from .judgement import judge, source_error
from .limits import Limits, Ranges, build_limits, named_options, with_resolution
from .parameters import EFFECTS, OFFSET, Array, Layout, T
from .peaks import Peaks, Ridge
from .report import conclude
from .result import Inversion
from .sources import Solver, Source
from .stages import Stages

MAX_PEAKS = 1000
_FURTHEST = 4.0  # momentum, in units of π
_BANK, _STARTS = 256, 10
_WIDEST = 0.3  # broadening/t, unless the user says otherwise: positions hardly tell it
_SPAN_OVER_BAND = 4.0  # the data's span that `build_limits` expects, over that of a band
_LEAST_NOISE, _MOST_NOISE = 1e-3, 0.1  # over the range of the energies
_SIGNAL_CHI2 = 25.0
_T_FACTOR = 1.5


def invert_dispersion(
    data: Any,
    energy: ArrayLike | None = None,
    error: ArrayLike | None = None,
    *,
    axis: str,
    unit: str | None = None,
    resolution: float | None = None,
    particle: str | None = None,
    fix: Mapping[str, float] | None = None,
    bounds: Ranges | None = None,
    priors: Ranges | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Inversion:
    """Infer t, t′, t″ and J from the positions of the lowest peak.

    Parameters
    ----------
    data, energy, error
        Momenta (K, 2) in units of π, the peak's energy at each, and the standard deviations, which
        are estimated unless given. Or `data` alone: `Peaks`, as `read_peaks` returns.
    resolution
        The FWHM of the instrument's Gaussian; zero unless given.

    The other parameters are those of `invert`. There is no envelope unless one is named.
    """
    if isinstance(data, Peaks) == (energy is not None):
        raise InputError("expected momenta and energies, or Peaks alone")
    peaks = data if energy is None else Peaks(data, energy)
    peaks = peaks if error is None else replace(peaks, error=error)
    sign, unit = axis_sign(axis), labels.common_unit([peaks.unit], unit)
    labels.check_axis(peaks.axis_name, peaks.unit, axis)
    k, energies, noise, description = _usable_rows(peaks, unit)
    limits = _limits(np.ptp(energies), with_resolution(fix, resolution), bounds or {}, priors or {})
    solver = Solver.of(limits, particle, axis, threads)
    ladder, estimated = solver.ladder(limits, dos=False), peaks.error is None
    fitted = np.count_nonzero(~limits.fixed[[T, OFFSET, *limits.layout.terms.values()]])
    freedom = int(len(k) - fitted + (0 if estimated else len(limits.priors)))
    if freedom < (least := 3 if estimated else 1):
        raise InputError(
            f"{len(k)} different peaks are too few for {fitted} free parameters: "
            f"give {least - freedom} more{', or their errors' * estimated}, or fix a parameter"
        )

    with Stages(len(ladder) + 2, progress) as stages:
        stages.begin("searching")
        ridge = Ridge(ladder[0], limits, k, energies, noise, sign)
        x = _starts(ridge)
        for source in ladder:
            stages.begin("descending")
            x = x[distinct(x, SAME_MINIMUM, FINALISTS if source is ladder[-1] else len(x))]
            ridge, minima = _settle(ridge.using(source), x, freedom if estimated else None)
            x = minima.x[minima.chi2 < 3 * minima.chi2[0] + 2 * verdict.RIVAL_CHI2]
        stages.begin("checking")
        (fit,), reduced = ridge.fits(x[0]), float(minima.chi2[0]) / freedom
        faults = _faults(ridge, fit, freedom, estimated, unit)
        student = (special.stdtrit(freedom, 0.975) / Z95) ** 2 if estimated else 1
        errors = source_error(ridge, solver.cross_check(), x[0])
        probe = None if faults else sources.probe(ladder, x[0])
        scale = max(reduced, 1) * student
        if probe and limits.frees("t"):
            minima = _with_valley(ridge, probe, minima, Z95**2 * scale)
        judgement = judge(ridge, minima, scale, errors, probe)
    return conclude(
        judgement, faults, limits, x[0], [FittedPeaks(description, k, energies, ridge.noise, fit)],
        reduced_chi2=reduced, noise_estimated=estimated, polished=True,
        particle=solver.particle, axis=axis, unit=unit,
    )  # fmt: skip


def _usable_rows(peaks: Peaks, unit: str) -> tuple[Array, Array, Array, str]:
    """Return the momenta, energies and noise of the usable rows, and an account of them."""
    is_text = np.asarray(peaks.k, object).ndim < 2
    k = scba.parse_momenta(peaks.k) if is_text else numbers(peaks.k, "k")
    energy = numbers(peaks.energy, "energy")
    error = numbers(1 if peaks.error is None else peaks.error, "error")
    if k.shape != (*energy.shape, 2) or energy.ndim != 1 or error.shape not in (energy.shape, ()):
        raise InputError(
            "expected K momenta (kx, ky), with K energies and errors; got shapes "
            f"{k.shape}, {energy.shape} and {None if peaks.error is None else error.shape}"
        )
    whole = np.isfinite(k.sum(axis=1) + energy + error)
    k, energy, error = k[whole], energy[whole], np.broadcast_to(error, whole.shape)[whole]
    kept = distinct_peaks(k, energy, error)
    copies, k, energy, error = len(k) - len(kept), k[kept], energy[kept], error[kept]
    if not 2 <= len(k) <= MAX_PEAKS or not np.ptp(energy):
        raise InputError(
            f"expected 2 to {MAX_PEAKS:,} different peaks, not all at one energy; got {len(k):,}"
        )
    if abs(k).max() > _FURTHEST:
        raise InputError(f"kx and ky are in units of π/a; got {abs(k).max():g}")
    if error.min() <= 0:
        raise InputError(f"errors must be positive standard deviations; got {error.min():g}")
    notes = [f"{len(k):,} peaks from {energy.min():g} to {energy.max():g} {unit}"]
    if not whole.all():
        notes.append(f"{np.count_nonzero(~whole):,} more left out for a missing value")
    if copies:
        notes.append(f"{copies:,} more left out as copies, at the same or an equivalent momentum")
    notes.append("noise estimated" if peaks.error is None else "errors as given")
    noise = error * (0.03 * np.ptp(energy) if peaks.error is None else 1)
    description = "\n".join(filter(None, [peaks.origin, "; ".join(notes)]))
    return k, energy, noise.clip(_LEAST_NOISE * np.ptp(energy)), description


def _limits(span: float, fix: dict[str, float], bounds: Ranges, priors: Ranges) -> Limits:
    named = {name.lower() for name in (*fix, *bounds, *priors)}
    optional = named_options(named) - (EFFECTS.keys() - {"envelope"})
    if "envelope" in optional and "envelope" not in named:
        raise InputError("peak positions cannot fit an envelope; give it a value, bound or prior")
    if "resolution" not in named:
        fix = fix | {"resolution": 0}
    if not named & {"broadening", "broadening/t", "eta"}:
        bounds = {**bounds, "broadening/t": (0, _WIDEST)}
    return build_limits(_SPAN_OVER_BAND * span, Layout(0, optional), fix, bounds, priors)


def _starts(ridge: Ridge) -> Array:
    """Return the Hamiltonians of a bank that fit best, each at its best t and offset."""
    limits = ridge.limits.likely().inside(ridge.source.box)
    x, (low, high) = search.cloud(limits, _BANK), limits.direct[:, T]
    x[:, T] = np.sqrt(low * high)
    x = limits.clip(x) * ~limits.layout.over_t + x * limits.layout.over_t
    omega, weight = ridge.sign * ridge.maxima(x), ridge.noise**-2.0
    best, least = x.copy(), np.full(len(x), np.inf)
    for t in np.unique(np.geomspace(low, high, 120)):
        x[:, T], x[:, OFFSET] = t, (ridge.energy - t * omega) @ weight / weight.sum()
        allowed = limits.clip(x)
        chi2 = (ridge.energy - allowed[:, [OFFSET]] - t * omega) ** 2 @ weight
        # The bank is too sparse to meet a tight limit, so missing one only counts against it.
        missed = (allowed - x)[:, list(limits.layout.terms.values())]
        chi2 += t**2 * weight.sum() * (missed**2).sum(axis=1)
        best[chi2 < least], least = allowed[chi2 < least], np.minimum(chi2, least)
    best = best[np.argsort(least)]
    return best[distinct(best, 0.1, _STARTS)]


def _settle(ridge: Ridge, x: Array, freedom: int | None) -> tuple[Ridge, Minima]:
    """Descend from `x`; with `freedom`, estimate the noise from the best fit and descend again."""
    minima = descend(ridge, x, 15, 0.05).sorted()
    if freedom is None:
        return ridge, minima
    scatter = np.linalg.norm(ridge.energy - ridge.fits(minima.x[0])[0]) / np.sqrt(freedom)
    noise = np.full_like(ridge.noise, max(scatter, _LEAST_NOISE * np.ptp(ridge.energy)))
    return _settle(replace(ridge, noise=noise), minima.x, None)


def _with_valley(ridge: Ridge, probe: Source, minima: Minima, reach: float) -> Minima:
    """Add the best fits at ever larger t, for as long as their χ² is within `reach` of the least.

    The band's width follows J rather than t, so χ² flattens towards large t as no parabola does.
    """
    x, limits = minima.x[:1], ridge.limits.inside(probe.box)
    cheap = ridge.using(probe).shifted(source_error(ridge, probe, x[0]))
    pinned, found = np.arange(x.shape[1]) == T, [minima]
    while (t := _T_FACTOR * x[0, T]) <= limits.direct[1, T]:
        x = np.where(pinned, t, x / np.where(limits.layout.over_t, _T_FACTOR, 1))
        x[:, OFFSET] += np.mean(cheap.energy - cheap.fits(limits.clip(x)[0])[0])
        step = descend(cheap, x, 8, 0.1, pinned[None])
        if step.chi2[0] > minima.chi2[0] + reach:
            break
        x = step.x
        found.append(replace(step, chi2=np.maximum(step.chi2, minima.chi2[0])))
    return Minima(*map(np.concatenate, zip(*(vars(part).values() for part in found), strict=True)))


def _faults(ridge: Ridge, fit: Array, freedom: int, estimated: bool, unit: str) -> list[str]:
    """Return the reasons for calling the fit poor."""
    energy, weight, residual = ridge.energy, ridge.noise**-2.0, ridge.energy - fit
    chi2, worst = float(residual**2 @ weight), int(np.argmax(residual**2 * weight))
    if (energy - np.average(energy, weights=weight)) ** 2 @ weight - chi2 < _SIGNAL_CHI2:
        return ["the model explains the data no better than a flat band does"]
    where = "the worst is {:+.3g} {}, at k = ({:.3g}, {:.3g}) π".format(
        residual[worst], unit, *ridge.k[worst]
    )
    if estimated and ridge.noise[0] > _MOST_NOISE * np.ptp(energy):
        share = ridge.noise[0] / np.ptp(energy)
        return [f"the residuals are {share:.0%} of the range of the energies (RMS); {where}"]
    if not estimated and verdict.exceeds_errors(chi2, freedom, 1):
        return [f"the residuals are {np.sqrt(chi2 / freedom):.1f} times the given errors; {where}"]
    return []
