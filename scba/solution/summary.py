"""A short account of one solution, in words."""

import math
from typing import Any

from scba.momenta import label

from .solve import Solution


def summary(solution: Solution, k: Any = None, measure_error: bool = False) -> str:
    """The settings, the band (also at the momenta `k`), the sum rule and the numerical error."""
    axis, settings, minimum = solution.axis, solution.settings, solution.band_minimum
    t, unit = axis.t, axis.unit
    model = "t′ = {:g}, t″ = {:g}, J = {:g}".format(*solution.params * t)
    broadening = f"η = {settings.eta * t:g}"
    if settings.final_eta != settings.eta:
        broadening += f", final η = {settings.final_eta * t:g}"
    if solution.resolution:
        broadening += f", resolution {solution.resolution * t:g}"
    low, high = solution.energy[[0, -1]]
    origin = f"; 0 is a hole energy of {axis.zero * t:.5g}" * (axis.name != "hole")
    masses = ", ".join(
        f"{mass:.3g} along ({x:.2g}, {y:.2g})"
        for mass, (x, y) in zip(minimum.masses, minimum.directions.round(2) + 0, strict=True)
    )
    masses += ", in ħ²/(t a²)"
    if math.isnan(minimum.masses[0]):
        masses = "none: the mesh has no quasiparticle beside the minimum"
    share = solution.band().well_defined.mean()
    lines = {
        "Model": f"{model} (units of t)" if unit == "t" else f"t = {t:g}, {model} ({unit})",
        "Settings": f"k mesh {settings.k_mesh}, q mesh {settings.q_mesh}, {broadening}",
        "Energies": f"{len(solution.energy):,} from {low:g} to {high:g} ({axis.name}{origin})",
        "Band minimum": f"E = {minimum.energy:.5g}, Z = {minimum.weight:.3f} at {label(minimum.k)}",
        "Masses": masses,
        "Bandwidth": f"{solution.bandwidth:.4g}; a quasiparticle exists in {share:.0%} of the zone",
    }
    if k is not None:
        band = solution.band(k)
        for n, point in enumerate(band.k):
            root = f"E = {band.energy[n]:.5g}, Z = {band.weight[n]:.3f}"
            state = f"{root}, damping {band.damping[n]:.2g}"
            lines[f"At {label(point)}"] = state if band.well_defined[n] else "no quasiparticle"
    error = solution.error(measure_error)
    lines["Sum rule"] = "{:.4f} in the window, {:.4f} with its tails".format(*solution.sum_rule)
    if solution.energy[1] - low > settings.final_eta * t:
        lines["Sum rule"] += " (rough: the energies do not resolve the peaks)"
    lines["Error, " + ("measured" if error.measured else "estimated")] = (
        f"DOS {error.dos:.1e}, A {error.spectral_function:.1e}, minimum {error.band_minimum:.1e}"
    )
    width = max(map(len, lines))
    return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items())
