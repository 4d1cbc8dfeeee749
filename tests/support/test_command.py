"""What every command does about its process: encodings, threads, and memory that runs out."""

import ctypes
import os
import sys
import time

import click
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from scba_cli.common import Command


def run(function, **runner):
    return CliRunner(**runner).invoke(click.command(cls=Command)(function))


@pytest.mark.parametrize("charset", ["cp1252", "ascii", "utf-8"])
def test_output_never_fails_on_a_character(charset):
    result = run(lambda: print("t′ χ caf\udce9"), charset=charset)
    assert result.stdout_bytes.decode() == "t′ χ caf\\udce9\n"


@pytest.mark.parametrize("library", [np, torch])
def test_memory_that_runs_out_is_reported_in_a_line(library):
    result = run(lambda: library.empty(2**55))
    assert result.exit_code == 1 and result.stderr.startswith("Error: the memory ran out")


@pytest.mark.parametrize(("given", "expected"), [({}, "1"), ({"OMP_NUM_THREADS": "5"}, "5")])
def test_threads_follow_a_quota_unless_the_user_has_chosen(monkeypatch, given, expected):
    monkeypatch.setattr(os, "environ", given)
    for module in ("scba.support.cgroups", "scba_cli.common"):
        monkeypatch.setattr(f"{module}.core_quota", lambda: 1)
    assert run(lambda: print(os.environ["OMP_NUM_THREADS"])).stdout.strip() == expected


def test_an_interrupt_in_a_callback_is_not_lost(monkeypatch):
    @ctypes.CFUNCTYPE(None)
    def callback():
        raise KeyboardInterrupt

    def compiling():
        callback()
        for _ in range(3000):
            time.sleep(0.01)

    monkeypatch.setattr(sys, "unraisablehook", sys.__unraisablehook__)
    assert "Aborted" in run(compiling).stderr
