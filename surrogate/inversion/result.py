"""The outcome of an inversion, as Python values, JSON and text."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scba.hamiltonian import PARAMETERS
from scba.support.figures import save_figure
from scba.support.outputs import atomic_output, json_kind

from .fitted_curve import FittedCurve
from .parameters import MAIN, PER_CURVE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
SAVED_RESULT = json_kind("a saved fit", "format", "verdict", "parameters", "ratios", "curves")
_STRONG_CORRELATION = 0.9


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, and the standard deviation at the best minimum."""

    value: float
    low: float
    high: float
    deviation: float
    fixed: bool
    at_bound: bool

    def __str__(self) -> str:
        if self.fixed:
            return f"{self.value:.6g} (fixed)"
        # Enough digits to show two of the interval's width.
        ratio = abs(self.value) / ((self.high - self.low) or 1)
        digits = min(2 + math.ceil(math.log10(max(ratio, 2))), 10)
        interval = f"{self.value:.{digits}g} [{self.low:.{digits}g}, {self.high:.{digits}g}]"
        return interval + " (at a bound)" * self.at_bound


@dataclass(frozen=True)
class Alternative:
    """Another minimum: its t, t′, t″ and J in the data's unit, and its excess of χ²."""

    parameters: dict[str, float]
    delta_chi2: float


@dataclass(frozen=True)
class Inversion:
    """The parameters that explain the data, and how far to trust them. Print it for a report.

    Attributes
    ----------
    verdict, reasons
        ``"ok"``, ``"unconstrained"`` or ``"poor-fit"``, and why.
    unconstrained
        Those of ``t``, ``tp``, ``tpp`` and ``J`` that the data do not fix.
    parameters
        Those four, then ``broadening``, ``offset``, ``resolution``, and each curve's
        ``intensity``, ``background`` and ``slope``, in the data's units.
    ratios
        ``tp/t``, ``tpp/t``, ``J/t``, ``broadening/t`` and ``eta``, the whole Lorentzian
        half-width over t.
    correlation
        Between each two free parameters.
    alternatives
        Other minima that fit about as well.
    reduced_chi2
        Near 1 by construction where the noise was estimated.
    polished
        False if the fit was so poor that it ended before the converged solver.
    particle
        Whose spectrum was fitted: ``"holon"``.
    """

    verdict: str
    reasons: list[str]
    unconstrained: list[str]
    parameters: dict[str, Estimate]
    ratios: dict[str, Estimate]
    correlation: dict[str, dict[str, float]]
    alternatives: list[Alternative]
    reduced_chi2: float
    polished: bool
    particle: str
    axis: str
    unit: str
    curves: list[FittedCurve]

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the curves' points, as plain values."""
        curves = [{"read": c.description, "k": c.k, "points": len(c.energy)} for c in self.curves]
        return {"format": FORMAT, **asdict(self), "curves": curves}

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write `to_dict` as JSON. Only with `overwrite` does it replace another kind of file."""
        text = json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False)
        with atomic_output(path, kind=SAVED_RESULT, overwrite=overwrite) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")

    def plot(self, path: str | Path | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the data, the fit with its band, and the residuals; save to `path` if given.

        Only with `overwrite` does it replace a file that is no picture.
        """
        from .plots import plot_fit

        symbols = {"t": "t"} | {name: declared.symbol for name, declared in PARAMETERS.items()}
        values = (f"{symbols[name]} = {self.parameters[name].value:.3g}" for name in MAIN)
        title = f"{self.verdict}:  {',  '.join(values)} {self.unit}"
        figure = plot_fit(self.curves, self.axis, self.unit, title)
        if path is not None:
            save_figure(figure, path, overwrite=overwrite)
        return figure

    def __str__(self) -> str:
        lines = ["Read " + curve.description.replace("\n", "\n  ") for curve in self.curves]
        lines.append(f"Fitted with the {self.particle}'s spectrum")
        lines += ["", f"Verdict: {self.verdict}", *(f"  {reason}" for reason in self.reasons), ""]
        if self.verdict == "poor-fit":
            lines.append("The closest match, which is no measurement of these parameters:")
        lines.append(f"{'':12}{f'value [95% interval], {self.unit}':46}over t")
        for name, estimate in self.parameters.items():
            if name == f"{PER_CURVE[0]}{'1' * (len(self.curves) > 1)}":
                lines.append(f"{'':12}in the intensity's unit")
            lines.append(f"{name:12}{estimate!s:45} {self.ratios.get(f'{name}/t', '')}".rstrip())
        lines += ["", f"Lorentzian half-width eta/t: {self.ratios['eta']}"]
        lines.append(f"Reduced χ²: {self.reduced_chi2:.3g}")
        if self.verdict != "poor-fit":
            lines += self._ambiguities()
        return "\n".join(lines)

    def _ambiguities(self) -> list[str]:
        order = list(self.correlation)
        pairs = [
            f"{a}–{b} {self.correlation[a][b]:+.2f}"
            for i, a in enumerate(order)
            for b in order[i + 1 :]
            if abs(self.correlation[a][b]) >= _STRONG_CORRELATION
        ]
        return [f"Correlations beyond {_STRONG_CORRELATION}: {', '.join(pairs) or 'none'}"] + [
            f"Also fits (Δχ² = {other.delta_chi2:.1f}): "
            + ", ".join(f"{name} = {value:.4g}" for name, value in other.parameters.items())
            for other in self.alternatives
        ]
