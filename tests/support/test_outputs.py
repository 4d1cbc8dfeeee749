"""Outputs appear whole, and replace only earlier outputs of their own kind."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from matplotlib.figure import Figure

import scba
from scba.support.figures import check_figure, save_figure
from scba.support.lock import hold_output
from scba.support.outputs import (
    atomic_output,
    check_output,
    csv_kind,
    hdf5_kind,
    hdf5_output,
    json_kind,
    text_kind,
)

STORE = Path(__file__).parents[1] / "fixtures" / "store_v1.h5"
TEXT = text_kind("a note", "old|new")
HDF5 = hdf5_kind("a solution", "unit", axis="hole")


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with (
        pytest.raises(scba.InputError, match="out.txt: Full"),
        atomic_output(path, kind=TEXT) as new,
    ):
        new.write_text("half")
        raise OSError(errno.ENOSPC, "Full")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_write_goes_through_a_link_and_keeps_the_permissions(tmp_path):
    path, link = tmp_path / "out.txt", tmp_path / "link.txt"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_output(link, kind=TEXT) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with atomic_output(path, kind=TEXT) as target:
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
        ("in.csv/out.csv", "does not exist"),
        ("loop", "symbolic links"),
        ("loop/out.csv", "symbolic links"),
        pytest.param("x" * 300, "too long", id="long"),
    ],
)
def test_harmful_or_impossible_outputs_are_refused(tmp_path, name, cause):
    (tmp_path / "in.csv").touch()
    (tmp_path / "alias.csv").hardlink_to(tmp_path / "in.csv")
    (tmp_path / "loop").symlink_to("loop")
    shutil.copy(STORE, tmp_path / "store.h5")
    inputs = [tmp_path / "in.csv", None, tmp_path / "other.png"]
    with pytest.raises(scba.InputError, match=cause):
        check_output(tmp_path / name, inputs, kind=TEXT, overwrite=True)


def test_a_figure_needs_an_image_suffix(tmp_path):
    with pytest.raises(scba.InputError, match=r"\.png"):
        check_figure(tmp_path / "plot")


@pytest.mark.parametrize(
    ("kind", "ours", "others"),
    [
        (csv_kind("a table", r"energy,A\d+"), b"energy,A1\r\n1,2\n", [b"energy,A1,sigma\n"]),
        (json_kind("a fit", "J", format=1), b'{"J": 0, "format": 1}', [b'{"J": 0}', b'["J"]']),
        (TEXT, b"old text", [b"my old text"]),
    ],
)
def test_an_output_replaces_only_its_own_kind(tmp_path, kind, ours, others):
    path = tmp_path / "out"
    for content in (b"", ours):
        path.write_bytes(content)
        check_output(path, kind=kind)
    for content in (*others, b"\xff\0\xfe", b"[" * 100_000):
        path.write_bytes(content)
        with pytest.raises(scba.InputError, match=f"is not {kind.name}.*--overwrite"):
            check_output(path, kind=kind)
        check_output(path, kind=kind, overwrite=True)


def test_an_hdf5_file_is_known_by_its_attributes(tmp_path):
    path = tmp_path / "out.h5"
    for attrs in ({"unit": "t", "axis": "hole"}, {"unit": "t", "axis": [1, 2]}):
        with hdf5_output(path, kind=HDF5) as raw, h5py.File(raw, "w") as file:
            file.attrs.update(attrs)
    with pytest.raises(scba.InputError, match="is not a solution"):
        check_output(path, kind=HDF5)


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "eps", "jpg", "tif", "webp"])
def test_a_picture_replaces_only_a_picture(tmp_path, suffix):
    path, figure = tmp_path / f"plot.{suffix}", Figure((0.2, 0.2))
    for content in (b"1,2\n", b"%PDF-1.4 << /Type /Pages /Count 212 >>"):
        path.write_bytes(content)
        with pytest.raises(scba.InputError, match="is not a picture"):
            save_figure(figure, path)
    save_figure(figure, path, overwrite=True)
    save_figure(figure, path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1],
        lambda data: data[:4000],
        lambda data: bytes(512) + data[512:],
        lambda data: bytes(4096) + data[4096:],
        lambda data: data.replace(b"scba-store", b"scba-st0re"),
    ],
)
def test_a_damaged_store_is_never_replaced(tmp_path, damage):
    (path := tmp_path / "store.h5").write_bytes(damage(STORE.read_bytes()))
    with pytest.raises(scba.InputError, match="never replaced"):
        check_output(path, kind=HDF5, overwrite=True)


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "out.txt"
    with pytest.raises(scba.InputError, match="not a note"), atomic_output(path, kind=TEXT) as new:
        new.write_text("new")
        path.write_text("mine")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "mine")


def test_one_run_holds_an_output(tmp_path):
    path = tmp_path / "out.txt"
    with hold_output(path, kind=TEXT):
        with pytest.raises(scba.InputError, match="another fit is writing"):
            hold_output(path, kind=TEXT, run="fit").__enter__()
        with atomic_output(path, kind=TEXT) as temporary:
            temporary.write_text("new")
    with hold_output(path, kind=TEXT):
        pass
    assert list(tmp_path.iterdir()) == [path]


def test_hdf5_on_a_full_disk_is_an_input_error(tmp_path):
    code = """
import resource, h5netcdf, numpy, scba
from scba.support.outputs import hdf5_kind, hdf5_output
for limit in (0, 1000, 100_000, 1_000_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        with hdf5_output("s.h5", kind=hdf5_kind("")) as raw, h5netcdf.File(raw, "w") as file:
            file.dimensions = {"x": 100_000}
            for name in "abc":
                file.create_variable(name, ("x",), data=numpy.ones(100_000))
    except scba.InputError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True)
    assert output.splitlines() == ["cannot write s.h5: File too large"] * 4
    assert not list(tmp_path.iterdir())
