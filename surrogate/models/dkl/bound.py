"""The evidence lower bound (ELBO), natural-gradient steps on q(u), and predictions.

With a = L⁻¹ k(Z, s) for a pair s, and a whitened q(u) = N(m, S), the latent function at s has
mean a·m and variance k(s, s) + aᵀ(S − I)a. Under Gaussian noise the ELBO therefore sees the data
only through the means of a aᵀ, a y and y², and so does the best q(u).
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from surrogate.training.products import product

from .covariance import Covariance
from .gp import DeepKernelGP


class Moments(NamedTuple):
    """Means over pairs of a aᵀ (M, M), a y (M,) and y², in float64."""

    aa: Tensor
    ay: Tensor
    yy: Tensor


def moments(
    covariance: Covariance, x: Tensor, omega: Tensor, y: Tensor, weights: Tensor | None = None
) -> Moments:
    """Return the moments of the targets `y` (B, P) at `x` (B, D) and `omega` (P,).

    With `weights` (P,) for the energies, they are weighted means.
    """
    factor = torch.ones_like(omega) if weights is None else (weights / weights.mean()).sqrt()
    cross, y = covariance.cross(x, omega, factor[:, None]), (y * factor).flatten()
    aa, ay = _WhitenedMoments.apply(cross, covariance.root, covariance.whitener, y)
    return Moments(aa, ay, y.double().square().mean())


@torch.no_grad()
def natural_step(gp: DeepKernelGP, data: Moments, pairs: int, rate: float) -> None:
    """Take a natural-gradient step on q(u), for a training set of this many `pairs`.

    The step moves the natural parameters linearly towards the optimum for `data`, so a `rate` of 1
    is the closed form.
    """
    weight = pairs / gp.likelihood.noise[0]
    precision = weight * data.aa
    precision.diagonal().add_(1)
    gp.q.natural_mat.lerp_(-0.5 * precision, rate)
    gp.q.natural_vec.lerp_(weight * data.ay, rate)


def elbo(gp: DeepKernelGP, covariance: Covariance, data: Moments, pairs: int) -> Tensor:
    """Return the ELBO for each pair. Its gradient is taken at fixed q(u)."""
    mean, excess, divergence = _posterior(gp)
    second_moment = torch.addr(excess, mean, mean)
    misfit = data.yy - 2 * mean @ data.ay + (data.aa * second_moment).sum() + covariance.variance
    noise = gp.likelihood.noise[0]
    return -0.5 * (torch.log(2 * math.pi * noise) + misfit / noise) - divergence / pairs


class Predictor:
    """The predictive distribution of a model that no longer changes.

    The mean is the covariances with the inducing points times ``weights`` (M,).
    """

    @torch.no_grad()
    def __init__(self, gp: DeepKernelGP) -> None:
        self._gp = gp
        self._covariance = covariance = Covariance(gp)
        mean, excess, _ = _posterior(gp)
        self.weights = mean @ covariance.whitener
        self._weights = self.weights.to(gp.dtype)
        self._whitener = covariance.whitener.to(gp.dtype)
        self._excess = excess.to(gp.dtype)
        self._prior = covariance.variance.item()
        self._noise = gp.likelihood.noise.item()

    @torch.no_grad()
    def mean(self, x: Tensor, omega: Tensor) -> Tensor:
        """Return the mean (B, P)."""
        means = [cross @ self._weights for cross in self._blocks(x, omega)]
        return torch.cat(means).view(len(x), -1)

    @torch.no_grad()
    def mean_and_variance(self, x: Tensor, omega: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance (B, P) of an observation, noise included."""
        means, changes = [], []
        for cross in self._blocks(x, omega):
            a = cross @ self._whitener.T
            means.append(cross @ self._weights)
            changes.append((a @ self._excess).mul_(a).sum(dim=1))
        variance = (self._prior + torch.cat(changes)).clamp_min(0) + self._noise
        return torch.cat(means).view(len(x), -1), variance.view(len(x), -1)

    def _blocks(self, x: Tensor, omega: Tensor) -> Iterator[Tensor]:
        for block in x.split(block_rows(self._gp, len(omega))):
            yield self._covariance.cross(block, omega)


def block_rows(gp: DeepKernelGP, energies: int) -> int:
    """Return how many whole spectra to treat at once outside of training steps."""
    values = 2**25 if gp.inducing.is_cuda else 2**21
    return max(1, values // (energies * gp.config.inducing))


@torch.no_grad()
def _posterior(gp: DeepKernelGP) -> tuple[Tensor, Tensor, Tensor]:
    """Return m, S − I and KL(q‖p)."""
    root = torch.linalg.cholesky(-2 * gp.q.natural_mat)
    mean = torch.cholesky_solve(gp.q.natural_vec[:, None], root)[:, 0]
    excess = torch.cholesky_inverse(root)
    excess.diagonal().sub_(1)
    return mean, excess, 0.5 * (excess.trace() + mean @ mean) + root.diagonal().log().sum()


class _WhitenedMoments(torch.autograd.Function):
    """The means of a aᵀ and a y, in three large matrix products for both passes together.

    Whitening comes before the sum over pairs: the other order would amplify float32's rounding by
    the condition number of L Lᵀ in place of that of L.
    """

    @staticmethod
    def forward(
        ctx: Any, cross: Tensor, root: Tensor, whitener: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor]:
        a = product(cross, whitener.to(cross).T)
        aa, ay = product(a.T, a).double() / len(y), (y @ a).double() / len(y)
        ctx.save_for_backward(a, whitener, y, aa, ay)
        return aa, ay

    @staticmethod
    def backward(ctx: Any, grad_aa: Tensor, grad_ay: Tensor) -> Any:  # type: ignore[override]
        a, whitener, y, aa, ay = ctx.saved_tensors
        matrix, vector = (grad_aa + grad_aa.T) @ whitener, grad_ay @ whitener
        grad_cross = product(a, (matrix / len(y)).to(a)).addr_(y, (vector / len(y)).to(a))
        grad_root = -torch.addr(matrix.T @ aa, vector, ay).tril()
        return grad_cross, grad_root, None, None
