"""A sweep that stores each point's own momenta."""

import h5py
import numpy as np
import pytest
import xarray

import scba
from scba.store.zone import own_momenta

SETTINGS = scba.preset("lorentzian", k_mesh=8, n_omega=41, particle="electron")
NAMES = ["params", "zone_k", "zone_spectral_function"]


@pytest.mark.parametrize(("k_mesh", "size"), [(128, 128), (8, 64), (24, 72)])
def test_the_points_together_fill_the_wedge_of_a_fine_mesh(k_mesh, size):
    k = own_momenta(scba.sobol(2048).params, k_mesh).reshape(-1, 2)
    wedge = np.transpose(np.tril_indices(size // 2 + 1)) / (size // 2)
    np.testing.assert_array_equal(np.unique(k, axis=0), wedge)


def test_each_row_holds_the_solver_at_its_own_and_at_the_shared_momenta(tmp_path):
    store = scba.generate(tmp_path / "zone.h5", scba.sobol(3), SETTINGS, [(0.5, 0.5)], zone=True)
    for point, k, spectra in zip(*store.columns(NAMES).values(), strict=True):
        np.testing.assert_array_equal(
            spectra, scba.spectra(point, SETTINGS, k).spectral_function[0]
        )
    solved = scba.spectra(store.read().params, SETTINGS, [(0.5, 0.5)])
    np.testing.assert_array_equal(store.read().spectral_function, solved.spectral_function)
    with xarray.open_dataset(store.path) as data:
        assert data.zone_spectral_function.sizes == {"point": 3, "zone": 48, "omega": 41}
    assert not scba.survey_store(store).problems


def test_a_zone_store_grows_is_mended_and_needs_its_option(tmp_path):
    whole = scba.generate(tmp_path / "whole.h5", scba.sobol(4), SETTINGS, zone=True)
    path = scba.generate(tmp_path / "grown.h5", scba.sobol(2), SETTINGS, zone=True).path
    with h5py.File(path, "r+") as file:
        file["zone_k"][1, 5] = 0.123
    with pytest.raises(scba.InputError, match="damaged in row 1"):
        scba.open_store(path).columns(NAMES)
    with pytest.raises(scba.InputError, match="zone: True in the store, False now"):
        scba.generate(path, scba.sobol(4), SETTINGS)
    scba.generate(path, scba.sobol(4), SETTINGS, zone=True)
    assert path.read_bytes() == whole.path.read_bytes()
