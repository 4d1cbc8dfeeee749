"""The torch forms of the models, against their predictions and against finite differences."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_spectra as toy

import surrogate
from scba import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models_v1"


@pytest.fixture(scope="module", params=["paper", "rescaled", "dkl-svgp", "ffnn"])
def case(request):
    """A model, its torch form, and points (2, 3, D) in its box."""
    name = request.param
    if name == "rescaled":
        data = toy.dataset(30)
        data = surrogate.Dataset.from_arrays(100 + data.params, data.spectra, 1e4 * data.omega)
        data = replace(data, spectra=1e3 * data.spectra)
        model = surrogate.fit(data, "poles", poles=4, width=8, epochs=5)
    else:
        model = surrogate.load(name if name == "paper" else FIXTURES / f"{name}.safetensors")
    return (
        model,
        model.to_torch(),
        np.random.default_rng(0).uniform(*model.info.extent.T, (2, 3, 3)),
    )


def test_it_predicts_the_same_for_any_batch_shape_and_type(case):
    model, module, x = case
    expected = model.predict(x.reshape(-1, 3)).reshape(2, 3, -1)
    for part in (..., 0, (1, 2), slice(0)):
        for dtype in (torch.float64, torch.float32):
            found = module(torch.tensor(x[part], dtype=dtype))
            assert found.dtype == dtype
            np.testing.assert_allclose(found, expected[part], atol=1e-4 * expected.max())
    with pytest.raises(InputError, match=r"shape \(\.\.\., 3\)"):
        module(torch.zeros(3, 2))


def test_its_first_and_second_derivatives_are_right(case):
    _, module, x = case
    point = torch.tensor(x[0, 0], requires_grad=True)
    assert torch.autograd.gradcheck(lambda p: module(p)[::7], point)
    assert torch.autograd.gradgradcheck(lambda p: module(p)[::7], point)
    jacobians = torch.func.vmap(torch.func.jacrev(module))(torch.tensor(x[0]))
    torch.testing.assert_close(jacobians[0], torch.autograd.functional.jacobian(module, point))


def test_it_is_a_frozen_copy(case):
    model, module, x = case
    before = model.predict(x[0])
    assert not any(parameter.requires_grad for parameter in module.parameters())
    for value in module.state_dict().values():
        value.zero_()
    np.testing.assert_array_equal(model.predict(x[0]), before)
