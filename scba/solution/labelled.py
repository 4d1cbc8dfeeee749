"""All results of a solution with their dimensions and units, as xarray and netCDF take them."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from scba.momenta import KPath

Variable = tuple[tuple[str, ...], np.ndarray, dict[str, str]]  # dimensions, values, attributes


def labelled(
    solution: Any, k: Any
) -> tuple[dict[str, Variable], dict[str, Variable], dict[str, Any]]:
    """The variables, coordinates and attributes of a `Solution` at `k`, or on its whole mesh."""
    axis, band, minimum = solution.axis, solution.band(k), solution.band_minimum
    energy, density, pi = {"units": axis.unit}, {"units": f"1/{axis.unit}"}, {"units": "pi"}
    coordinates: dict[str, Variable] = {"energy": (("energy",), solution.energy, energy)}
    at: tuple[str, ...] = ("kx", "ky") if k is None else ("k",)
    for n, name in enumerate(("kx", "ky")):
        coordinates[name] = ((name,), solution.k_axis, pi) if k is None else (at, band.k[:, n], pi)
    spectrum = (*at, "energy")
    variables: dict[str, Variable] = {
        "dos": (("energy",), solution.dos, density),
        "spectral_function": (spectrum, solution.spectral_function(k), density),
        "green": (spectrum, solution.green(k), density),
        "self_energy": (spectrum, solution.self_energy(k), energy),
        "qp_energy": (at, band.energy, energy),
        "qp_weight": (at, band.weight, {}),
        "qp_damping": (at, band.damping, energy),
        "qp_energy_error": (at, band.energy_error, energy),
        "qp_weight_error": (at, band.weight_error, {}),
        "well_defined": (at, band.well_defined, {}),
    }
    attributes = {
        "program_version": version("scba-surrogate"),
        "axis": axis.name,
        "unit": axis.unit,
        "t": axis.t,
        "particle": solution.settings.particle,
        **asdict(solution.hamiltonian.scaled(axis.t)),
        "resolution": solution.resolution * axis.t,
        "hole_energy_at_zero": axis.zero * axis.t,
        "band_minimum_k": minimum.k,
        "band_minimum_energy": minimum.energy,
        "effective_masses": minimum.masses,
        "bandwidth": solution.bandwidth,
        "band_faded": int(solution.band_shares[1] > 0),
        "ground_state": solution.ground_state,
        **{f"settings_{name}": value for name, value in asdict(solution.settings).items()},
    }
    if isinstance(k, KPath):
        coordinates["k"] = at, k.distance, pi | {"long_name": "distance along the path"}
        attributes |= {"path_ticks": k.ticks, "path_labels": ";".join(k.labels)}
    return variables, coordinates, attributes
