"""Tell damaged rows from sound ones: by their checksums, or in format 1 by their content."""

import json
import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba.settings import Settings

Arrays = Mapping[str, NDArray]

#: A row has a checksum for each part, so that the DOS is checked without reading any momentum.
PARTS = ("main", "momenta")
_NAMED_RUNS = 8
# Part of the format: a setting that is added later cannot join these.
_NUMBERS = ("k_mesh", "q_mesh", "eta", "final_eta", "omega_min", "omega_max", "n_omega", "refine")
_TEXTS = ("particle", "fixed")


def checksums(arrays: Arrays, omega: NDArray, k: NDArray) -> NDArray[np.uint32]:
    """Return the CRC-32 of each row's `PARTS`, as docs/store.md defines them."""
    count = len(arrays["params"])
    result = np.zeros((count, len(PARTS)), np.uint32)
    for part, axis in enumerate((omega, k)):
        chosen = [arrays[name] for name in sorted(arrays) if (arrays[name].ndim == 3) == part]
        if chosen and count:
            start = zlib.crc32(axis.astype("<f8").tobytes())
            rows = np.hstack([_bytes(values).reshape(count, -1) for values in chosen])
            result[:, part] = [zlib.crc32(row, start) for row in rows]
    return result


def description_checksum(attrs: Mapping[str, Any], names: Sequence[str]) -> int:
    """Return the CRC-32 of what says which Hamiltonians and spectra the rows are."""
    numbers = [float(attrs[name]) for name in _NUMBERS if name in attrs]
    texts = [attrs[name] for name in _TEXTS if name in attrs]
    return zlib.crc32(json.dumps([*numbers, *texts, *names]).encode())


def impossible(arrays: Arrays, settings: Settings | None) -> NDArray[np.bool_]:
    """Find the rows that cannot be as they were written. `settings` are those of a solver's store.

    Lorentzian tails keep a solved spectrum from being exactly zero, and it stays below 1/(πη).
    """
    bad = ~np.isfinite(arrays["params"]).all(axis=1) | ~(arrays["params"][:, 2] > 0)
    for name in arrays.keys() & {"dos", "spectral_function"}:
        size = np.abs(arrays[name].reshape(len(bad), math.prod(arrays[name].shape[1:])))
        if settings:
            ceiling = 2 / (math.pi * min(settings.eta, settings.final_eta))
            bad |= ~((size.min(axis=1) > 0) & (size.max(axis=1) < ceiling))
        else:
            bad |= ~size.any(axis=1)
    if settings:
        bad |= (arrays["qp_energy"] == 0) | (arrays["qp_weight"] == 0) | (arrays["qp_damping"] == 0)
    return bad


def name_rows(rows: NDArray[np.intp]) -> str:
    """Return words such as ``rows 3, 7 to 9``."""
    rows = np.unique(rows)
    ends = [*np.flatnonzero(np.diff(rows) > 1)[:_NAMED_RUNS] + 1, len(rows)][:_NAMED_RUNS]
    runs = [(rows[a], rows[b - 1]) for a, b in zip([0, *ends], ends, strict=False)]
    text = ", ".join(f"{a}" if a == b else f"{a} to {b}" for a, b in runs)
    more = len(rows) - ends[-1]
    return f"row{'s' * (len(rows) > 1)} {text}" + f" and {more:,} more" * bool(more)


def cure(path: Path, solved: bool, damaged: int, finished: int) -> str:
    """Say how so many `damaged` rows are mended."""
    if damaged == finished > 1:
        return (
            "that is every row, so the file was probably edited, as by cropping its energies or "
            "changing a type. Use the original, or save changed spectra with scba.write_store"
        )
    if solved:
        return f"repeat the scba-generate command that made {path} to solve them again"
    return f"make {path} again"


def _bytes(values: NDArray) -> NDArray[np.uint8]:
    return np.ascontiguousarray(values, "<f8" if values.itemsize == 8 else "<f4").view(np.uint8)
