"""The store's format, its reader, and scba-inspect."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import scba
from scba_cli.inspect import main as inspect

# Made by: scba-generate --k-mesh 16 --n-omega 61 --sample 6 --k 0.5,0.5, with row 4 then unmarked.
FIXTURE = Path(__file__).parents[1] / "fixtures" / "store_v1.h5"
SETTINGS = scba.Settings()


def lorentzians(params):
    """Spectra of known weight: each has half-width J and is centred at t′ + t″."""
    tp, tpp, J = params.T[:, :, None]
    return J / np.pi / ((SETTINGS.omega - tp - tpp) ** 2 + J**2)


@pytest.fixture
def path(tmp_path):
    design = scba.sobol(40)
    blocks = ({"dos": lorentzians(part), "mark": part[:, 2]} for part in np.split(design.params, 4))
    scba.write_store(tmp_path / "s.h5", design, blocks, SETTINGS, source="formula")
    return tmp_path / "s.h5"


def edit(path, name, where, value):
    with h5py.File(path, "r+") as file:
        file[name][where] = value


def run(*arguments):
    return CliRunner().invoke(inspect, list(map(str, arguments)), catch_exceptions=False)


def test_the_version_1_fixture_opens_and_matches_the_solver():
    store = scba.open_store(FIXTURE)
    assert store.settings == scba.preset("paper", k_mesh=16, n_omega=61)
    assert (store.rows.tolist(), store.box, store.source) == ([0, 1, 2, 3, 5], scba.Box(), "solver")
    stored = store.read()
    solved = scba.spectra(stored.params, store.settings, store.k)
    for name in ("dos", "spectral_function", "qp_energy"):
        np.testing.assert_allclose(getattr(stored, name), getattr(solved, name), atol=0.02)


def test_the_version_1_fixture_resumes(tmp_path):
    shutil.copy(FIXTURE, path := tmp_path / "old.h5")
    settings = scba.preset("paper", k_mesh=16, n_omega=61)
    assert scba.generate(path, scba.sample(6), settings, [(0.5, 0.5)]).done.all()


def test_the_version_2_fixture_opens_and_resumes(tmp_path):
    """Made by scba-generate with these settings and points, with row 2 then unmarked."""
    shutil.copy(FIXTURE.with_name("store_v2.h5"), path := tmp_path / "old.h5")
    settings = scba.preset("lorentzian", k_mesh=8, n_omega=41, particle="electron")
    box = scba.Box(Jp=(0, 0.02), three_site=(1, 1))
    store = scba.open_store(path)
    assert (store.settings, store.box, store.rows.tolist()) == (settings, box, [0, 1, 3])
    stored = store.read()
    solved = scba.spectra(scba.Points(stored.params, stored.names, stored.fixed), settings, store.k)
    np.testing.assert_allclose(stored.spectral_function, solved.spectral_function, atol=0.01)
    assert (stored.band["bandwidth"] > 0).all()
    design = scba.sample(4, box=box)
    assert scba.generate(path, design, settings, [(0.5, 0.5)], band=True).done.all()


def test_xarray_sees_named_dimensions():
    with xr.open_dataset(FIXTURE, engine="h5netcdf") as data:
        assert data.spectral_function.dims == ("point", "momentum", "omega")
        assert data.dos.sel(point=data.done).shape == (5, 61)
        assert data.k.values.tolist() == [[0.5, 0.5]]
        assert (data.params.sel(parameter="J") >= 0.2).all()
        assert (data.attrs["format_version"], data.attrs["k_mesh"]) == (1, 16)


def test_written_blocks_read_back_with_plain_h5py(path):
    params = scba.sobol(40).params
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["params"], params)
        np.testing.assert_array_equal(file["dos"], lorentzians(params).astype("f4"))
        np.testing.assert_array_equal(file["mark"], params[:, 2])
        assert np.isnan(file["qp_energy"]).all() and file["done"][:].all()


def test_too_few_spectra_leave_no_file(tmp_path):
    with pytest.raises(ValueError, match="1 spectra for 8 points"):
        blocks = [{"dos": np.ones((1, 2))}]
        scba.write_store(tmp_path / "s.h5", scba.grid(2), blocks, None, source="x", omega=[0, 1])
    assert not list(tmp_path.iterdir())


def test_rows_come_in_the_order_asked_across_blocks(path, monkeypatch):
    monkeypatch.setattr("scba.store.reader.BLOCK_BYTES", 5000)
    rows = [39, 0, 7, 7, 8, 21]
    spectra = scba.open_store(path).read(rows)
    np.testing.assert_array_equal(spectra.params, scba.sobol(40).params[rows])
    np.testing.assert_array_equal(spectra.dos, lorentzians(spectra.params).astype("f4"))


def test_unfinished_rows_are_never_returned(path, monkeypatch):
    monkeypatch.setattr("scba.store.reader.BLOCK_BYTES", 5000)
    edit(path, "done", slice(3, 30), False)
    store, expected = scba.open_store(path), np.delete(scba.sobol(40).params, range(3, 30), 0)
    np.testing.assert_array_equal(store.read().params, expected)
    np.testing.assert_array_equal(np.vstack([part.params for part in store.chunks()]), expected)
    with pytest.raises(scba.InputError, match="row 3 .* is not finished"):
        store.read([3])
    with pytest.raises(scba.InputError, match="rows 0 to 39; got -1"):
        store.read([-1])


def test_other_files_are_refused_with_the_cause(path):
    def refused(cause):
        with pytest.raises(scba.InputError, match=cause):
            scba.open_store(path)

    with h5py.File(path, "r+") as file:
        del file["done"]
    refused("damaged or incomplete")
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3
    refused("format version 3")
    path.write_bytes(path.read_bytes()[:9000])
    refused("cut short")
    h5py.File(path, "w").close()
    refused("not a store")
    path.write_text("tp,tpp,J")
    refused("not an HDF5 file")
    path.unlink()
    refused("does not exist")


def test_the_survey_finds_the_weight_of_known_spectra(path):
    tp, tpp, J = scba.sobol(40).params.T
    weight = (np.arctan((6 - tp - tpp) / J) + np.arctan((6 + tp + tpp) / J)) / np.pi
    survey = scba.survey_store(scba.open_store(path))
    np.testing.assert_allclose(survey.ranges["weight"], [weight.min(), weight.max()], atol=1e-5)
    assert not survey.problems


@pytest.mark.parametrize(
    ("value", "cause"), [(-0.01, "falls to -0.01"), (np.nan, "not finite"), (9, "integrates to")]
)
def test_inspect_fails_on_unphysical_rows_only_if_they_are_finished(path, value, cause):
    dos = lorentzians(scba.sobol(40).params)
    dos[5, 100] = value
    scba.write_store(path, scba.sobol(40), [{"dos": dos}], SETTINGS, source="formula")
    result = run(path)
    assert result.exit_code == 1 and cause in result.output
    edit(path, "done", 5, False)
    result = run(path)
    assert result.exit_code == 0 and "39 of 40 (97.5%)" in result.output


def test_principal_components_are_those_of_the_covariance(path):
    components = scba.principal_components(scba.open_store(path))
    dos = lorentzians(components.params)
    variances, axes = np.linalg.eigh(np.cov(dos.T))
    expected = (dos - dos.mean(axis=0)) @ axes[:, :-3:-1]
    np.testing.assert_allclose(components.explained, variances[:-3:-1] / variances.sum(), rtol=1e-5)
    np.testing.assert_allclose(abs(components.scores), abs(expected), atol=1e-5)


def test_the_plot_shows_the_rows_asked_for():
    store = scba.open_store(FIXTURE)
    dos, edc = scba.plot_store(store, [5, 1]).axes
    np.testing.assert_array_equal(dos.lines[0].get_ydata(), store.read([5]).dos[0])
    np.testing.assert_array_equal(edc.lines[1].get_ydata(), store.read([1]).spectral_function[0, 0])


def test_inspect_shows_settings_and_writes_plots(tmp_path):
    result = run(FIXTURE, "--plot", tmp_path / "a.png", "--pca", tmp_path / "b.png")
    assert result.exit_code == 0 and "k mesh 16" in result.output and "5 of 6" in result.output
    assert [(tmp_path / name).read_bytes()[1:4] for name in ("a.png", "b.png")] == [b"PNG"] * 2


def test_inspect_describes_a_store_with_no_finished_row(path, tmp_path):
    edit(path, "done", slice(None), False)
    result = run(path, "--plot", tmp_path / "a.png")
    assert "0 of 40" in result.output and "no finished row" in result.output
