"""Stores of spectra from elsewhere, with any parameters, and the maps of their quantities."""

import numpy as np
import pytest
from click.testing import CliRunner

import scba
from scba.store.maps import plot_quantities
from scba_cli.inspect import main as inspect

TWO = [[0, 0, 1], [0, 0, 2]]
ROW = np.ones((1, 3))


def write(path, points, blocks, settings=None, **keywords):
    keywords = {"source": "formula", "omega": [0, 1, 2]} | keywords
    scba.write_store(path, points, blocks, settings, **keywords)
    return scba.open_store(path)


def run(*arguments):
    return CliRunner().invoke(inspect, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([], "needs dos"),
        ([{"dos": np.ones((2, 3)), "qp_energy": [1.0]}], r"qp_energy at row 0 needs shape \(2,\)"),
        ([{"dos": np.ones((2, 2))}], r"needs shape \(2, 3\)"),
        ([{"dos": ROW}, {"dos": ROW, "late": [1.0]}], "row 1 has .*late"),
        ([{"dos": ROW, "early": [1.0]}, {"dos": ROW}], "first has .*early"),
        ([{"dos": ROW}] * 3, "at least 3 spectra for 2"),
        ([{"dos": ROW, "done": [1.0]}] * 2, "cannot be named"),
        ([{"dos": ROW * 1j}] * 2, "real numbers"),
        ([{"spectral_function": ROW[None]}] * 2, "momenta are needed"),
    ],
)
def test_blocks_that_do_not_fit_leave_no_file(tmp_path, blocks, cause):
    with pytest.raises(scba.InputError, match=cause):
        write(tmp_path / "s.h5", TWO, blocks)
    assert not list(tmp_path.iterdir())


def test_the_settings_follow_the_energies(tmp_path):
    store = write(tmp_path / "s.h5", TWO, [{"dos": ROW}] * 2, scba.Settings(particle="electron"))
    assert (store.settings.omega.tolist(), store.settings.particle) == ([0, 1, 2], "electron")


def test_only_an_earlier_store_is_replaced(tmp_path):
    (path := tmp_path / "s.h5").write_text("mine")
    with pytest.raises(scba.InputError, match="--overwrite"):
        write(path, TWO, [{"dos": ROW}] * 2)
    write(path, TWO, [{"dos": ROW}] * 2, overwrite=True)
    assert write(path, TWO[:1], [{"dos": ROW}]).size == 1


@pytest.mark.parametrize("names", [["α $x$"], ["a", "b", "c", "d", "e"]])
def test_a_predicted_spectral_function_of_any_parameters_is_inspected(tmp_path, names):
    design = scba.sobol(8, box=scba.Box.named(dict.fromkeys(names, (-2, -1)), {"Zc": 1.1}))
    blocks = [{"spectral_function": np.exp(design.params[:, :1, None] * np.arange(3))}]
    store = write(tmp_path / "s.h5", design, blocks, k=[(0, 0)])
    assert (store.box, store.read().names, store.fixed) == (design.box, tuple(names), {"Zc": 1.1})
    result = run(store.path, "--plot", tmp_path / "a.png", "--pca", tmp_path / "b.png")
    assert result.exit_code == 0 and names[0] in result.output


@pytest.fixture
def cube(tmp_path):
    tp, tpp, J = scba.grid(3).params.T
    width = np.where(tp > 0, np.nan, tp + 10 * tpp + 100 * J)
    block = {"dos": np.ones((27, 3)), "bandwidth": width, "band_faded": 1.0 * (tpp > 0)}
    return write(tmp_path / "s.h5", scba.grid(3), [block])


def test_a_map_shows_the_slice_asked_for_and_its_lower_bounds(cube):
    panel = plot_quantities(cube, "bandwidth", ["tpp", "t'"], {"J": 0.6}).axes[0]
    _, cells, bounds = panel.collections
    expected = [[54.5, 59.5, 64.5], [55, 60, 65], [np.nan] * 3]
    np.testing.assert_allclose(cells.get_array().filled(np.nan), expected)
    assert bounds.get_offsets().tolist() == [[0.5, -0.5], [0.5, 0], [0.5, 0.5]]


def test_a_curve_runs_over_the_one_parameter_left(cube):
    line = plot_quantities(cube, "bandwidth", where={"tp": 0, "tpp": 0}).axes[0].lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[0.2, 20], [0.6, 60], [1, 100]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--quantity band_kx", "--band"),
        ("--quantity bandwidth", "tp, tpp, J vary"),
        ("--quantity bandwidth --over tp,J", "--where tpp="),
        ("--quantity bandwidth --where J=0.5", "nearest is 0.6"),
        ("--quantity bandwidth --where J", "such as J=0.4"),
        ("--over J", "need --quantity"),
    ],
)
def test_a_plot_that_would_mislead_is_refused(cube, tmp_path, options, cause):
    result = run(cube.path, "--plot", tmp_path / "a.png", *options.split())
    assert result.exit_code and cause in result.output and not (tmp_path / "a.png").exists()
