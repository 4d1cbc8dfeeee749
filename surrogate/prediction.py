"""Write a model's spectra for many points to a store or a CSV file, a block at a time."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import scba
from scba import InputError
from scba.support.outputs import atomic_output, check_output, require_disk

from .data import Array
from .models import modelfile
from .models.base import Model

_BLOCK_VALUES = 2**21
_CSV_BYTES_PER_LINE = 60
_SUFFIXES = (".h5", ".hdf5", ".nc", ".csv")


@dataclass(frozen=True)
class _Request:
    model: Model
    design: scba.Design
    with_std: bool
    omega: Array
    keywords: dict[str, Any]

    @property
    def names(self) -> list[str]:
        name = "dos" if self.model.info.k is None else "spectral_function"
        return [name, f"{name}_std"][: 1 + self.with_std]

    def blocks(self) -> Iterator[tuple[Array, list[Array]]]:
        size = max(1, _BLOCK_VALUES // len(self.omega))
        for chunk in self.design.chunks():
            for params in np.split(chunk, range(size, len(chunk), size)):
                if self.with_std:
                    yield params, list(self.model.predict(params, True, **self.keywords))
                else:
                    yield params, [self.model.predict(params, **self.keywords)]


def write_predictions(
    path: str | PathLike[str],
    model: Model,
    points: scba.Design | ArrayLike,
    *,
    std: bool = True,
    extrapolate: bool = False,
    inputs: Iterable[str | PathLike[str] | None] = (),
    **view: Any,
) -> None:
    """Predict at `points` in bounded memory. A name that ends in ``.csv`` gives CSV, else a store.

    Parameters
    ----------
    std
        Also write the deviations, if the model has them.
    inputs
        Files that must not be replaced.
    extrapolate, **view
        As for `Model.predict`.
    """
    require_forward(model)
    path = check_output(path, inputs)
    if path.suffix.lower() not in ("", *_SUFFIXES):
        raise InputError(f"cannot write {path}; end its name with {', '.join(_SUFFIXES)}")
    if modelfile.is_model(path):
        raise InputError(f"{path} is a model file; choose another output name")
    if not isinstance(points, scba.Design):
        points = model_design(model, points)
    if not len(points):
        raise InputError("there are no points to predict at")
    omega = model.view(**view).omega
    keywords = view | {"extrapolate": extrapolate}
    request = _Request(model, points, std and model.has_std, omega, keywords)
    csv = path.suffix.lower() == ".csv"
    value_bytes = _CSV_BYTES_PER_LINE if csv else 4 * (len(request.names) + bool(model.info.k))
    require_disk(path, len(points) * len(omega) * value_bytes)
    for chunk in points.chunks():
        model.check(chunk, extrapolate)
    (_write_csv if csv else _write_store)(path, request)


def model_design(model: Model, points: Any) -> scba.Design:
    """Return the points as a design."""
    return scba.as_design(points)


def require_forward(model: Model) -> None:
    """Refuse an inverse model where spectra are wanted."""
    if not isinstance(model, Model):
        raise InputError(
            f"{model.name} predicts parameters, not spectra; use it with surrogate-evaluate, "
            "or from Python"
        )


def _write_store(path: Path, request: _Request) -> None:
    info = request.model.info

    def block(arrays: list[Array]) -> dict[str, Array]:
        if info.k is None:
            return dict(zip(request.names, arrays, strict=True))
        named = {name: array[:, None] for name, array in zip(request.names, arrays, strict=True)}
        return named | {"dos": np.full_like(arrays[0], np.nan)}

    scba.write_store(
        path,
        request.design,
        (block(arrays) for _, arrays in request.blocks()),
        info.settings,
        source=f"surrogate {request.model.name}",
        k=info.k,
        omega=request.omega,
        attrs={name: request.keywords.get(name, 0.0) for name in ("extra_eta", "resolution")},
    )


def _write_csv(path: Path, request: _Request) -> None:
    """Write one line for each point and energy."""
    lines = [f"{w:.10g}{',%.7g' * len(request.names)}\n" for w in request.omega.round(12) + 0.0]
    with atomic_output(path) as temporary, temporary.open("w") as file:
        file.write(",".join(["tp", "tpp", "J", "omega", *request.names]) + "\n")
        for params, arrays in request.blocks():
            for point, values in zip(params.tolist(), np.stack(arrays, axis=-1), strict=True):
                start = "{!r},{!r},{!r},".format(*point)
                file.write(
                    start.join(itertools.chain([""], lines)) % tuple(values.ravel().tolist())
                )
