"""A solution as an HDF5 file, or as tables of the plotted numbers."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scba.momenta import KPath, mesh_momenta, parse_momenta
from scba.support.outputs import PathLike, atomic_output, csv_kind, hdf5_kind, hdf5_output

from .labelled import labelled
from .solve import Solution

Columns = dict[str, ArrayLike]

SOLUTION_FILE = hdf5_kind("a saved solution", "program_version", "hole_energy_at_zero", "bandwidth")
_UNIT, _PER_UNIT = r"\((t|m?eV)\)", r"\(1/(t|m?eV)\)"
_ENERGY = rf"(hole|binding|e-ef) energy {_UNIT}"
_HEADERS = {
    "a table of the DOS": rf"{_ENERGY},(electron )?DOS {_PER_UNIT}",
    "a table of A(k,ω)": rf"{_ENERGY}(,(electron )?A at kx=[^,]* {_PER_UNIT})+",
    "a table of the band": rf"(distance,)?kx,ky,energy {_UNIT},weight,damping {_UNIT},well_defined"
    rf"(,faded,energy_error {_UNIT},weight_error)?",
    "a table of A at one energy": rf"kx,ky,(electron )?A {_PER_UNIT}",
}
DOS_TABLE, SPECTRA_TABLE, BAND_TABLE, CUT_TABLE = (csv_kind(*item) for item in _HEADERS.items())


def save_solution(
    solution: Solution, path: PathLike, k: Any = None, *, overwrite: bool = False
) -> None:
    """Write what `Solution.to_xarray` gives as netCDF-4, which is HDF5.

    That format has no complex or boolean type, so G and Σ become ``*_real`` and ``*_imag``, and
    ``well_defined`` 0 or 1.
    """
    import h5netcdf

    variables, coordinates, attributes = labelled(solution, k)
    labels = " ".join(name for name, (dims, *_) in coordinates.items() if dims != (name,))
    with (
        hdf5_output(path, kind=SOLUTION_FILE, overwrite=overwrite) as raw,
        h5netcdf.File(raw, "w") as file,
    ):
        file.attrs.update(attributes | ({"coordinates": labels} if labels else {}))
        dims, values, _ = variables["spectral_function"]
        file.dimensions = dict(zip(dims, values.shape, strict=True))
        for name, (dims, values, notes) in (coordinates | variables).items():
            parts = {name: values.astype(np.int8) if values.dtype == bool else values}
            if np.iscomplexobj(values):
                parts = {f"{name}_real": values.real, f"{name}_imag": values.imag}
            for part, numbers in parts.items():
                file.create_variable(part, dims, data=numbers).attrs.update(notes)


def spectra_table(solution: Solution, k: Any = None) -> Columns:
    """The energies, then A at each momentum of `k`, or the DOS if there is none."""
    axis = solution.axis
    columns: Columns = {f"{axis.name} energy ({axis.unit})": solution.energy}
    if k is None:
        return columns | {f"{_whose(solution)}DOS (1/{axis.unit})": solution.dos}
    for (kx, ky), values in zip(parse_momenta(k), solution.spectral_function(k), strict=True):
        name = f"{_whose(solution)}A at kx={kx:.10g} ky={ky:.10g}"
        while f"{name} (1/{axis.unit})" in columns:  # a closed path comes back to its start
            name += " again"
        columns[f"{name} (1/{axis.unit})"] = values
    return columns


def band_table(solution: Solution, k: Any) -> Columns:
    """The band at each momentum of `k`."""
    band, unit = solution.band(k), solution.axis.unit
    return ({"distance": k.distance} if isinstance(k, KPath) else {}) | {
        "kx": band.k[:, 0],
        "ky": band.k[:, 1],
        f"energy ({unit})": band.energy,
        "weight": band.weight,
        f"damping ({unit})": band.damping,
        "well_defined": band.well_defined,
        "faded": band.faded,
        f"energy_error ({unit})": band.energy_error,
        "weight_error": band.weight_error,
    }


def constant_energy_table(solution: Solution, energy: float) -> Columns:
    """A at one energy, a row for each momentum of the mesh."""
    kx, ky = mesh_momenta(solution.settings.k_mesh).reshape(-1, 2).T
    values = solution.constant_energy(energy).ravel()
    return {"kx": kx, "ky": ky, f"{_whose(solution)}A (1/{solution.axis.unit})": values}


def save_table(columns: Columns, path: PathLike, *, overwrite: bool = False) -> None:
    """Write named columns as CSV, in place of an earlier table of the same kind at most."""
    rows, header = np.column_stack(list(columns.values())), ",".join(columns)
    known = (item for item in _HEADERS.items() if re.fullmatch(item[1], header))
    kind = csv_kind(*next(known, ("a table of these columns", re.escape(header))))
    with atomic_output(path, kind=kind, overwrite=overwrite) as temporary:
        np.savetxt(temporary, rows, "%.8g", ",", header=header, comments="", encoding="utf-8")


def _whose(solution: Solution) -> str:
    return "electron " * (solution.settings.particle == "electron")
