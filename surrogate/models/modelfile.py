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
from scba.support.outputs import Kind, atomic_output
from surrogate.data import ZONE, Array

from .info import Info

FORMAT_VERSION = 2
_HEADER_KEY = "scba-surrogate"
_INFO_ARRAYS = ("omega", "box", "extent", "train_keys", "validation_keys", "calibration")


@dataclass(frozen=True)
class Contents:
    """All that a model file holds."""

    model: str
    options: dict[str, Any]
    info: Info
    arrays: dict[str, Array]
    version: int = FORMAT_VERSION


def write(path: str | PathLike[str], contents: Contents, overwrite: bool = False) -> None:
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
    }
    header = json.loads(json.dumps(header, default=lambda scalar: scalar.item()))
    text = json.dumps(header | {"crc32": _checksum(header, arrays)})
    with atomic_output(path, kind=MODEL, overwrite=overwrite) as temporary:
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
    except (TypeError, AttributeError) as error:
        raise damaged(path, f"an array has a type that no model uses ({error})") from error
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is not a model file, or is cut short ({error}). Models are the safetensors "
            "files that surrogate-fit writes; pickles are never loaded"
        ) from error
    try:
        header = json.loads(text)
        if (version := header["format_version"]) <= FORMAT_VERSION:
            return _unpack(header, arrays)
    except InputError as error:
        raise damaged(path, str(error)) from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        raise damaged(path, f"its header is not valid ({e})") from e
    raise InputError(
        f"{path} has format version {version}, and this program reads up to {FORMAT_VERSION}; "
        "upgrade scba-surrogate"
    )


def damaged(path: object, cause: str) -> InputError:
    """Return the refusal of a file that is not as it was written."""
    return InputError(f"{path} is damaged: {cause}. Restore it from a copy, or fit it again")


def is_model(path: str | PathLike[str]) -> bool:
    """Tell whether `path` is a model file, of any version."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return _HEADER_KEY in (file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return False


MODEL = Kind("a model file", is_model)


def require_finite(arrays: dict[str, Array]) -> None:
    """Refuse a model that holds a NaN or an infinity."""
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"the fit failed: {name} holds NaN or infinity, so nothing is saved")


def _unpack(header: dict[str, Any], arrays: dict[str, Array]) -> Contents:
    if (version := header["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"there is no format version {version}")
    if header.pop("crc32") != _checksum(header, arrays):
        raise InputError("its contents do not match their checksum")
    fields = {"split_seed": header["info"]["seed"]} | header["info"]
    fields |= {name: arrays.pop(f"info/{name}") for name in _INFO_ARRAYS}
    for name, kind in (
        ("settings", lambda given: Settings(**given)),
        ("k", lambda given: given if given == ZONE else tuple(given)),
        ("names", tuple),
    ):
        if fields.get(name) is not None:
            fields[name] = kind(fields[name])
    info = Info(**fields)
    if faults := info.faults():
        raise InputError(f"what it records of its {faults[0]} is not valid")
    weights = {name.removeprefix("model/"): array for name, array in arrays.items()}
    return Contents(str(header["model"]), {**header["options"]}, info, weights, version)


def _checksum(header: dict[str, Any], arrays: dict[str, Array]) -> int:
    """Cover the header, and each array's name, type, shape and bytes; format 1, only the bytes."""
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    described = json.dumps([header, layout], sort_keys=True).encode()
    crc = zlib.crc32(described) if header["format_version"] > 1 else 0
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, crc)
    return crc
