"""A solution as an xarray dataset, an HDF5 file or tables of the plotted numbers."""

from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from scba.momenta import KPath, parse_momenta
from scba.solver.band import mesh_momenta
from scba.support.outputs import PathLike, atomic_output

if TYPE_CHECKING:
    import xarray

    from .solve import Solution

Columns = dict[str, ArrayLike]
Variable = tuple[tuple[str, ...], np.ndarray, dict[str, str]]  # dimensions, values, attributes


def to_xarray(solution: "Solution", k: Any = None) -> "xarray.Dataset":
    import xarray

    return xarray.Dataset(*_contents(solution, k))


def save_solution(solution: "Solution", path: PathLike, k: Any = None) -> None:
    """Write what `Solution.to_xarray` gives as netCDF-4, which is HDF5.

    That format has no complex or boolean type, so G and Σ become ``*_real`` and ``*_imag``, and
    ``well_defined`` 0 or 1.
    """
    import h5netcdf

    variables, coordinates, attributes = _contents(solution, k)
    labels = " ".join(name for name, (dims, *_) in coordinates.items() if dims != (name,))
    with atomic_output(path) as temporary, h5netcdf.File(temporary, "w") as file:
        file.attrs.update(attributes | ({"coordinates": labels} if labels else {}))
        dims, values, _ = variables["spectral_function"]
        file.dimensions = dict(zip(dims, values.shape, strict=True))
        for name, (dims, values, notes) in (coordinates | variables).items():
            parts = {name: values.astype(np.int8) if values.dtype == bool else values}
            if np.iscomplexobj(values):
                parts = {f"{name}_real": values.real, f"{name}_imag": values.imag}
            for part, numbers in parts.items():
                file.create_variable(part, dims, data=numbers).attrs.update(notes)


def _contents(
    solution: "Solution", k: Any
) -> tuple[dict[str, Variable], dict[str, Variable], dict[str, Any]]:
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
        "well_defined": (at, band.well_defined, {}),
    }
    attributes = {
        "program_version": version("scba-surrogate"),
        "axis": axis.name,
        "unit": axis.unit,
        "t": axis.t,
        **dict(zip(("tp", "tpp", "J"), solution.params * axis.t, strict=True)),
        "resolution": solution.resolution * axis.t,
        "hole_energy_at_zero": axis.zero * axis.t,
        "band_minimum_k": minimum.k,
        "band_minimum_energy": minimum.energy,
        "effective_masses": minimum.masses,
        "bandwidth": solution.bandwidth,
        **{f"settings_{name}": value for name, value in asdict(solution.settings).items()},
    }
    if isinstance(k, KPath):
        coordinates["k"] = at, k.distance, pi | {"long_name": "distance along the path"}
        attributes |= {"path_ticks": k.ticks, "path_labels": ";".join(k.labels)}
    return variables, coordinates, attributes


def spectra_table(solution: "Solution", k: Any = None) -> Columns:
    """The energies, then A at each momentum of `k`, or the DOS if there is none."""
    axis = solution.axis
    columns: Columns = {f"{axis.name} energy ({axis.unit})": solution.energy}
    if k is None:
        return columns | {f"DOS (1/{axis.unit})": solution.dos}
    for (kx, ky), values in zip(parse_momenta(k), solution.spectral_function(k), strict=True):
        name = f"A at kx={kx:.10g} ky={ky:.10g}"
        while f"{name} (1/{axis.unit})" in columns:  # a closed path comes back to its start
            name += " again"
        columns[f"{name} (1/{axis.unit})"] = values
    return columns


def band_table(solution: "Solution", k: Any) -> Columns:
    """The quasiparticle at each momentum of `k`."""
    band, unit = solution.band(k), solution.axis.unit
    return ({"distance": k.distance} if isinstance(k, KPath) else {}) | {
        "kx": band.k[:, 0],
        "ky": band.k[:, 1],
        f"energy ({unit})": band.energy,
        "weight": band.weight,
        f"damping ({unit})": band.damping,
        "well_defined": band.well_defined,
    }


def constant_energy_table(solution: "Solution", energy: float) -> Columns:
    """A at one energy, a row for each momentum of the mesh."""
    kx, ky = mesh_momenta(solution.settings.k_mesh).reshape(-1, 2).T
    values = solution.constant_energy(energy).ravel()
    return {"kx": kx, "ky": ky, f"A (1/{solution.axis.unit})": values}


def save_table(columns: Columns, path: PathLike) -> None:
    """Write named columns as CSV."""
    rows = np.column_stack(list(columns.values()))
    with atomic_output(path) as temporary:
        np.savetxt(temporary, rows, "%.8g", ",", header=",".join(columns), comments="")
