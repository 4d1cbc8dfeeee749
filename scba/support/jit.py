"""Compile Numba kernels, with a disk cache that cannot go stale and is never required.

Numba's own cache notices an edit to a kernel's file, but not one to a callee in another file, and
it fails at import where nothing is writable. Here the cache folder is named after the source of
the kernel's whole package.
"""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# All of LLVM's fast-math flags but those that assume there is no NaN or infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, without the GIL, and keep the result between runs."""
    compiled = numba.njit(function, fastmath=_FAST_MATH, error_model="numpy", nogil=True)
    if folder := _cache_folder(Path(inspect.getfile(function)).parent):
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = before
    return compiled


@cache
def _cache_folder(package: Path) -> str | None:
    sources = [Path(__file__), *sorted(package.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(root).expanduser() / "scba" / digest
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return str(folder) if os.access(folder, os.W_OK) else None
