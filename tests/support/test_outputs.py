"""Outputs appear whole, and never replace an input or a sweep."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import scba
from scba.support.figures import check_figure
from scba.support.outputs import atomic_output, check_output

STORE = Path(__file__).parents[1] / "fixtures" / "store_v1.h5"


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(scba.InputError, match="out.txt: Full"), atomic_output(path) as new:
        new.write_text("half")
        raise OSError(errno.ENOSPC, "Full")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_write_goes_through_a_link_and_keeps_the_permissions(tmp_path):
    path, link = tmp_path / "out.txt", tmp_path / "link.txt"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_output(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with atomic_output(path) as target:
        assert target == path
    assert path.is_fifo()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("in.csv", "already used"),
        ("alias.csv", "already used"),
        ("other.png", "already used"),
        ("store.h5", "store of solved spectra"),
        (".", "is a folder"),
        ("missing/out.csv", "does not exist"),
    ],
)
def test_harmful_or_impossible_outputs_are_refused(tmp_path, name, cause):
    (tmp_path / "in.csv").touch()
    (tmp_path / "alias.csv").hardlink_to(tmp_path / "in.csv")
    shutil.copy(STORE, tmp_path / "store.h5")
    with pytest.raises(scba.InputError, match=cause):
        check_output(tmp_path / name, [tmp_path / "in.csv", None, tmp_path / "other.png"])


def test_a_figure_needs_an_image_suffix(tmp_path):
    with pytest.raises(scba.InputError, match=r"\.png"):
        check_figure(tmp_path / "plot")
