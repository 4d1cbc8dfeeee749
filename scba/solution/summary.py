"""A short account of one solution, in words."""

import math
from typing import Any

from scba.momenta import label
from scba.solver.band import Band

from .accuracy import NumericalError
from .solve import Solution


def summary(solution: Solution, k: Any = None, measure_error: bool = False) -> str:
    """The settings, the band (also at the momenta `k`), the sum rule and the numerical errors."""
    error = solution.error(measure_error)
    lines = _request(solution) | _band(solution, error)
    if k is not None:
        band = solution.band(k)
        lines |= {f"At {label(point)}": _state(band[n]) for n, point in enumerate(band.k)}
    lines["Sum rule"] = "{:.4f} in the window, {:.4f} with its tails".format(*solution.sum_rule)
    if solution.energy[1] - solution.energy[0] > solution.settings.final_eta * solution.axis.t:
        lines["Sum rule"] += " (rough: the energies do not resolve the peaks)"
    elif solution.sum_rule[1] < 0.99:
        lines["Sum rule"] += " (the rest lies outside it)"
    lines["Error, " + ("measured" if error.measured else "estimated")] = (
        f"DOS {error.dos:.1e}, A {error.spectral_function:.1e}, and each ± above"
    )
    width = max(map(len, lines))
    return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items())


def _request(solution: Solution) -> dict[str, str]:
    axis, settings = solution.axis, solution.settings
    t, model = axis.t, solution.hamiltonian.scaled(axis.t)
    broadening = f"a Lorentzian of half-width η = {settings.eta * t:g}"
    if settings.final_eta != settings.eta:
        broadening = f"η = {settings.eta * t:g} and a final η = {settings.final_eta * t:g}"
        broadening += " (not a Lorentzian convolution)"
    if solution.resolution:
        broadening += f", then a Gaussian of FWHM {solution.resolution * t:g}"
    low, high = solution.energy[[0, -1]]
    origin = f"; 0 is a hole energy of {axis.zero * t:.5g}" * (axis.name != "hole")
    return {
        "Model": f"{model} (units of t)"
        if axis.unit == "t"
        else f"t = {t:g}, {model} ({axis.unit})",
        "Spectra": f"the {settings.particle}'s, broadened by {broadening}",
        "Meshes": f"k mesh {settings.k_mesh}, q mesh {settings.q_mesh}",
        "Energies": f"{len(solution.energy):,} from {low:g} to {high:g} ({axis.name}{origin})",
    }


def _band(solution: Solution, error: NumericalError) -> dict[str, str]:
    (poles, faded), minimum = solution.band_shares, solution.band_minimum
    flat = math.isnan(minimum.k[0])
    energy, weight = (
        _within(minimum.energy, error.band_minimum),
        _within(minimum.weight, error.weight),
    )
    lines = {
        "Band minimum": f"E = {energy}, Z = {weight} at {'every k' if flat else label(minimum.k)}"
    }
    if solution.ground_state != minimum.energy:
        lines["Band minimum"] += " (the broad peak of the phonon's ladder)"
        lines["Ground state"] = f"E = {solution.ground_state:.4g}, with little weight"
    directions = minimum.directions.round(2) + 0
    masses = (
        f"{_within(mass, spread)} along ({x:.2g}, {y:.2g})"
        for mass, spread, (x, y) in zip(minimum.masses, error.masses, directions, strict=True)
    )
    lines["Masses"] = ", ".join(masses) + ", in ħ²/(t a²)"
    if flat:
        lines["Masses"] = "infinite: the band is flat"
    elif math.isnan(minimum.masses[0]):
        lines["Masses"] = "none: the band has faded beside the minimum"
    lines["Bandwidth"] = "at least " * (faded > 0) + _within(solution.bandwidth, error.bandwidth)
    shares = {"a true pole": poles, "a resonance": round(1 - poles - faded, 9), "faded": faded}
    parts = (f"{kind} in {_percent(share)}" for kind, share in shares.items() if share)
    return lines | {"The peak is": ", ".join(parts) + " of the zone"}


def _state(peak: Band) -> str:
    if peak.faded:
        return "the band has faded"
    energy, weight = (
        _within(peak.energy, peak.energy_error),
        _within(peak.weight, peak.weight_error),
    )
    kind = "a true pole" if peak.well_defined else f"a resonance of half-width {peak.damping:.2g}"
    return f"E = {energy}, Z = {weight}, {kind}"


def _within(value: Any, error: Any) -> str:
    """A value with its error, to the error's first digit or two."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "infinite"
    if not (math.isfinite(error) and (error < abs(value) or error < 0.1)):
        return f"{value:.2g} (not converged)"
    digits = max(math.ceil(-math.log10(max(error, 1e-5)) + 0.3), 0)
    return (
        f"{round(float(value), digits) + 0.0:.{digits}f} ± {max(error, 10.0**-digits):.{digits}f}"
    )


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
