"""The outcome of an inversion, as Python values, JSON and text."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scba.hamiltonian import PARAMETERS
from scba.support.figures import save_figure
from scba.support.outputs import atomic_output, json_kind

from . import export
from .band import FittedBand
from .fitted import Estimate, Fitted, FittedCurve, FittedCut, FittedPeaks
from .parameters import AMPLITUDES, CUT_EFFECTS, FURTHER, MAIN
from .verdict import Alternative

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
SAVED_RESULT = json_kind("a saved fit", "format", "verdict", "parameters", "ratios", "curves")
_STRONG_CORRELATION = 0.9
_NAMED_SPIKES = 10
_CLEAR_MISFIT = 1.5  # in reduced χ²
_CUT_UNITS = "; momenta in π/a, and k_angle in degrees"
_NO_ENERGIES = ("Zc", "ising", "three_site", "skew", "tip", "k_", "shirley", "foot_")


@dataclass(frozen=True)
class Inversion:
    """The parameters that explain the data, and how far to trust them. Print it for a report.

    Attributes
    ----------
    verdict, reasons
        ``"ok"``, ``"unconstrained"`` or ``"poor-fit"``, and why.
    unconstrained
        Those of the Hamiltonian's free parameters that the data do not fix.
    parameters
        ``t``, ``tp``, ``tpp``, ``J``, ``broadening``, ``offset`` and ``resolution``; any further
        terms and effects; and each curve's own, such as ``intensity``. All are in the data's units.
    ratios
        ``tp/t``, ``tpp/t``, ``J/t`` and so on, and ``eta``, the whole Lorentzian half-width over t.
    correlation
        Between each two free parameters.
    alternatives
        Other minima that fit about as well.
    reduced_chi2, noise_estimated
        Where the noise was estimated, a fit without a misfit has 1 by construction.
    polished
        False if the fit was so poor that it ended before the converged solver.
    particle, effects
        Whose spectrum was fitted, and with which of the measurement's own effects.
    limits, priors
        The range of each parameter and ratio (``None`` for an open end), and each prior's mean and
        deviation.
    band
        The fitted Hamiltonian's band, with its ``top`` and ``width``; ``None`` for a poor fit.
    curves
        Each curve, cut or table of peaks with its fit.
    """

    verdict: str
    reasons: list[str]
    unconstrained: list[str]
    parameters: dict[str, Estimate]
    ratios: dict[str, Estimate]
    correlation: dict[str, dict[str, float]]
    alternatives: list[Alternative]
    reduced_chi2: float
    noise_estimated: bool
    polished: bool
    particle: str
    effects: list[str]
    limits: dict[str, list[float | None]]
    priors: dict[str, list[float]]
    band: FittedBand | None
    version: str
    axis: str
    unit: str
    curves: list[Any]

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the curves' points, as plain values."""
        result = {"format": FORMAT, **asdict(replace(self, band=None, curves=[]))}
        if band := self.band:
            result["band"] = {"top": asdict(band.top), "top_k": band.top_k}
            result["band"] |= {"width": asdict(band.width), "faded": band.faded}
        return result | {"curves": list(map(_summary, self.curves))}

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write `to_dict` as JSON. Only with `overwrite` does it replace another kind of file."""
        text = json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False)
        with atomic_output(path, kind=SAVED_RESULT, overwrite=overwrite) as temporary:
            # A file's name need not be UTF-8, and Python's escape for its bytes is also JSON's.
            temporary.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")

    def save_curves(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the data, the fit, its background and the residuals, as ``.csv`` or ``.nc``."""
        about = {name: getattr(self, name) for name in ("verdict", "particle", "axis", "version")}
        export.save_curves(self.curves, self.unit, about, path, overwrite)

    def plot(self, path: str | Path | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the data, the fit and the residuals; save to `path` if given.

        Only with `overwrite` does it replace a file that is no picture.
        """
        from .plots import plot_fit

        symbols = {"t": "t"} | {name: declared.symbol for name, declared in PARAMETERS.items()}
        values = (f"{symbols[name]} = {self.parameters[name].value:.3g}" for name in MAIN)
        title = f"{self.verdict}:  {',  '.join(values)} {self.unit}"
        figure = plot_fit(self.curves, self.band, self.axis, self.unit, title)
        if path is not None:
            save_figure(figure, path, overwrite=overwrite)
        return figure

    def __str__(self) -> str:
        lines = [line for curve in self.curves for line in self._read(curve)]
        lines.append(
            f"Fitted with the {self.particle}'s spectrum by scba-surrogate {self.version}; "
            f"effects: {', '.join(self.effects) or 'none'}"
        )
        lines += ["", f"Verdict: {self.verdict}", *(f"  {reason}" for reason in self.reasons), ""]
        if self.verdict == "poor-fit":
            lines.append("The closest match, which is no measurement of these parameters:")
        lines += [*self._table(), "", f"Lorentzian half-width eta/t: {self.ratios['eta']}"]
        if band := self.band:
            where = "k = ({:.3g}, {:.3g}) π".format(*band.top_k)
            lines.append(f"Band top: {band.top} {self.unit}, at {where}")
            lines.append(f"Band width: {'at least ' * band.faded}{band.width} {self.unit}")
        lines += self._assumptions() + self._goodness()
        if self.verdict != "poor-fit":
            lines += self._ambiguities()
        return "\n".join(lines)

    def _read(self, curve: Fitted) -> list[str]:
        lines = ["Read " + curve.description.replace("\n", "\n  ")]
        if spikes := getattr(curve, "spikes", []):
            places = [
                f"{spike['energy']:.6g} {self.unit}"
                + (f" (k = {spike['distance']:.3g})" if "distance" in spike else "")
                for spike in spikes[:_NAMED_SPIKES]
            ] + ["..."] * (len(spikes) > _NAMED_SPIKES)
            count = f"{len(spikes):,} spike{'s' * (len(spikes) > 1)}"
            lines.append(f"  {count} left out, at {', '.join(places)}")
        return lines

    def _table(self) -> list[str]:
        groups: dict[str, list[str]] = {}
        width = max(16, 1 + max(map(len, self.parameters)))
        for name, estimate in self.parameters.items():
            heading = f"{f'value [95% interval], {self.unit}':46}over t"
            if name.startswith(_NO_ENERGIES):
                heading = "pure numbers" + _CUT_UNITS * bool(CUT_EFFECTS & {*self.effects})
            elif name.startswith("tilt"):
                heading = f"per {self.unit}"
            elif name.startswith(AMPLITUDES):
                heading = "in the intensity's unit"
            line = f"{name:{width}}{estimate!s:45} {self.ratios.get(f'{name}/t', '')}".rstrip()
            groups.setdefault(heading, [f"{'':{width}}{heading}"]).append(line)
        return [line for group in groups.values() for line in group]

    def _assumptions(self) -> list[str]:
        """Return the limits of the Hamiltonian's free parameters, priors, and terms left out."""
        estimates, ranges = self.parameters | self.ratios, []
        for name in ("t", *(name + end for name in PARAMETERS for end in ("", "/t"))):
            if name in estimates and not estimates[name].fixed:
                low, high = self.limits[name]
                ranges.append(f"{name} {low:.3g} to {high:.3g}")
        priors = ", ".join(
            f"{name} = {mean:g} ± {sd:g}" for name, (mean, sd) in self.priors.items()
        )
        lines = [f"Limits: {', '.join(ranges) or 'all fixed'}", f"Priors: {priors or 'none'}"]
        absent = [name for name in FURTHER if name not in estimates and name != "phonon_energy"]
        return lines + [
            f"Left out: {', '.join(absent)}",
            "  So the values are effective ones: such terms would move them beyond their intervals",
        ] * bool(absent)

    def _goodness(self) -> list[str]:
        line = f"Reduced χ²: {self.reduced_chi2:.3g}"
        if not self.noise_estimated:
            return [line]
        if self.verdict != "poor-fit":
            return [f"{line}, near 1 by construction, as the noise was estimated"]
        is_clear = self.reduced_chi2 > _CLEAR_MISFIT
        return [f"{line}, against the scatter between neighbouring points"] * is_clear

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


def _summary(curve: Fitted) -> dict[str, Any]:
    result: dict[str, Any] = {"read": curve.description, "k": None, "points": curve.fit.size}
    if isinstance(curve, FittedCurve):
        result["k"] = curve.k
    if isinstance(curve, FittedCut):
        result["cut"] = curve.path
    return result if isinstance(curve, FittedPeaks) else result | {"spikes": curve.spikes}
