"""Decide whether a fit is ``ok``, ``unconstrained`` or ``poor-fit``, and say why."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from .curve import Data
from .descent import Minima, free_step
from .intervals import Uncertainty
from .noise import FALSE_ALARM, misfit
from .parameters import BASE_ETA, BROADENING, MAIN, Array, Limits
from .result import Alternative

# A parameter is constrained if half of its 95% interval is no wider than this, over t.
TOLERANCE = {"t": 0.1, "tp": 0.06, "tpp": 0.06, "J": 0.06}
RIVAL_CHI2 = 9.0
# A search over all parameters finds a "spectrum" worth a Δχ² of up to about 35 in pure noise.
_SIGNAL_CHI2 = 60.0
_LARGEST_REDUCED_CHI2 = 2.0


def has_signal(curves: Sequence[Data], fits: Sequence[Array]) -> bool:
    """Return whether the fit is clearly better than a straight line."""
    gain = 0.0
    for curve, fit in zip(curves, fits, strict=True):
        gain += np.sum(
            curve.split_off_line()[1] ** 2 - ((curve.intensity - fit) / curve.noise) ** 2
        )
    return bool(gain > _SIGNAL_CHI2)


def faults(
    curves: Sequence[Data], fits: Sequence[Array], best: Minima, limits: Limits, freedom: int
) -> list[str]:
    """Return the reasons for calling the fit poor."""
    if not has_signal(curves, fits):
        return ["the model explains the data no better than a straight line does"]
    reasons = []
    for i, (curve, fit) in enumerate(zip(curves, fits, strict=True)):
        if rms := misfit(curve, fit):
            reasons.append(
                f"the residuals{f' of curve {i + 1}' * (len(curves) > 1)} are not noise: the fit "
                f"misses by {rms / np.ptp(curve.intensity):.1%} of the curve's height (RMS)"
            )
    chi2 = best.chi2[0]
    if reasons:
        reasons.append("check the axis convention, any values given, and that nothing is smoothed")
    elif chi2 > _LARGEST_REDUCED_CHI2 * freedom and special.chdtrc(freedom, chi2) < FALSE_ALARM:
        return [f"the residuals are {np.sqrt(chi2 / freedom):.1f} times the given errors"]
    if _wants_sharper_peaks(best, limits):
        reasons.append(
            f"the peaks are sharper than the model's narrowest (FWHM {2 * BASE_ETA} t), "
            "or than the given widths allow"
        )
    return reasons


def _wants_sharper_peaks(best: Minima, limits: Limits) -> bool:
    low, high = limits.touching(best.x)
    if limits.fixed[BROADENING] or not low[0, BROADENING]:
        return False
    held = low | high
    held[0, BROADENING] = False
    return float(np.sum(free_step(best, limits, held, 1e-9) * best.gradient)) > 12


def alternatives(minima: Minima, found: Uncertainty, scale: float) -> list[Alternative]:
    """Return the other minima that fit about as well as the best."""
    deviation = np.array([found.estimates[name].deviation for name in MAIN])
    kept, others = [found.values[0, : len(MAIN)]], []
    for chi2, values in zip(minima.chi2, found.values[:, : len(MAIN)], strict=True):
        worse = float(chi2 - minima.chi2[0]) / scale
        apart = all((abs(values - other) > deviation + 1e-9 * values[0]).any() for other in kept)
        if worse < RIVAL_CHI2 and apart:
            kept.append(values)
            others.append(Alternative(dict(zip(MAIN, values.tolist(), strict=True)), worse))
    return others


def doubts(found: Uncertainty, others: Sequence[Alternative]) -> dict[str, str]:
    """Return why each of t, t′, t″ and J that the data do not fix is in doubt."""
    t, reasons = found.estimates["t"].value, {}
    for name in MAIN:
        estimate = found.estimates[name]
        if estimate.fixed:
            continue
        half_width = (estimate.high - estimate.low) / 2 / t
        if not half_width <= TOLERANCE[name]:
            reasons[name] = f"{name} is uncertain by ±{half_width:.2g} t"
        elif estimate.at_bound:
            reasons[name] = f"{name} is at a bound, so its best value may lie beyond"
        elif any(abs(o.parameters[name] - estimate.value) > 3 * estimate.deviation for o in others):
            reasons[name] = f"another minimum fits as well with a different {name}"
    return reasons
