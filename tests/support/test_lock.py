"""One writer at a time, on this machine and across machines that share only the files."""

import itertools
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest

from scba import InputError
from scba.support import lock
from scba.support.lock import sole_writer

KILLED = """
import os, sys
from pathlib import Path
from scba.support.lock import sole_writer
with sole_writer(Path(sys.argv[1])):
    os._exit(0)
"""


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PULSE_SECONDS", 0.02)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 600)
    return tmp_path / "out"


@pytest.fixture
def elsewhere(monkeypatch):
    """Each look at the machine's name gives another, so no holder is ever on this one."""
    names = itertools.count()
    monkeypatch.setattr(socket, "gethostname", lambda: f"node{next(names)}")


def leave_lock(output):
    subprocess.run([sys.executable, "-c", KILLED, output], check=True)
    return output.with_name(".out.lock")


def test_a_live_holder_on_another_node_is_heeded(output, elsewhere):
    with sole_writer(output), pytest.raises(InputError, match="another sweep is writing"):
        sole_writer(output).__enter__()
    assert not list(output.parent.iterdir())


def test_a_live_holder_here_is_heeded_though_it_is_suspended(output, monkeypatch):
    monkeypatch.setattr(lock, "_pulse", lambda *arguments: None)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0)
    with sole_writer(output), pytest.raises(InputError, match="another sweep is writing"):
        sole_writer(output).__enter__()


def test_a_holder_killed_here_is_passed_without_waiting(output, capsys):
    leave_lock(output)
    with sole_writer(output):
        assert capsys.readouterr().err == ""
    assert not list(output.parent.iterdir())


@pytest.mark.parametrize("content", [None, b"", b"\xff\n\n\n"])
def test_a_lock_from_another_node_is_passed_when_its_pulse_stands_still(
    output, elsewhere, monkeypatch, capsys, content
):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.05)
    file = leave_lock(output)
    if content is not None:
        file.write_bytes(content)
    with sole_writer(output):
        assert "abandoned" in capsys.readouterr().err
    assert not list(output.parent.iterdir())


def test_of_many_that_find_a_dead_holder_at_most_one_writes(output):
    file, count = leave_lock(output), 8
    stale, together = file.read_bytes(), Barrier(count)

    def contend(_):
        together.wait()
        with suppress(InputError), sole_writer(output):
            together.wait()
            return 1
        together.wait()
        return 0

    with ThreadPoolExecutor(count) as threads:
        for _ in range(20):
            file.write_bytes(stale)
            assert sum(threads.map(contend, range(count))) == 1


def test_a_holder_that_was_taken_for_dead_stops_and_leaves_the_new_lock(output):
    file = output.with_name(".out.lock")
    with pytest.raises(InputError, match="another sweep took over"), sole_writer(output):
        file.write_text("another\n1\n2.0\n")
        for _ in range(6000):
            time.sleep(0.01)
    assert file.read_text() == "another\n1\n2.0\n"
