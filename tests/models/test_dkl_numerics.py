"""The fast DKL-SVGP against stock GPyTorch, and against the exact Gaussian process."""

import copy

import gpytorch
import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from torch.testing import assert_close

from surrogate.models.dkl.bound import Predictor, elbo, moments, natural_step
from surrogate.models.dkl.config import Config
from surrogate.models.dkl.covariance import Covariance, _cholesky
from surrogate.models.dkl.gp import DeepKernelGP
from surrogate.training.loop import seeded

PAIRS = 1000


def problem(spectra=12, energies=9, inducing=20, **options):
    """A model away from its symmetric start, and a batch both as a grid and as pairs."""
    options = {"width": 16, "features": 6, "precision": "float64"} | options
    with seeded(0), torch.no_grad():
        gp = DeepKernelGP(Config(inducing=inducing, **options), 3)
        x = torch.randn(spectra, 3).to(gp.dtype)
        omega = torch.linspace(-1, 1, energies).to(gp.dtype)
        pairs = x.repeat_interleave(energies, dim=0), omega.repeat(spectra)
        gp.initialise(*pairs, seed=0)
        for parameter in gp.kernel.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return gp, (x, omega, torch.sin(x[:, :1] + 3 * omega)), pairs


def fast_elbo(gp, grid, pairs=PAIRS, rate=0.0):
    covariance = Covariance(gp)
    data = moments(covariance, *grid)
    natural_step(gp, data, pairs, rate)
    return elbo(gp, covariance, data, pairs)


def plain_elbo(gp, grid, pairs):
    objective = gpytorch.mlls.VariationalELBO(gp.likelihood, gp, PAIRS)
    return objective(gp(gp.embed(*pairs)), grid[2].flatten())


def gradients(gp, value):
    wanted = {name: p for name, p in gp.by_name().items() if not name.startswith("natural")}
    return dict(zip(wanted, torch.autograd.grad(value, list(wanted.values())), strict=True))


@pytest.mark.parametrize("rate", [0.0, 0.01, 1.0])
@pytest.mark.parametrize("mixture", [None, (8.0, 5.0)], ids=["start", "at the clamps"])
def test_fast_and_plain_forms_give_the_same_elbo_and_gradients(rate, mixture):
    gp, grid, pairs = problem()
    if mixture:
        gp.mixture.raw_mixture_means.data[0], gp.mixture.raw_mixture_scales.data[0] = mixture
    fast = fast_elbo(gp, grid, rate=rate)
    plain = plain_elbo(gp, grid, pairs)
    assert_close(fast, plain, rtol=1e-10, atol=0)
    assert_close(gradients(gp, fast), gradients(gp, plain), rtol=1e-7, atol=1e-10)


def test_float32_follows_float64():
    single, grid, _ = problem(precision="float32")
    double, _, pairs = problem()
    fast = fast_elbo(single, grid, rate=1.0)
    double.load_state_dict(single.state_dict())
    plain = plain_elbo(double, [t.double() for t in grid], pairs)
    assert_close(fast, plain, rtol=1e-4, atol=0)
    expected = gradients(double, plain)
    for name, gradient in gradients(single, fast).items():
        assert (gradient - expected[name]).norm() < 1e-3 * expected[name].norm(), name


def test_natural_step_is_gpytorchs_natural_gradient_descent():
    gp, grid, pairs = problem()
    twin = copy.deepcopy(gp)
    descent = gpytorch.optim.NGD(twin.variational_parameters(), PAIRS, lr=0.1)
    for _ in range(3):
        fast_elbo(gp, grid, rate=0.1)
        descent.zero_grad()
        (-plain_elbo(twin, grid, pairs)).backward()
        descent.step()
    assert_close(gp.q.state_dict(), twin.q.state_dict(), rtol=1e-8, atol=1e-8)


def test_predictions_are_gpytorchs():
    gp, grid, pairs = problem()
    fast_elbo(gp, grid, rate=0.5)
    predictor = Predictor(gp.eval())
    mean, variance = predictor.mean_and_variance(*grid[:2])
    plain = gp.likelihood(gp(gp.embed(*pairs)))
    assert_close(mean.flatten(), plain.mean, rtol=0, atol=1e-9)
    assert_close(variance.flatten(), plain.variance, rtol=0, atol=1e-9)
    assert torch.equal(predictor.mean(*grid[:2]), mean)


def kernel_by_hand(gp, a, b):
    """Equation 2 of the paper, in NumPy."""
    length = gp.matern.lengthscale.numpy()
    r = np.sqrt(3) * np.linalg.norm((a[:, None, :-1] - b[None, :, :-1]) / length, axis=-1)
    tau = (a[:, None, -1] - b[None, :, -1])[..., None]
    mixture = gp.mixture
    scales, means = mixture.mixture_scales.numpy().ravel(), mixture.mixture_means.numpy().ravel()
    waves = np.exp(-2 * (np.pi * tau * scales) ** 2) * np.cos(2 * np.pi * tau * means)
    s1, s2 = (term.outputscale.item() for term in gp.kernel.kernels)
    return (1 + r) * np.exp(-r) * (s1 * waves @ mixture.mixture_weights.numpy() + s2)


@torch.no_grad()
def test_with_inducing_points_at_the_data_it_is_the_exact_gp():
    gp, grid, pairs = problem(spectra=5, energies=6, inducing=30, jitter=1e-12)
    gp.inducing.copy_(gp.embed(*pairs))
    bound = 30 * fast_elbo(gp, grid, pairs=30, rate=1.0)
    x, omega = torch.tensor([[0.3, -1.0, 0.5]]).double(), torch.tensor([-0.9, 0.1, 0.55]).double()
    mean, variance = Predictor(gp).mean_and_variance(x, omega)

    seen, new = gp.embed(*pairs).numpy(), gp.embed(x.expand(3, 3), omega).numpy()
    y, noise = grid[2].flatten().numpy(), gp.likelihood.noise.item()
    marginal = kernel_by_hand(gp, seen, seen) + noise * np.eye(30)
    cross = kernel_by_hand(gp, seen, new)
    gain = np.linalg.solve(marginal, cross).T
    assert bound.item() == pytest.approx(multivariate_normal(cov=marginal).logpdf(y), abs=1e-7)
    np.testing.assert_allclose(mean[0], gain @ y, atol=1e-8)
    posterior = kernel_by_hand(gp, new, new) - gain @ cross
    np.testing.assert_allclose(variance[0], posterior.diagonal() + noise, atol=1e-8)


def test_jitter_is_retried_only_after_a_failure():
    eye = torch.eye(3).double()
    assert torch.equal(_cholesky(4 * eye, 5e-3 * eye), 2 * eye)
    root = _cholesky(torch.ones_like(eye), 5e-3 * eye)
    assert_close(root @ root.T, 1 + 5e-3 * eye)
    with pytest.raises(torch.linalg.LinAlgError):
        _cholesky(-eye, 5e-3 * eye)


@pytest.mark.parametrize(("sign", "noise"), [(-1, 1e-5), (1, 0.03)])
def test_clamps_bring_runaway_parameters_back(sign, noise):
    gp, grid, _ = problem()
    for parameter in (gp.inducing, *gp.kernel.parameters(), gp.likelihood.raw_noise):
        parameter.data.fill_(sign * 1e4)
    gp.clamp(noise_ceiling=0.03)
    assert gp.likelihood.noise.item() == pytest.approx(noise)
    assert gp.inducing[:, -1].abs().max() == 1.2
    assert fast_elbo(gp, grid, rate=1.0).isfinite()


def test_the_model_file_names_every_parameter():
    gp, _, _ = problem()
    assert {id(p) for p in gp.by_name().values()} == {id(p) for p in gp.parameters()}
