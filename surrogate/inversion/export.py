"""Save the data, the fit, its background and the residuals, for plotting elsewhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scba import InputError
from scba.support.outputs import Kind, atomic_output, csv_kind, hdf5_kind, hdf5_output

from .fitted import Fitted, FittedCut, FittedPeaks
from .parameters import Array

_NAME = "a fit's saved curves"
_KINDS = {
    ".csv": csv_kind(_NAME, r"curve,(.*,)?noise[^,]*,fit[^,]*,(background,)?residual[^,]*"),
    ".nc": hdf5_kind(_NAME, "verdict", "particle", "version"),
}
# A name, with its dimensions, values and unit.
Variables = dict[str, tuple[tuple[str, ...], Array, str]]


def kind_of(path: str | Path) -> Kind:
    """Return the kind of output that the name of `path` asks for."""
    if (suffix := Path(path).suffix.lower()) not in _KINDS:
        raise InputError(f"cannot save the curves as {path}; end its name with .csv or .nc")
    return _KINDS[suffix]


def save_curves(
    curves: Sequence[Fitted], unit: str, about: dict[str, str], path: str | Path, overwrite: bool
) -> None:
    """Write one long table, or a netCDF file whose names are numbered if there are several."""
    kind, parts = kind_of(path), [_variables(curve, unit) for curve in curves]
    if kind is _KINDS[".nc"]:
        with hdf5_output(path, kind=kind, overwrite=overwrite) as raw:
            _write_netcdf(parts, about, raw)
        return
    names = (f"{name} ({shown})" if shown else name for name, (*_, shown) in parts[0].items())
    header = ",".join(name.replace(",", " ").replace("\n", " ") for name in ["curve", *names])
    rows = np.vstack([_rows(number, part) for number, part in enumerate(parts, 1)])
    with atomic_output(path, kind=kind, overwrite=overwrite) as temporary:
        np.savetxt(temporary, rows, "%.10g", ",", header=header, comments="", encoding="utf-8")


def _variables(curve: Fitted, unit: str) -> Variables:
    if isinstance(curve, FittedPeaks):
        values = {"energy": curve.energy, "noise": curve.noise, "fit": curve.fit}
        values["residual"] = curve.energy - curve.fit
        return _momenta(curve.k, "peak") | {n: (("peak",), v, unit) for n, v in values.items()}
    axes: Variables = {}
    dims: tuple[str, ...] = ("energy",)
    if isinstance(curve, FittedCut):
        axes = {"k": (("k",), curve.distance, curve.distance_unit)} | _momenta(curve.k, "k")
        dims = ("k", "energy")
    elif curve.k is not None:
        axes = _momenta(np.array(curve.k))
    axes["energy"] = ("energy",), curve.energy, unit
    values = {"data": curve.intensity, "noise": curve.noise, "fit": curve.fit}
    values |= {"background": curve.background, "residual": curve.intensity - curve.fit}
    return axes | {name: (dims, array, "") for name, array in values.items()}


def _momenta(k: Array, *dims: str) -> Variables:
    return {"kx": (dims, k[..., 0], "π/a"), "ky": (dims, k[..., 1], "π/a")}


def _rows(number: int, part: Variables) -> Array:
    columns = (values[:, None] if dims == ("k",) else values for dims, values, _ in part.values())
    return np.column_stack([column.ravel() for column in np.broadcast_arrays(number, *columns)])


def _write_netcdf(parts: list[Variables], about: dict[str, str], raw: Any) -> None:
    import h5netcdf

    with h5netcdf.File(raw, "w") as file:
        file.attrs.update(about)
        for number, part in enumerate(parts, 1):
            suffix = str(number) * (len(parts) > 1)
            dims, values, _ = part["fit"]
            for name, size in zip(dims, values.shape, strict=True):
                file.dimensions[name + suffix] = size
            for name, (dims, values, unit) in part.items():
                numbered = tuple(dim + suffix for dim in dims)
                variable = file.create_variable(name + suffix, numbered, data=values)
                variable.attrs.update({"units": unit} if unit else {})
