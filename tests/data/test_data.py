"""Reading data, the identity of rows, and the split."""

import h5py
import numpy as np
import pandas
import pytest
import toy_spectra as toy
from numpy.testing import assert_allclose, assert_array_equal

import scba
import surrogate
from scba import InputError
from surrogate.data import infer_box


def points(data):
    return set(map(tuple, data.params))


def row_keys(params, **keywords):
    rows = len(params["J"] if isinstance(params, dict) else params)
    return surrogate.Dataset.from_arrays(params, np.ones((rows, 2)), **keywords).keys


def test_the_split_has_the_papers_sizes_and_no_overlap():
    params = scba.grid(51).params
    data = surrogate.Dataset.from_arrays(params, np.ones((len(params), 2)))
    parts = data.split()
    assert [len(part) for part in parts] == [106_120, 13_265, 13_266]
    assert len(np.unique(np.concatenate([part.keys for part in parts]))) == 51**3
    assert [len(part) for part in data.split(train_fraction=0.1)] == [10_612, 1327, 13_266]
    # Each part is a fair sample: its mean is within 4 standard errors of the centre of the box.
    assert_allclose(parts.test.params.mean(axis=0), [0, 0, 0.6], atol=4 * 0.3 / 13_266**0.5)


def test_fractions_are_nested_and_share_their_test_rows():
    data = toy.dataset()
    small, large = data.split(3, 0.1), data.split(3, 0.5)
    assert points(small.train) < points(large.train)
    assert points(small.validation) < points(large.validation)
    assert points(small.test) == points(large.test) != points(data.split(4).test)


def test_the_split_ignores_order_and_repeats():
    data = toy.dataset()
    shuffled = data[np.random.default_rng(0).permutation(np.tile(np.arange(len(data)), 2))]
    for ours, theirs in zip(data.split(), shuffled.split(), strict=True):
        assert_array_equal(ours.params, theirs.params)


def test_a_point_keeps_its_identity_in_float32_and_as_typed():
    computed = np.stack([np.linspace(-0.5, 0.5, 51)] * 2 + [np.linspace(0.2, 1, 51)], axis=1)
    assert_array_equal(row_keys(computed), row_keys(computed.round(3)))
    assert_array_equal(row_keys(computed), row_keys(computed.astype(np.float32)))
    scattered = toy.dataset(5000).params
    assert_array_equal(row_keys(scattered), row_keys(scattered.astype(np.float32)))


def test_further_parameters_at_their_defaults_leave_the_keys_as_they_are():
    tp, tpp, J = (params := toy.dataset(100).params).T
    plain, Jp = row_keys(params), np.where(np.arange(100) < 50, 0, 0.1)
    further = row_keys({"Zc": np.ones(100), "Jp": Jp, "J": J, "tp": tp, "tpp": tpp})
    assert_array_equal(further[:50], plain[:50])
    assert not np.isin(further[50:], plain).any()
    assert_array_equal(row_keys(params, fixed={"Jp": 0.1})[50:], further[50:])
    assert not np.isin(row_keys(params, fixed={"Jpp": 0.1}), further).any()


def test_the_keys_of_solved_rows_do_not_depend_on_the_other_rows():
    params = toy.dataset(100).params * [1e-3, 1, 1]
    among_others = row_keys(np.r_[params, toy.dataset(2000).params])[:100]
    assert_array_equal(row_keys(params, settings=scba.Settings(n_omega=2)), among_others)


@pytest.mark.parametrize("scale", [1e-50, 1e-20, 1e-5, 1e15])
@pytest.mark.parametrize("names", [None, ["a", "b", "c"]])
def test_values_of_any_size_are_told_apart(scale, names):
    params = scba.grid(12).params * [scale, 1, 1]
    data = surrogate.Dataset.from_arrays(params, np.ones((12**3, 2)), names=names)
    assert sum(map(len, data.split())) == 12**3
    assert_allclose(data.box[0] / scale, [-0.5 - 1 / 11, 0.5 + 1 / 11], rtol=1e-5)


def test_made_up_parameters_keep_their_identity_in_float32_and_in_another_order():
    params = toy.dataset(5000).params * [1e-5, 1, -1e4]
    shuffled = params[:, [2, 0, 1]].astype(np.float32)
    assert_array_equal(row_keys(params, names=list("abc")), row_keys(shuffled, names=list("cab")))


def test_named_columns_of_the_hamiltonian_are_put_in_the_usual_order():
    data = toy.dataset(30)
    table = pandas.DataFrame(data.params[:, [2, 0, 1]], columns=["J", "t'", "tpp"])
    named = surrogate.Dataset.from_arrays(table, data.spectra, box=[(3, 4), (1, 2), (2, 3)])
    assert named.names == ("tp", "tpp", "J")
    assert_array_equal(named.params, data.params)
    assert_array_equal(named.box, [(1, 2), (2, 3), (3, 4)])


@pytest.mark.parametrize("name", ["W", "omega", "Energy"])
@pytest.mark.parametrize("step", [1, -1])
def test_an_npz_file_keeps_its_own_energies(tmp_path, name, step):
    data, omega = toy.dataset(30), np.geomspace(1, 500, 41)
    arrays = {"params": data.params, "dos": data.spectra[:, ::step], name: omega[::step]}
    np.savez(tmp_path / "d.npz", **arrays, notes={"pickled": "and not needed"})
    loaded = surrogate.load_data(tmp_path / "d.npz")
    assert_array_equal(loaded.omega, omega)
    assert_array_equal(loaded.spectra, data.spectra)


def test_stores_of_the_same_settings_are_joined(tmp_path):
    low = toy.write_store(tmp_path / "a.h5", scba.grid(3, scba.Box(J=(0.2, 0.5))))
    high = toy.write_store(tmp_path / "b.h5", scba.grid(3, scba.Box(J=(0.5, 0.9))))
    data = surrogate.load_data([low, high])
    assert (len(data), sum(map(len, data.split()))) == (54, 45)
    assert_allclose(data.spectra, toy.formula(data.params), rtol=1e-6)
    assert_array_equal(data.box[2], [0.2, 0.9])
    other = toy.write_store(tmp_path / "c.h5", scba.grid(3), scba.Settings(particle="electron"))
    with pytest.raises(InputError, match=r"c\.h5 differ in their particle"):
        surrogate.load_data([low, other])
    with pytest.raises(InputError, match="only one of"):
        surrogate.load_data([low, toy.write_npz(tmp_path / "d.npz", toy.dataset())])


def test_an_unstated_box_is_the_range_plus_the_spacing():
    assert_allclose(infer_box(scba.grid(11).params), [[-0.6, 0.6], [-0.6, 0.6], [0.12, 1.08]])
    scattered = toy.dataset(1000).params * [1, 1, 0] + [0, 0, 0.4]
    side = 1 / 1000**0.5
    expected = [[-0.5 - side, 0.5 + side]] * 2 + [[0.4, 0.4]]
    assert_allclose(infer_box(scattered), expected, atol=0.005)


def test_a_store_gives_its_box_its_settings_and_the_chosen_target(tmp_path):
    path = toy.write_store(tmp_path / "s.h5", scba.sobol(30))
    dos, at_k = surrogate.load_data(path), surrogate.load_data(path, "0.5,0.5")
    assert_array_equal(dos.box, [[-0.5, 0.5], [-0.5, 0.5], [0.2, 1]])
    assert (dos.settings.n_omega, dos.k, at_k.k) == (41, None, (0.5, 0.5))
    assert_allclose(at_k.spectra, 3 * dos.spectra, rtol=1e-6)
    with pytest.raises(InputError, match="Its momenta: 0,0; 0.5,0.5"):
        surrogate.load_data(path, (1, 0))
    with pytest.raises(InputError, match="must be dos"):
        surrogate.load_data(path, "akw")


def test_an_unfinished_grid_claims_only_the_region_that_it_has_reached(tmp_path):
    path = toy.write_store(tmp_path / "s.h5", scba.grid(5))
    with h5py.File(path, "r+") as file:
        file["done"][50:], file["dos"][50:] = False, np.nan
    data = surrogate.load_data(path)
    assert len(data) == 50
    assert_allclose(data.box, [[-0.5, 0.5], [-0.5, 0.5], [0.2, 0.6]])


def test_a_store_with_damaged_rows_is_refused_by_their_numbers(tmp_path):
    path = toy.write_store(tmp_path / "s.h5", scba.grid(4))
    with h5py.File(path, "r+") as file:
        file["dos"][17, 10:20] = 0
    with pytest.raises(InputError, match="damaged.*17|17.*damaged"):
        surrogate.fit(path, "knn")


def test_npz_without_energies_gets_the_papers_window(tmp_path):
    np.savez(tmp_path / "d.npz", params=toy.dataset(30).params, dos=np.ones((30, 301)))
    assert_allclose(surrogate.load_data(tmp_path / "d.npz").omega, np.arange(301) * 0.04 - 6)


GOOD = {"params": toy.dataset(30).params, "dos": np.ones((30, 5))}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            GOOD | {"dos": np.where(np.eye(30, 5, -7), np.nan, 1)},
            "spectra must be finite; row 8",
        ),
        (GOOD | {"params": np.full((30, 3), np.inf)}, "params must be finite; row 1"),
        (GOOD | {"dos": np.ones((29, 5))}, r"30 rows of params.*\(29, 5\)"),
        (GOOD | {"params": np.ones((30, 3, 2))}, "1 to 64 columns"),
        (GOOD | {"names": ["a", "b"]}, "2 names for the 3 columns"),
        (GOOD | {"names": ["a", "b", "a"]}, "a name of its own"),
        (GOOD | {"names": ["a", "b", "=1+1"]}, "start with a letter"),
        (GOOD | {"names": np.array(["a", "b", "c"], object)}, "plain arrays"),
        (GOOD | {"W": np.arange(5.0), "omega": np.arange(1.0, 6)}, "different energies"),
        (GOOD | {"freq": np.arange(5.0)}, "freq looks like its energies"),
        (GOOD | {"W": np.arange(4.0)}, "5 increasing values"),
        (GOOD | {"W": [0, 1, 3, 2, 4]}, "5 increasing values"),
        (GOOD | {"dos": np.ones((30, 5), complex)}, "real numbers"),
        (GOOD | {"dos": np.ones((30, 5), object)}, "plain arrays"),
        ({"params": GOOD["params"]}, "must hold params and dos"),
        ({name: array[:19] for name, array in GOOD.items()}, "too few spectra: 19"),
    ],
)
def test_bad_data_are_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=message):
        surrogate.fit(tmp_path / "d.npz", "knn")


def test_a_cut_npz_file_is_refused(tmp_path):
    path = toy.write_npz(tmp_path / "d.npz", toy.dataset())
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        surrogate.load_data(path)


@pytest.mark.parametrize("fraction", [0, 1.5, np.nan, 0.01])
def test_a_useless_train_fraction_is_refused(fraction):
    with pytest.raises(InputError, match="train fraction"):
        toy.dataset().split(train_fraction=fraction)
