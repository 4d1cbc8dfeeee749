"""The pole sums, their gradients and their broadening, against plain formulas."""

import numpy as np
import pytest
import torch
from scipy.special import wofz

from surrogate import Dataset
from surrogate.models.poles import autograd, sums
from surrogate.models.poles.module import PoleModule
from surrogate.models.poles.network import Network
from surrogate.models.poles.poleset import PoleSet, broadened

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def random_poles(n_poles, seed=0):
    low, high = np.array([[-3, 0.02, 0, -0.1], [3, 0.5, 0.2, 0.1]])[..., None]
    return np.random.default_rng(seed).uniform(low, high, (5, 4, n_poles))


def plain_sum(poles, omega):
    """The imaginary part of a Green's function, for NumPy arrays and for tensors."""
    e, width, a, b = (poles[:, i, :, None] for i in range(4))
    return -((a - 1j * b) / (omega - e + 1j * width)).sum(1).imag


@pytest.mark.parametrize("n_omega", [1, 63, 64, 301])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_pole_sum_is_the_green_function(n_omega, dtype, tolerance):
    poles = random_poles(7).astype(dtype)
    omega = np.random.default_rng(1).uniform(-4, 4, n_omega).astype(dtype)
    expected = plain_sum(poles.astype(float), omega)
    assert sums.pole_sum(poles, omega) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("function", "device"),
    [(autograd.FusedSum, "cpu"), *((autograd.DenseSum, device) for device in DEVICES)],
)
def test_values_and_gradients_match_autograd(function, device):
    poles = torch.tensor(random_poles(9), requires_grad=True)
    omega = torch.linspace(-4, 4, 101, dtype=torch.float64)
    weights = torch.tensor(np.random.default_rng(2).normal(size=(5, 101)))
    expected = plain_sum(poles, omega)
    found = function.apply(poles.float().to(device), omega.float().to(device)).cpu().double()
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(values, poles, weights)[0] for values in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("resolution", [1e-3, 0.1, 1.0, 30.0])
@pytest.mark.parametrize("extra_eta", [0.0, 0.2])
def test_gaussian_broadening_gives_the_voigt_profile(resolution, extra_eta):
    poles, omega = random_poles(6), np.linspace(-40, 40, 2001)
    e, width, a, b = (poles[:, i, :, None] for i in range(4))
    scale = resolution / 2 / np.sqrt(np.log(2))
    w = wofz((omega - e + 1j * (width + extra_eta)) / scale)
    expected = (np.sqrt(np.pi) / scale * (a * w.real + b * w.imag)).sum(1)
    found = sums.pole_sum(broadened(poles, extra_eta, resolution), omega)
    assert found == pytest.approx(expected, abs=2e-6 * expected.max())


def test_lorentzian_broadening_moves_omega_up_the_imaginary_axis():
    poles, omega = random_poles(6), np.linspace(-4, 4, 81)
    found = sums.pole_sum(broadened(poles, 0.3, 0.0), omega)
    assert found == pytest.approx(plain_sum(poles, omega + 0.3j), abs=1e-13)


def test_complex_and_real_layouts_agree():
    poles = random_poles(4)
    assert PoleSet.from_real(poles).to_real() == pytest.approx(poles)


def test_numpy_network_and_its_slopes_match_the_torch_module():
    rng, omega = np.random.default_rng(3), np.linspace(0, 20, 50)
    x = rng.uniform([-1, 0, 2], [1, 0.1, 3], (30, 3))
    data = Dataset.from_arrays(x, np.tile(np.exp(-((omega - 9) ** 2) / 9), (30, 1)), omega)
    torch.manual_seed(0)
    module = PoleModule(data, width=16, depth=3, poles=5).double()
    poles, slopes = Network(module.export(), np.float64).poles_and_slopes(x, np.eye(3)[:, None])
    points = torch.tensor(x)
    assert poles == pytest.approx(module(points).detach().numpy(), abs=1e-12)
    jacobian = torch.autograd.functional.jacobian(lambda p: module(p).sum(0), points)
    assert slopes == pytest.approx(jacobian.permute(2, 3, 0, 1).numpy(), abs=1e-12)
