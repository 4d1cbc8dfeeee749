"""Read training data from stores, or from NPZ files in the authors' layout."""

import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import scba
from scba import InputError
from scba.support.resources import require_memory

from .data import ZONE, Array, Dataset, Where

Target = str | tuple[float, float]
Sources = str | PathLike[str] | Sequence[str | PathLike[str]]

_SAME_MOMENTUM = 1e-4
_AXIS_NAMES = ("w", "omega", "energy", "energies")
_MAX_AXIS_BYTES = 2**24


def load_data(path: Sources, target: Target = "dos") -> Dataset:
    """Read the finished rows of a store, or an NPZ file, or a list of either.

    An NPZ file holds ``params`` and ``dos``, and may hold ``names`` and the energies ``omega``
    or ``W``. Several files must agree in their settings, energies and parameters. `target` is
    ``"dos"``, a momentum (kx, ky) in units of π at which the stores hold A(k,ω), or ``"zone"`` for
    the momenta of ``scba-generate --zone``; a store without those gives all that it has.
    """
    paths, k = as_paths(path), _momentum(target)
    first, *others = (_from_file(path, k) for path in paths)
    for other_path, other in zip(paths[1:], others, strict=True):
        first.require_like(other, f"{paths[0]} and {other_path}")
        if bool(first.settings) != bool(other.settings):
            raise InputError(f"only one of {paths[0]} and {other_path} states its solver settings")
    return Dataset.joined([first, *others]) if others else first


def as_paths(sources: Sources) -> list[Path]:
    """Return the one or several files as a list."""
    listed: Any = sources if isinstance(sources, list | tuple) else [sources]
    if not (listed and all(isinstance(path, str | PathLike) for path in listed)):
        raise InputError("the data must be a Dataset, the name of a file, or a list of names")
    return [Path(path) for path in listed]


def _from_file(path: Path, k: Where) -> Dataset:
    if not path.is_file():
        raise InputError(f"there is no data file {path}")
    if scba.is_store(path) or not (path.suffix.lower() == ".npz" or zipfile.is_zipfile(path)):
        return _from_store(scba.open_store(path), k)
    if k is not None:
        raise InputError(f"{path} holds only the DOS; A(k,ω) needs a store made with --k or --zone")
    return _from_npz(path)


def is_zone(target: Target) -> bool:
    """Tell whether `target` asks for A(k,ω) at any momentum."""
    return _momentum(target) == ZONE


def _momentum(target: Target) -> Where:
    if isinstance(target, str) and target.lower() in ("dos", ZONE):
        return ZONE if target.lower() == ZONE else None
    try:
        [(kx, ky)] = scba.parse_momenta(target).tolist()
    except ValueError:
        raise InputError(
            "the target must be dos, zone, or a momentum in units of π such as 0.5,0.5; "
            f"got {target!r}"
        ) from None
    return kx, ky


def _from_store(store: scba.Store, k: Where) -> Dataset:
    if store.source != "solver":
        raise InputError(f"{store.path} holds predictions ({store.source}), not solved spectra")
    column = _column(store, k) if isinstance(k, tuple) else None
    rows = store.read(spectral_function=column is not None)
    data = Dataset.from_arrays(
        rows.params,
        rows.dos if column is None else rows.spectral_function[:, column],
        store.omega,
        names=rows.names,
        fixed=rows.fixed,
        settings=store.settings,
        k=None if column is None else tuple(store.k[column].tolist()),
        qp_energy=rows.qp_energy,
    )
    if k == ZONE:
        momenta, spectra = _over_zone(store)
        data = replace(data, k=ZONE, momenta=momenta, spectra=spectra)
    if store.box is None:
        return data
    box = store.box.ends
    if len(data) < store.size:  # an unfinished grid has not yet reached all of its box
        return replace(data, box=np.clip(data.box, box[:, :1], box[:, 1:]))
    return replace(data, box=box, extent=box)


def _over_zone(store: scba.Store) -> tuple[Array, Array]:
    """Return the momenta (N, K, 2) and the spectra (N, K, P) of the finished rows."""
    if "zone_k" in store.results:
        momenta, spectra = store.columns(["zone_k", "zone_spectral_function"]).values()
        return momenta, spectra
    if not len(store.k):
        raise InputError(f"{store.path} holds only the DOS; make it with scba-generate --zone")
    spectra = store.read().spectral_function
    return np.broadcast_to(store.k, (len(spectra), *store.k.shape)), spectra


def _column(store: scba.Store, k: tuple[float, float]) -> int:
    matches = np.flatnonzero((np.abs(store.k - k) < _SAME_MOMENTUM).all(axis=1))
    if not len(matches):
        held = "; ".join(f"{kx:g},{ky:g}" for kx, ky in store.k) or "none (see scba-generate --k)"
        raise InputError(
            f"{store.path} has no A(k,ω) at {k[0]:g},{k[1]:g}. Its momenta: {held}"
            + ". The target zone learns every momentum from it" * ("zone_k" in store.results)
        )
    return int(matches[0])


def _from_npz(path: Path) -> Dataset:
    arrays = _read_npz(path)
    if "params" not in arrays or "dos" not in arrays:
        raise InputError(
            f"{path} must hold params and dos; it has {', '.join(arrays) or 'nothing'}"
        )
    omega, spectra = _axis(path, arrays), arrays["dos"]
    if omega is not None and spectra.ndim == 2 and _is_monotonic(omega) and omega[0] > omega[-1]:
        omega, spectra = omega[::-1], spectra[:, ::-1]
    names = arrays["names"].astype(str).ravel().tolist() if "names" in arrays else None
    return Dataset.from_arrays(
        arrays["params"], spectra, omega, names=names, qp_energy=arrays.get("qp_energy")
    )


def _read_npz(path: Path) -> dict[str, Array]:
    """Read the arrays that are used, and the others that are small enough to be an axis."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an NPZ file, or is cut short")
    arrays = {}
    try:
        with np.load(path, allow_pickle=False) as file:
            for member in file.zip.infolist():
                name = member.filename.removesuffix(".npy")
                if name.lower() in ("params", "dos", "names", "qp_energy", *_AXIS_NAMES):
                    require_memory(member.file_size, f"{name} of {path}", "use fewer spectra")
                    arrays[name if name.lower() in _AXIS_NAMES else name.lower()] = file[name]
                elif member.file_size <= _MAX_AXIS_BYTES:
                    with suppress(ValueError):  # pickled, and not needed
                        arrays[name] = file[name]
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read as plain arrays of numbers or text: {error}"
        ) from error
    return {name: np.asarray(array) for name, array in arrays.items()}


def _axis(path: Path, arrays: dict[str, Array]) -> Array | None:
    """Return the energies, or None if nothing in the file could be them."""
    if named := [name for name in arrays if name.lower() in _AXIS_NAMES]:
        first, *others = (arrays[name].ravel() for name in named)
        if not all(np.array_equal(first, other) for other in others):
            raise InputError(f"{path} has different energies in {' and '.join(named)}; keep one")
        return first
    for name in arrays.keys() - {"params", "dos", "qp_energy"}:
        values = arrays[name].ravel()
        if values.shape == arrays["dos"].shape[1:] and _is_monotonic(values):
            raise InputError(
                f"{path} has no array omega or W, and {name} looks like its energies; save the "
                "energies as omega"
            )
    return None


def _is_monotonic(values: Array) -> bool:
    if values.dtype.kind not in "fiu" or len(values) < 2:
        return False
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
