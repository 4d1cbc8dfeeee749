"""Read training data from a store, or from an NPZ file in the authors' layout."""

import zipfile
import zlib
from dataclasses import astuple, replace
from os import PathLike
from pathlib import Path

import numpy as np

import scba
from scba import InputError

from .data import Array, Dataset

Target = str | tuple[float, float]

_SAME_MOMENTUM = 1e-4


def load_data(path: str | PathLike[str], target: Target = "dos") -> Dataset:
    """Read the finished rows of a store, or an NPZ file with ``params``, ``dos`` and maybe ``W``.

    `target` is ``"dos"``, or a momentum (kx, ky) in units of π at which the store holds A(k,ω).
    """
    path, k = Path(path), _momentum(target)
    if not path.is_file():
        raise InputError(f"there is no data file {path}")
    if scba.is_store(path) or not (path.suffix.lower() == ".npz" or zipfile.is_zipfile(path)):
        return _from_store(scba.open_store(path), k)
    if k is not None:
        raise InputError(f"{path} holds only the DOS; A(k,ω) needs a store made with --k")
    return _from_npz(path)


def _momentum(target: Target) -> tuple[float, float] | None:
    if isinstance(target, str) and target.lower() == "dos":
        return None
    try:
        [(kx, ky)] = scba.parse_momenta(target).tolist()
    except ValueError:
        raise InputError(
            f"the target must be dos, or a momentum in units of π such as 0.5,0.5; got {target!r}"
        ) from None
    return kx, ky


def _from_store(store: scba.Store, k: tuple[float, float] | None) -> Dataset:
    if store.source != "solver":
        raise InputError(f"{store.path} holds predictions ({store.source}), not solved spectra")
    column = None if k is None else _column(store, k)
    rows = store.read(spectral_function=k is not None)
    data = Dataset.from_arrays(
        rows.params,
        rows.dos if column is None else rows.spectral_function[:, column],
        store.omega,
        settings=store.settings,
        k=None if column is None else tuple(store.k[column].tolist()),
        qp_energy=rows.qp_energy,
    )
    if store.box is None:
        return data
    box = np.array(astuple(store.box), float)
    if len(data) < store.size:  # an unfinished grid has not yet reached all of its box
        return replace(data, box=np.clip(data.box, box[:, :1], box[:, 1:]))
    return replace(data, box=box, extent=box)


def _column(store: scba.Store, k: tuple[float, float]) -> int:
    matches = np.flatnonzero((np.abs(store.k - k) < _SAME_MOMENTUM).all(axis=1))
    if not len(matches):
        held = "; ".join(f"{kx:g},{ky:g}" for kx, ky in store.k) or "none (see scba-generate --k)"
        raise InputError(f"{store.path} has no A(k,ω) at {k[0]:g},{k[1]:g}. Its momenta: {held}")
    return int(matches[0])


def _from_npz(path: Path) -> Dataset:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an NPZ file, or is cut short")
    try:
        with np.load(path, allow_pickle=False) as file:
            names = file.files
            wanted = [name for name in ("params", "dos", "W", "qp_energy") if name in names]
            arrays: dict[str, Array] = {name: file[name] for name in wanted}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as plain arrays: {error}") from error
    if "params" not in arrays or "dos" not in arrays:
        raise InputError(f"{path} must hold params and dos; it has {', '.join(names) or 'nothing'}")
    omega = np.ravel(arrays["W"]) if "W" in arrays else None
    return Dataset.from_arrays(
        arrays["params"], arrays["dos"], omega, qp_energy=arrays.get("qp_energy")
    )
