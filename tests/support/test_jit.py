"""Whatever happens to the compile cache, a kernel runs and gives the right result."""

import resource
import subprocess
import sys

import numba
import pytest
from numba.core.codegen import JITCPUCodegen

from scba.support import jit

SOURCE = """
from scba.support.jit import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def triple(x):
    return 3 * x
"""


class Package:
    """Two kernels, imported anew for each call, as by a new process."""

    def __init__(self, folder):
        self.source, self.cache = folder / "kernels.py", folder / "cache"
        self.source.write_text(SOURCE)

    def call(self, name, x=1.5):
        """Return the result, and whether the code came from the cache."""
        jit._folder.cache_clear()
        module = {"__name__": jit.__name__}  # Numba looks a cached function's module up
        exec(compile(SOURCE, self.source, "exec"), module)
        function = module[name]
        return function(x), bool(function.stats.cache_hits)

    def files(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())


@pytest.fixture
def package(tmp_path, monkeypatch):
    package = Package(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(package.cache))
    yield package
    jit._folder.cache_clear()


def test_each_signature_is_compiled_once(package):
    found = [package.call("double", x) for x in (1.5, 2j, 1.5, 2j)]
    assert found == [(3, False), (4j, False), (3, True), (4j, True)]


@pytest.mark.parametrize("damage", ["empty", "cut", "one bit", "another's code"])
def test_a_damaged_file_is_replaced(package, damage):
    package.call("double"), package.call("triple")
    file, other = package.files()
    content = file.read_bytes()
    flipped = content[:2000] + bytes([content[2000] ^ 1]) + content[2001:]
    damaged = {"empty": b"", "cut": content[:-100], "one bit": flipped}
    file.write_bytes(damaged.get(damage, other.read_bytes()))
    assert [package.call("double") for _ in range(2)] == [(3, False), (3, True)]


def test_a_full_quota_leaves_nothing(package):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        found = package.call("double")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert found == (3, False) and not package.files()


def test_a_cache_that_cannot_be_made_is_done_without(package):
    package.cache.write_text("a file")
    assert package.call("double") == (3, False)


@pytest.mark.parametrize("change", ["processor", "compiler", "source of a callee"])
def test_code_is_never_shared_across(package, monkeypatch, change):
    package.call("double")
    if change == "processor":
        monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("x86", "older", ""))
    elif change == "compiler":
        monkeypatch.setattr(numba, "__version__", "99")
    else:
        package.source.with_name("callee.py").write_text("SCALE = 2")
    assert package.call("double") == (3, False) and len(package.files()) == 2


INTERRUPTED = """
import collections, signal
import numpy as np
from scba.support.jit import kernel

Result = collections.namedtuple("Result", "total count")

@kernel
def slow(count):
    total = np.ones(1)
    for _ in range(count):
        total[0] = np.cos(total[0])
    return Result(total, count)

slow(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    while True:
        slow(10**6)
except KeyboardInterrupt:
    print("stopped")
"""


def test_ctrl_c_in_a_kernel_that_returns_arrays_does_not_crash():
    result = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "stopped\n"), result.stderr
