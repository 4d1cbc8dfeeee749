"""A fit follows the limits of its job."""

import numpy as np
import pytest
import torch
import toy_spectra as toy

import surrogate
from scba import InputError
from scba.support import cgroups, resources
from surrogate.training.devices import pick_device


def test_torch_keeps_to_a_quota(monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(cgroups, "core_quota", lambda: 1)
    torch.set_num_threads(2)
    pick_device("cpu")
    found = torch.get_num_threads()
    torch.set_num_threads(before)
    assert found == 1


def test_each_copy_of_the_data_is_refused_if_it_does_not_fit(monkeypatch, tmp_path):
    data = toy.dataset(2000)
    np.savez(tmp_path / "data.npz", params=data.params, dos=data.spectra)
    monkeypatch.setattr(resources, "_TRIFLE", 0)
    monkeypatch.setattr(cgroups, "free_memory", lambda: 0.9 * data.spectra.nbytes)
    for step in (
        lambda: surrogate.load_data(tmp_path / "data.npz"),
        data.split,
        lambda: surrogate.create("ffnn", hidden=(4,)).fit(data),
        lambda: surrogate.create("poles", width=4, poles=2).fit(data),
    ):
        with pytest.raises(InputError, match="under the limit of this job.* (spectra|fraction)"):
            step()
