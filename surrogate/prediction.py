"""Write a model's spectra for many points to a store or a CSV file, a block at a time."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import scba
from scba import InputError
from scba.hamiltonian import PAPERS, PARAMETERS
from scba.store.writer import STORE
from scba.support.outputs import (
    Inputs,
    Kind,
    atomic_output,
    check_output,
    csv_kind,
    require_disk,
)

from .data import Array
from .models.base import Model, View
from .models.poles.zone import shared_momenta
from .space import columns_for, held_values

_BLOCK_VALUES = 2**21
_CSV_BYTES_PER_NUMBER = 12
_SUFFIXES = (".h5", ".hdf5", ".nc", ".csv")
_OWN_COLUMNS = ("omega", "dos", "dos_std", "spectral_function", "spectral_function_std")


@dataclass(frozen=True)
class _Request:
    model: Model
    design: scba.Design
    with_std: bool
    view: View
    keywords: dict[str, Any]
    momenta: Array | None  # for a model of the whole zone

    @property
    def k(self) -> Any:
        return self.model.info.k if self.momenta is None else self.momenta

    @property
    def values_a_point(self) -> int:
        return len(self.view.omega) * (1 if self.momenta is None else len(self.momenta))

    @property
    def header(self) -> list[str]:
        own = [*("kx", "ky") * self.model.whole_zone, "omega", *self.results]
        return [*self.parameters, *own, *["electron"] * self.is_electron]

    @property
    def is_electron(self) -> bool:
        settings = self.model.info.settings
        return bool(settings and settings.particle == "electron")

    @property
    def results(self) -> list[str]:
        name = "dos" if self.model.info.k is None else "spectral_function"
        return [name, f"{name}_std"][: 1 + self.with_std]

    @property
    def parameters(self) -> list[str]:
        """The parameters' columns in a table, which give way to the table's own."""
        names = [*self.model.names, *self.model.fixed]
        return [_apart(name, names) if name in _OWN_COLUMNS else name for name in names]

    def blocks(self) -> Iterator[tuple[Array, list[Array]]]:
        size = max(1, _BLOCK_VALUES // self.values_a_point)
        for chunk in self.design.chunks():
            for params in np.split(chunk, range(size, len(chunk), size)):
                if self.with_std:
                    arrays = list(self.model.predict(params, True, **self.keywords))
                else:
                    arrays = [self.model.predict(params, **self.keywords)]
                if not all(np.isfinite(array).all() for array in arrays):
                    raise InputError(f"{self.model.name} predicts NaN or infinity here")
                yield params, arrays


def write_predictions(
    path: str | PathLike[str],
    model: Model,
    points: Any,
    *,
    std: bool = True,
    extrapolate: bool = False,
    inputs: Inputs = (),
    overwrite: bool = False,
    **view: Any,
) -> None:
    """Predict at `points` in bounded memory. A name that ends in ``.csv`` gives CSV, else a store.

    Parameters
    ----------
    points
        A design, or anything that `Model.predict` takes.
    std
        Also write the deviations, if the model has them.
    inputs
        Files that must not be replaced.
    overwrite
        Replace a file that is not an earlier prediction.
    extrapolate, **view
        As for `Model.predict`, with ``k`` for a model of the whole zone.
    """
    design, path = model_design(model, points), Path(path)
    keywords = view | {"extrapolate": extrapolate}
    momenta = shared_momenta(view.get("k")) if model.whole_zone else None
    request = _Request(model, design, std and model.has_std, model.view(**view), keywords, momenta)
    is_csv = path.suffix.lower() == ".csv"
    if path.suffix.lower() not in ("", *_SUFFIXES):
        raise InputError(f"cannot write {path}; end its name with {', '.join(_SUFFIXES)}")
    check_output(path, inputs, kind=_table(request) if is_csv else STORE, overwrite=overwrite)
    line_bytes = _CSV_BYTES_PER_NUMBER * (len(request.header) - 1)
    value_bytes = line_bytes if is_csv else 4 * (len(request.results) + bool(model.info.k))
    require_disk(path, len(design) * request.values_a_point * value_bytes)
    for chunk in design.chunks():
        model.check(chunk, extrapolate)
    (_write_csv if is_csv else _write_store)(path, request, overwrite)


def model_design(model: Model, points: Any) -> scba.Design:
    """Return the points as a design with the model's own columns and fixed values."""
    require_forward(model)
    names, fixed = model.names, model.fixed
    if not isinstance(points, scba.Design):
        if not len(params := columns_for(points, names, fixed)):
            raise InputError("there are no points to predict at")
        return scba.as_design(scba.Points(params, names, fixed))
    if (points.names, points.fixed) == (names, fixed):
        return points

    def chunks() -> Iterator[Array]:
        for chunk in points.chunks():
            # A box leaves other parameters at their defaults; a list says nothing of them.
            given = scba.Points(chunk, points.names, points.fixed)
            yield columns_for(given if points.box else given.columns, names, fixed)

    return scba.Design(points.description, len(points), chunks, None, names, fixed)


def read_points(path: str | PathLike[str], model: Model) -> scba.Design:
    """Read a model's parameters from a table, with any column that could contradict it."""
    return scba.read_points(path, model.names, held_values(model.names, model.fixed))


def require_forward(model: Model) -> None:
    """Refuse an inverse model where spectra are wanted."""
    model.require_fitted()
    if not isinstance(model, Model):
        raise InputError(
            f"{model.name} predicts parameters, not spectra; use it with surrogate-evaluate, "
            "or from Python"
        )


def _write_store(path: Path, request: _Request, overwrite: bool) -> None:
    info = request.model.info

    def block(arrays: list[Array]) -> dict[str, Array]:
        if not isinstance(info.k, tuple):
            return dict(zip(request.results, arrays, strict=True))
        return {name: array[:, None] for name, array in zip(request.results, arrays, strict=True)}

    scba.write_store(
        path,
        request.design,
        (block(arrays) for _, arrays in request.blocks()),
        info.settings,
        source=f"surrogate {request.model.name}",
        k=request.k,
        omega=request.view.omega,
        attrs={"extra_eta": request.view.extra_eta, "resolution": request.view.resolution},
        overwrite=overwrite,
    )


def _table(request: _Request) -> Kind:
    """Predictions over this model's parameters, or over any of the Hamiltonian's."""
    own = re.escape(_csv_line(request.parameters))
    ours = f"{','.join(PAPERS)}(,({'|'.join(PARAMETERS)}))*"
    results = "(dos(,dos_std)?|spectral_function(,spectral_function_std)?)"
    return csv_kind(
        "a table of predictions", f"({own}|{ours})(,kx,ky)?,omega,{results}(,electron)?"
    )


def _write_csv(path: Path, request: _Request, overwrite: bool) -> None:
    """Write one line for each point, momentum and energy."""
    omega, fixed = request.view.omega, list(request.model.fixed.values())
    omega = np.where(np.abs(omega) < 1e-13 * np.abs(omega).max(), 0.0, omega)  # a grid's zero
    cells = ",%.7g" * len(request.results) + ",1" * request.is_electron
    lines = [f"{w:.10g}{cells}\n" for w in omega]
    if request.momenta is not None:
        lines = [f"{kx:.10g},{ky:.10g},{line}" for kx, ky in request.momenta for line in lines]
    with (
        atomic_output(path, kind=_table(request), overwrite=overwrite) as temporary,
        temporary.open("w", encoding="utf-8") as file,
    ):
        file.write(_csv_line(request.header) + "\n")
        for params, arrays in request.blocks():
            for point, values in zip(params.tolist(), np.stack(arrays, axis=-1), strict=True):
                start = "".join(f"{value!r}," for value in point + fixed)
                file.write(
                    start.join(itertools.chain([""], lines)) % tuple(values.ravel().tolist())
                )


def _apart(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_parameter"
    return name


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()
