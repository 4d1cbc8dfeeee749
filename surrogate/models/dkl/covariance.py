"""The covariances of `DeepKernelGP`, computed without repeated work.

The kernel is k_x · (s₁ k_ω + s₂), so the Matérn term is needed once. The second factor depends on
the two energies alone: a batch of B spectra at P energies needs a table of P × M values of it.
"""

import math
from typing import Any

import torch
from torch import Tensor

from surrogate.training.products import linear, product

from .gp import OMEGA_LIMIT, DeepKernelGP


class Covariance:
    """The kernel at the model's present parameters. Gradients flow back to them.

    Attributes
    ----------
    root, whitener
        The Cholesky factor L of the covariance of the inducing values, and L⁻¹ without gradient.
    variance
        The prior variance, which is the same at every pair.
    """

    def __init__(self, gp: DeepKernelGP) -> None:
        self._gp = gp
        s1, s2 = (term.outputscale for term in gp.kernel.kernels)
        self.variance = s1 * gp.mixture.mixture_weights.sum() + s2 + gp.config.jitter
        self._scale = math.sqrt(3) / gp.matern.lengthscale[0]
        points = gp.inducing[:, :-1] * self._scale
        self._centre = points.detach().mean(dim=0)
        self._points = points - self._centre

        nodes, self._to_series = _chebyshev_nodes(gp)
        series = self._to_series @ (s1 * gp.mixture.forward(nodes, nodes) + s2) @ self._to_series.T
        basis = self._basis(gp.inducing[:, -1])
        self._columns = series @ basis.T

        own = _MaternTimes.apply(self._points, self._points, basis @ self._columns)
        identity = torch.eye(len(own), dtype=own.dtype, device=own.device)
        self.root = _cholesky(own + gp.config.jitter * identity, gp.config.retry_jitter * identity)
        self.whitener = torch.linalg.solve_triangular(self.root.detach(), identity, upper=False)

    def cross(self, x: Tensor, omega: Tensor, factor: Tensor | float = 1.0) -> Tensor:
        """Return the covariances (B·P, M) of the pairs of `x` and `omega` with the inducing set.

        They are multiplied by `factor`, a number or (P, 1), at no cost.
        """
        features = self._gp.network.on_grid(x, omega, linear).flatten(0, 1)
        scaled = torch.addcmul(-self._centre.to(x), features, self._scale.to(x))
        table = (self._basis(omega.double()) @ self._columns * factor).to(x)
        return _MaternTimes.apply(scaled, self._points.to(x), table)

    def _basis(self, omega: Tensor) -> Tensor:
        return _chebyshev_basis(omega, len(self._to_series))


# The interval of the Chebyshev series, wide enough that no energy lies on its ends.
_SPAN = 1.05 * OMEGA_LIMIT


def _chebyshev_nodes(gp: DeepKernelGP) -> tuple[Tensor, Tensor]:
    """Return energies (R, 1), and the matrix (R, R) that turns values there into a series.

    The spectral mixture is band-limited to rounding error, so its values at some 40 nodes fix it
    everywhere. That replaces Q exponentials and cosines for each entry by a small matrix product.
    """
    band = (gp.mixture.mixture_means + 8 * gp.mixture.mixture_scales).max().item()
    if not math.isfinite(band):
        raise FloatingPointError("the spectral mixture is not finite")
    count = math.ceil(2 * math.pi * _SPAN * band) + 24
    index = torch.arange(count, dtype=torch.float64, device=gp.inducing.device)
    nodes = _SPAN * torch.cos(math.pi * (index + 0.5) / count)
    norms = torch.where(index > 0, 2.0, 1.0).to(index) / count
    return nodes[:, None], (_chebyshev_basis(nodes, count) * norms).T


def _chebyshev_basis(omega: Tensor, count: int) -> Tensor:
    return torch.cos(torch.acos(omega / _SPAN)[:, None] * torch.arange(count, device=omega.device))


def _cholesky(matrix: Tensor, jitter: Tensor) -> Tensor:
    try:
        return torch.linalg.cholesky(matrix)
    except torch.linalg.LinAlgError:
        return torch.linalg.cholesky(matrix + jitter)


class _MaternTimes(torch.autograd.Function):
    """(1 + r) e⁻ʳ × table, with r the distances of `a` (B·P, d) to `b` (M, d), and a table (P, M).

    r² = |a|² − 2 a·b + |b|² is one matrix product. The derivative by r² is −e⁻ʳ/2, which needs no
    care at r = 0.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, table: Tensor) -> Tensor:
        a2, b2 = (torch.linalg.vector_norm(z, dim=1, keepdim=True).square() for z in (a, b))
        left = torch.cat([a, a2, torch.ones_like(a2)], dim=1)
        right = torch.cat([-2 * b, torch.ones_like(b2), b2], dim=1)
        minus_r = product(left, right.T).clamp_min_(0).sqrt_().neg_().view(-1, *table.shape)
        decay = minus_r.exp()
        matern = torch.addcmul(decay, minus_r, decay, value=-1, out=minus_r)
        ctx.save_for_backward(left, right, decay, matern, table)
        return (matern * table).flatten(0, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        left, right, decay, matern, table = ctx.saved_tensors
        grad = grad.reshape(decay.shape)
        scratch = grad * matern
        by_table = scratch.sum(dim=0)
        pull = torch.mul(grad, decay, out=scratch).mul_(table).flatten(0, 1)
        # Each distance pulls a by b − a. The columns of ones give the sums of the pulls.
        on_a, on_b = product(pull, right), product(pull.T, left)
        by_a = torch.addcmul(on_a[:, :-2], left[:, :-2], on_a[:, -2:-1], value=2).mul_(-0.5)
        return by_a, torch.addcmul(on_b[:, :-2], right[:, :-2], on_b[:, -1:], value=0.5), by_table
