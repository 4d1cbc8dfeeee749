"""Memory and cores follow the job: real ulimits and affinity, and the files of control groups."""

import os
import resource

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import scba
from scba.support import cgroups
from scba.support.resources import core_count, require_memory, threads_within_quota

MB = 10**6
V1_NO_LIMIT = 9223372036854771712
# A Slurm job limited to 500 MB, of which its steps use 300 MB, 120 MB of it for cached files.
VERSION_2 = {
    "cgroup": "0::/slurm/job/task",
    "mountinfo": "9 1 0:2 / {0}/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
    "fs/slurm/memory.max": 8000 * MB,
    "fs/slurm/memory.current": 1000 * MB,
    "fs/slurm/job/memory.max": 500 * MB,
    "fs/slurm/job/memory.current": 300 * MB,
    "fs/slurm/job/memory.stat": f"shmem {MB}\ninactive_file {100 * MB}\nactive_file {20 * MB}",
    "fs/slurm/job/cpu.max": "150000 100000",
    "fs/slurm/job/task/memory.max": "max",
    "fs/slurm/job/task/cpu.max": "max 100000",
}
# The same in a container, whose mounts show only its own part of the tree.
VERSION_1 = {
    "cgroup": "4:memory:/docker/a/inner\n2:cpu,cpuacct:/docker/a\n1:cpuset:/\n0::/",
    "mountinfo": "9 1 0:2 /docker/a {0}/memory ro - cgroup cgroup rw,memory\n"
    "8 1 0:2 /docker/b {0}/other ro - cgroup cgroup rw,memory\n"
    "7 1 0:3 /docker/a {0}/cpu ro - cgroup cgroup rw,cpu,cpuacct",
    "memory/memory.limit_in_bytes": 500 * MB,
    "memory/memory.usage_in_bytes": 300 * MB,
    "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {120 * MB}",
    "memory/inner/memory.limit_in_bytes": V1_NO_LIMIT,
    "other/memory.limit_in_bytes": MB,
    "cpu/cpu.cfs_quota_us": 50000,
    "cpu/cpu.cfs_period_us": 100000,
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def mount(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n".format(tmp_path))

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    cgroups._memory_limits.cache_clear()
    yield mount
    cgroups._memory_limits.cache_clear()


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_tightest_group_counts(mount, files):
    mount(files)
    assert core_count() == 1
    require_memory(320 * MB, "", "")
    with pytest.raises(scba.InputError, match="needs 322 MB.* 320 MB is free under the limit"):
        require_memory(161 * MB, "this", "", processes=2)
    with pytest.raises(scba.InputError, match="limit of this job"):
        scba.estimate([0, 0, 0.1], scba.Settings(512, 512, eta=0.002))


def test_a_quota_shrinks_the_pools_of_threads_for_a_while(mount):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    mount(VERSION_2)
    scba.estimate([0, 0, 0.4], scba.Settings())  # loads NumPy
    with threadpool_limits(2):
        with threads_within_quota():
            assert threads() == {1}
        assert threads() == {2}


def test_without_groups_only_the_affinity_counts(mount):
    allowed = os.sched_getaffinity(0)
    assert core_count() == len(allowed) and cgroups.free_memory() == float("inf")
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert core_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("kind", "counted", "flag"),
    [(resource.RLIMIT_AS, "vms", "v"), (resource.RLIMIT_DATA, "data", "d")],
)
def test_a_ulimit_holds_for_each_process(kind, counted, flag):
    before = resource.getrlimit(kind)
    resource.setrlimit(
        kind, (getattr(psutil.Process().memory_info(), counted) + 200 * MB, before[1])
    )
    try:
        require_memory(150 * MB, "", "", processes=2)
        with pytest.raises(scba.InputError, match=f"under ulimit -{flag}"):
            require_memory(250 * MB, "", "")
    finally:
        resource.setrlimit(kind, before)
