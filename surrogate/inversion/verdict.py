"""The reasons for which a fit is ``poor-fit`` or ``unconstrained``, rather than ``ok``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .curve import Data
from .descent import Minima, advance
from .intervals import Uncertainty
from .limits import Limits
from .noise import FALSE_ALARM, misfit, worst_place
from .parameters import BASE_ETA, BROADENING, Array, Layout, T

# A parameter is constrained if half of its 95% interval is no wider than this: over t if it is an
# energy. Those that are not listed have `_TOLERANCE`.
_TOLERANCE, _TOLERANCES = 0.06, {"t": 0.1, "three_site": 0.25}
RIVAL_CHI2 = 9.0
# A search over all parameters finds a "spectrum" worth a Δχ² of up to about 35 in pure noise.
SIGNAL_CHI2 = 60.0
_LARGEST_REDUCED_CHI2 = 2.0
_CHECK_CUTS = (
    "check each cut's start and direction (--cut), the lattice constant (--lattice) and the "
    "momentum's unit; corners that a conversion filled with zeros must be NaN"
)


@dataclass(frozen=True)
class Alternative:
    """Another minimum: its Hamiltonian in the data's unit, and its excess of χ²."""

    parameters: dict[str, float]
    delta_chi2: float


def judged(layout: Layout) -> dict[str, int]:
    """Return the places of the parameters that a verdict is about: the Hamiltonian's."""
    return {"t": T} | layout.terms


def has_signal(curves: Sequence[Data], fits: Sequence[Array]) -> bool:
    """Return whether the fit is clearly better than a straight line at each momentum."""
    gain = 0.0
    for curve, fit in zip(curves, fits, strict=True):
        rows = curve.rows()
        gain += sum(np.sum(row.split_off()[1] ** 2) for row in rows) - 4 * (len(rows) - 1)
        gain -= np.sum(((curve.intensity - fit) * curve.weight) ** 2)
    return bool(gain > SIGNAL_CHI2)


def faults(
    curves: Sequence[Data],
    fits: Sequence[Array],
    best: Minima,
    limits: Limits,
    freedom: int,
    unit: str,
) -> list[str]:
    """Return the reasons for calling the fit poor, and what to check."""
    reasons = _misfits(curves, fits, best, limits, freedom, unit)
    return reasons + [_CHECK_CUTS] * bool(reasons and curves[0].line)


def _misfits(
    curves: Sequence[Data],
    fits: Sequence[Array],
    best: Minima,
    limits: Limits,
    freedom: int,
    unit: str,
) -> list[str]:
    if not has_signal(curves, fits):
        return ["the model explains the data no better than a straight line does"]
    reasons = []
    for i, (curve, fit) in enumerate(zip(curves, fits, strict=True)):
        if rms := misfit(curve, fit):
            kind = "cut" if curve.line else "curve"
            reasons.append(
                f"the residuals{f' of {kind} {i + 1}' * (len(curves) > 1)} are not noise: the fit "
                f"misses by {rms / curve.height:.1%} of the {kind}'s height (RMS), "
                f"and the data lie furthest {worst_place(curve, fit, unit)}"
            )
    if reasons:
        reasons.append(
            "narrow the window to leave out other bands; check the axis convention, the particle, "
            "any values given, and that nothing is smoothed"
        )
    elif exceeds_errors(best.chi2[0], freedom, _LARGEST_REDUCED_CHI2):
        return [f"the residuals are {np.sqrt(best.chi2[0] / freedom):.1f} times the given errors"]
    if _wants_sharper_peaks(best, limits):
        reasons.append(
            "the peaks or their tails are sharper than the model's narrowest Lorentzian "
            f"(FWHM {2 * BASE_ETA} t) or the given widths allow, or the model lacks a further term"
        )
    return reasons


def exceeds_errors(chi2: float, freedom: int, reduced: float) -> bool:
    """Return whether χ² is too large for chance, and its reduced value above `reduced`."""
    return bool(chi2 > reduced * freedom and special.chdtrc(freedom, chi2) < FALSE_ALARM)


def _wants_sharper_peaks(best: Minima, limits: Limits) -> bool:
    if limits.fixed[BROADENING] or not limits.touching(best.x)[0][0, BROADENING]:
        return False
    looser = replace(limits, direct=limits.direct.copy(), absolute=limits.absolute.copy())
    looser.direct[0, BROADENING] = looser.absolute[0, BROADENING] = -np.inf
    return float(advance(best, looser)[1][0] - advance(best, limits)[1][0]) > 12


def alternatives(
    minima: Minima, found: Uncertainty, scale: float, layout: Layout
) -> list[Alternative]:
    """Return the other minima that fit about as well as the best."""
    places = judged(layout)
    deviation = np.array([found.estimates[name].deviation for name in places])
    candidates = found.values[:, list(places.values())]
    kept, others = [candidates[0]], []
    for chi2, values in zip(minima.chi2, candidates, strict=True):
        worse = float(chi2 - minima.chi2[0]) / scale
        apart = all((abs(values - other) > deviation + 1e-9 * values[0]).any() for other in kept)
        if worse < RIVAL_CHI2 and apart:
            kept.append(values)
            others.append(Alternative(dict(zip(places, values.tolist(), strict=True)), worse))
    return others


def doubts(found: Uncertainty, others: Sequence[Alternative], layout: Layout) -> dict[str, str]:
    """Return why each parameter of the Hamiltonian that the data do not fix is in doubt."""
    t, reasons = found.estimates["t"].value, {}
    for name, place in judged(layout).items():
        estimate, is_energy = found.estimates[name], place == T or layout.over_t[place]
        if estimate.fixed:
            continue
        half_width = (estimate.high - estimate.low) / 2 / (t if is_energy else 1)
        if not half_width <= _TOLERANCES.get(name, _TOLERANCE):
            reasons[name] = f"{name} is uncertain by ±{half_width:.2g}{' t' * int(is_energy)}"
        elif estimate.at_bound:
            reasons[name] = f"{name} is at a bound, so its best value may lie beyond"
        elif (estimate.low, estimate.high) == found.ranges[name]:
            reasons[name] = f"only its bounds limit {name}"
        elif any(abs(o.parameters[name] - estimate.value) > 3 * estimate.deviation for o in others):
            reasons[name] = f"another minimum fits as well with a different {name}"
    return reasons
