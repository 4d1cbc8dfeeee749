"""Compile Numba kernels, with a disk cache that can neither break a run nor change a result.

Numba's own cache misses an edit to a callee in another file, raises on a full disk or a cut file,
and keeps an unlocked index, through which one processor can get another's code. Here each compiled
function is one file, named after all that its code depends on and sealed with a hash of that name
and its content. Whatever goes wrong with a file, the function is compiled again.
"""

import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import register_jitable

# All of LLVM's fast-math flags but those that assume there is no NaN or infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy"}
_SEAL_BYTES = 32

# A kernel looks up the class of its result with this Python function. A Ctrl-C that came while the
# kernel ran is raised in there, unchecked, and can crash the process. A cache's hit runs no Python.
serialize._numba_unpickle = cache(serialize._numba_unpickle)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, without the GIL, and keep the result between runs."""
    compiled = numba.njit(function, **_OPTIONS, nogil=True)
    if not function.__closure__:  # whose values are in no source file
        with suppress(OSError, RuntimeError):  # no source to read, or no home
            compiled._cache = _Cache(function)  # Numba has no public way to choose a cache
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile `function` only into the kernels that call it. It must not allocate an array.

    It has no wrapper for Python, counts no references, and is not compiled anew for each literal.
    """
    return register_jitable(**_OPTIONS, _nrt=False, forceinline=False)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `inner`, but each call is replaced by the body, so that constant arguments fold."""
    return register_jitable(**_OPTIONS, _nrt=False, forceinline=True)(function)


class _Cache(NullCache):
    """The compiled forms of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._folder = _folder(Path(inspect.getfile(function)).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            content = path.read_bytes()
            if content[:_SEAL_BYTES] == _seal(path, code := content[_SEAL_BYTES:]):
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        with suppress(Exception):
            path, code = self._path(signature, result.codegen), serialize.dumps(result._reduce())
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = path.with_name(uuid.uuid4().hex)
            try:
                temporary.write_bytes(_seal(path, code) + code)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        digest = _digest(place, signature, codegen.magic_tuple())
        return self._folder / f"{function.__name__}-{digest}"


@cache
def _folder(package: Path) -> Path:
    """The folder for the source of a whole package, with these compilers, on this processor."""
    sources = [path.read_bytes() for path in (Path(__file__), *sorted(package.glob("*.py")))]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    options = numba.config.OPT, numba.config.BOUNDSCHECK, numba.config.USING_SVML
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    name = _digest(sources, versions, options, get_host_cpu_features().flatten())
    return Path(root).expanduser() / "scba" / name


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()
