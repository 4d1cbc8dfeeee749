"""The model file: named arrays and one JSON header in a safetensors container, with no pickle."""

import json
import zlib
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from scba import InputError, Settings
from scba.support.outputs import atomic_output
from surrogate.data import Array, Dataset

FORMAT_VERSION = 1
_HEADER_KEY = "scba-surrogate"
_INFO_ARRAYS = ("omega", "box", "extent", "train_keys", "validation_keys", "calibration")


@dataclass(frozen=True, eq=False)
class Info:
    """What a fitted model knows of its data and its training.

    Attributes
    ----------
    omega, box, extent, settings, k
        As in the `Dataset` that it was fitted on.
    train_keys, validation_keys
        `Dataset.keys` of the rows that it has seen.
    calibration
        The table that scales its deviations; empty if it has none.
    data_digest
        `Dataset.digest` of the set that was split, if the split was made by `surrogate.fit`.
    """

    omega: Array
    box: Array
    extent: Array
    settings: Settings | None
    k: tuple[float, float] | None
    train_keys: Array
    validation_keys: Array
    calibration: Array
    seed: int
    training_seconds: float = 0.0
    data_digest: str | None = None

    @classmethod
    def describing(cls, train: Dataset, validation: Dataset, seed: int) -> "Info":
        """Return what is known before training."""
        source = train.omega, train.box, train.extent, train.settings, train.k
        seen = np.sort(train.keys), np.sort(validation.keys)
        return cls(*source, *seen, calibration=np.empty((2, 0)), seed=seed)


@dataclass(frozen=True)
class Contents:
    """All that a model file holds."""

    model: str
    options: dict[str, Any]
    info: Info
    arrays: dict[str, Array]


def write(path: str | PathLike[str], contents: Contents) -> None:
    """Write the file whole or not at all."""
    info = asdict(contents.info)
    arrays = {f"info/{name}": info.pop(name) for name in _INFO_ARRAYS}
    arrays |= {f"model/{name}": array for name, array in contents.arrays.items()}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    require_finite(arrays)
    header = {
        "format_version": FORMAT_VERSION,
        "model": contents.model,
        "options": contents.options,
        "info": info,
        "crc32": _checksum(arrays),
    }
    text = json.dumps(header, default=lambda scalar: scalar.item())
    with atomic_output(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {_HEADER_KEY: text}))


def read(path: str | PathLike[str]) -> Contents:
    """Read a model file; anything else gets an `InputError` that says what is wrong."""
    if not Path(path).is_file():
        raise InputError(f"there is no model file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            if text is None:
                raise InputError(
                    f"{path} is a safetensors file, but surrogate-fit did not write it"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _unpack(path, json.loads(text), arrays)
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is not a model file, or is cut short ({error}). Models are the safetensors "
            "files that surrogate-fit writes; pickles are never loaded"
        ) from error
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: its header is not valid ({error})") from error


def is_model(path: str | PathLike[str]) -> bool:
    """Tell whether `path` is a model file, of any version."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return _HEADER_KEY in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False


def require_finite(arrays: dict[str, Array]) -> None:
    """Refuse a model that holds a NaN or an infinity."""
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"the fit failed: {name} holds NaN or infinity, so nothing is saved")


def _unpack(path: object, header: dict[str, Any], arrays: dict[str, Array]) -> Contents:
    if header["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {header['format_version']}, and this program reads "
            f"version {FORMAT_VERSION}; upgrade scba-surrogate"
        )
    if header["crc32"] != _checksum(arrays):
        raise InputError(f"{path} is damaged: its arrays do not match their checksum")
    info = header["info"] | {name: arrays.pop(f"info/{name}") for name in _INFO_ARRAYS}
    info["settings"] = info["settings"] and Settings(**info["settings"])
    info["k"] = info["k"] and tuple(info["k"])
    weights = {name.removeprefix("model/"): array for name, array in arrays.items()}
    return Contents(header["model"], header["options"], Info(**info), weights)


def _checksum(arrays: dict[str, Array]) -> int:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return crc
