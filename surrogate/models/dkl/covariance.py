"""The covariances of `DeepKernelGP`, computed without repeated work.

The kernel is k_x · (s₁ k_ω + s₂), so the Matérn term is needed once. The second factor depends on
the two energies alone: a batch of B spectra at P energies needs a table of P × M values of it.
"""

import math
from typing import Any

import torch
from torch import Tensor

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

        distances = _squared_distances(self._points, self._points)
        own = _MaternTimes.apply(distances[None], basis @ self._columns)[0]
        identity = torch.eye(len(own), dtype=own.dtype, device=own.device)
        self.root = _cholesky(own + gp.config.jitter * identity, gp.config.retry_jitter * identity)
        self.whitener = torch.linalg.solve_triangular(self.root.detach(), identity, upper=False)

    def cross(self, x: Tensor, omega: Tensor, factor: Tensor | float = 1.0) -> Tensor:
        """Return the covariances (B·P, M) of the pairs of `x` and `omega` with the inducing set.

        They are multiplied by `factor`, a number or (P, 1), at no cost.
        """
        features = self._gp.network.on_grid(x, omega).flatten(0, 1)
        scaled = torch.addcmul(-self._centre.to(x), features, self._scale.to(x))
        distances = _squared_distances(scaled, self._points.to(x))
        table = (self._basis(omega.double()) @ self._columns * factor).to(x)
        return _MaternTimes.apply(distances.view(len(x), len(omega), -1), table).flatten(0, 1)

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


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """|a|² − 2 a·b + |b|² as one matrix product."""
    a2, b2 = (a * a).sum(dim=1, keepdim=True), (b * b).sum(dim=1, keepdim=True)
    left = torch.cat([a, a2, torch.ones_like(a2)], dim=1)
    return left @ torch.cat([-2 * b, torch.ones_like(b2), b2], dim=1).T


def _cholesky(matrix: Tensor, jitter: Tensor) -> Tensor:
    try:
        return torch.linalg.cholesky(matrix)
    except torch.linalg.LinAlgError:
        return torch.linalg.cholesky(matrix + jitter)


class _MaternTimes(torch.autograd.Function):
    """(1 + r) e⁻ʳ × table, from r² (B, P, M) and a table (P, M).

    The derivative with respect to r² is −e⁻ʳ/2, which needs no care at r = 0.
    """

    @staticmethod
    def forward(ctx: Any, squared: Tensor, table: Tensor) -> Tensor:
        r = squared.clamp_min(0).sqrt_()
        decay = r.neg().exp_()
        matern = torch.addcmul(decay, r, decay, out=r)
        ctx.save_for_backward(decay, matern, table)
        return matern * table

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        decay, matern, table = ctx.saved_tensors
        scratch = grad * matern
        grad_table = scratch.sum(dim=0)
        return torch.mul(grad, decay, out=scratch).mul_(-0.5 * table), grad_table
