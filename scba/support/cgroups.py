"""The limits of a container or a batch job, which Linux keeps in control groups.

A limit holds for a group and all below it, so each ancestor counts. Versions 1 and 2 name their
files differently, and a machine may mount both. Other systems have no groups, and so no limits.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")
_UNLIMITED = 2**62  # version 1 writes a number above this, and version 2 "max"
# The limit, the use, and the prefix in memory.stat of counts that include the groups below.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def free_memory() -> float:
    """Return the bytes left under the tightest limit. Cached files give way, so count as free."""
    free = math.inf
    for limit, usage, prefix in _memory_limits():
        words = _words(usage.with_name("memory.stat"))
        counts = dict(zip(words[::2], words[1::2], strict=False))
        cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
        free = min(free, limit - sum(map(int, _words(usage))) + cached)
    return max(free, 0)


def core_quota() -> int | None:
    """Return the whole cores that the tightest quota of CPU time pays for, if there is one."""
    quotas = []
    for group in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = [word for name in names for word in _words(group / name)]
        if len(words) == 2 and words[0].isdigit():
            quotas.append(max(1, int(words[0]) // int(words[1])))
    return min(quotas, default=None)


@cache
def _memory_limits() -> list[tuple[int, Path, str]]:
    return [
        (int(word), group / usage, prefix)
        for group in _groups("memory")
        for limit, usage, prefix in _MEMORY_FILES
        for word in _words(group / limit)
        if word.isdigit() and int(word) < _UNLIMITED
    ]


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's groups, and of their ancestors as far as they show."""
    names = {}
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            names["cgroup" if controllers else "cgroup2"] = name
    for line in _lines(_PROCESS / "mountinfo"):
        fields = line.split(" ")
        (root, mount), (kind, _, options) = fields[3:5], fields[-3:]
        if kind in names and (kind == "cgroup2" or controller in options.split(",")):
            with suppress(ValueError):  # this mount shows another part of the tree
                group = Path(names[kind]).relative_to(root)
                yield from (mount / folder for folder in (group, *group.parents))


def _lines(path: Path) -> list[str]:
    try:
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    except OSError:
        return []


def _words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()
