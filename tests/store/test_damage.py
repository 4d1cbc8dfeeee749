"""Damaged rows are named, never read and solved again; damaged metadata gives a clear error."""

import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import scba
from scba.store.damage import name_rows
from scba_cli.inspect import main as inspect

FIXTURES = Path(__file__).parents[1] / "fixtures"
SWEEP = scba.sample(6), scba.preset("paper", k_mesh=16, n_omega=61), [(0.5, 0.5)]


@pytest.fixture(params=[1, 2], ids="format {}".format)
def path(request, tmp_path):
    if request.param == 1:
        shutil.copy(FIXTURES / "store_v1.h5", tmp_path / "s.h5")
    return scba.generate(tmp_path / "s.h5", *SWEEP).path


def run(path):
    return CliRunner().invoke(inspect, [str(path)], catch_exceptions=False)


def assert_found_and_mended(path, before, rows):
    result = run(path)
    assert result.exit_code == 1 and f"damaged in {rows};" in result.output
    with pytest.raises(scba.InputError, match=f"damaged in {rows};"):
        scba.open_store(path).read()
    np.testing.assert_array_equal(scba.open_store(path).read([0]).dos[0], before.dos[0])
    after = scba.generate(path, *SWEEP).read()
    np.testing.assert_array_equal(after.params, before.params)
    for name in ("dos", "spectral_function"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=0.02)
    assert run(path).exit_code == 0


@pytest.mark.parametrize("name", ["dos", "spectral_function", "params", "qp_weight"])
def test_a_zeroed_stretch(path, name):
    before = scba.open_store(path).read()
    with h5py.File(path, "r+") as file:
        values = file[name][:]
        width = values[0].size
        values.reshape(-1)[2 * width - 1 : 4 * width] = 0
        file[name][:] = values
    assert_found_and_mended(path, before, "rows 1 to 3")


@pytest.mark.parametrize("name", ["dos", "spectral_function", "params", "qp_energy", "checksum"])
def test_one_changed_bit(tmp_path, name):
    store = scba.generate(tmp_path / "s.h5", *SWEEP)
    before, data = store.read(), bytearray(store.path.read_bytes())
    with h5py.File(store.path) as file:
        data[file[name].id.get_offset() + 5 * file[name][0].nbytes] ^= 1
    store.path.write_bytes(data)
    assert_found_and_mended(store.path, before, "row 5")


def test_the_checksum_is_the_documented_one(tmp_path):
    with h5py.File(scba.generate(tmp_path / "s.h5", *SWEEP).path) as file:
        names = "dos", "params", "qp_damping", "qp_energy", "qp_weight"
        main = file["omega"][:].tobytes() + b"".join(file[name][3].tobytes() for name in names)
        momenta = struct.pack("<2d", 0.5, 0.5) + file["spectral_function"][3].tobytes()
        assert file["checksum"][3].tolist() == [zlib.crc32(main), zlib.crc32(momenta)]
        text = b'[16.0, 16.0, 0.01, 0.1, -6.0, 6.0, 61.0, 1.0, "holon", "{}", "tp", "tpp", "J"]'
        assert file.attrs["description_checksum"] == zlib.crc32(text)


def test_a_store_saved_again_by_xarray_opens(path):
    data = xr.load_dataset(path, engine="h5netcdf")
    data.to_netcdf(copy := path.with_name("copy.h5"), engine="h5netcdf")
    old, new = scba.open_store(path), scba.open_store(copy)
    assert (new.settings, new.box, new.names) == (old.settings, old.box, old.names)
    np.testing.assert_array_equal(new.read().spectral_function, old.read().spectral_function)
    assert run(copy).exit_code == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("format_version", "one"),
        ("format_version", 0),
        ("source", None),
        ("eta", None),
        ("eta", "x"),
        ("k_mesh", [1, 2]),
        ("J_range", 1),
        ("fixed", "["),
        ("/dos", np.ones((2, 2))),
        ("/omega", np.zeros(61)),
        ("/done", 1),
    ],
)
def test_damaged_metadata_is_refused(path, name, value):
    with h5py.File(path, "r+") as file:
        place = file if name.startswith("/") else file.attrs
        place.pop(name, None)
        if value is not None:
            place[name] = value
    result = run(path)
    assert result.exit_code == 1 and "damaged or incomplete" in result.output


@pytest.mark.parametrize(
    ("name", "value"),
    [("fixed", '{"Jc": 0.2}'), ("particle", "holon"), ("eta", 0.2), ("/parameter", "tpp")],
)
def test_an_edited_description_is_refused(tmp_path, name, value):
    shutil.copy(FIXTURES / "store_v2.h5", path := tmp_path / "s.h5")
    with h5py.File(path, "r+") as file:
        if name.startswith("/"):
            file[name][:2] = [value, "tp"]
        else:
            file.attrs[name] = value
    result = run(path)
    assert result.exit_code == 1 and "have changed since it was written" in result.output


@pytest.mark.parametrize("edit", ["crop", "cast"])
def test_an_edited_copy_is_called_edited(tmp_path, edit):
    data = xr.load_dataset(scba.generate(tmp_path / "s.h5", *SWEEP).path, engine="h5netcdf")
    data = data.isel(omega=slice(30)) if edit == "crop" else data.assign(dos=data.dos.astype(float))
    data.to_netcdf(copy := tmp_path / "copy.h5", engine="h5netcdf")
    assert "probably edited" in run(copy).output
    with pytest.raises(scba.InputError, match="probably edited"):
        scba.open_store(copy).read()


def test_a_zeroed_heap_is_refused_before_hdf5_loops_on_it(path):
    data = bytearray(path.read_bytes())
    start = data.index(b"GCOL") + 64
    data[start : start + 200] = bytes(200)
    path.write_bytes(data)
    code = f"import scba; scba.open_store({str(path)!r})"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert b"it is damaged" in result.stderr


def test_many_rows_are_named_briefly():
    assert name_rows(np.array([9, 3, 7, 8])) == "rows 3, 7 to 9"
    assert name_rows(np.arange(0, 40, 2)) == "rows 0, 2, 4, 6, 8, 10, 12, 14 and 12 more"
