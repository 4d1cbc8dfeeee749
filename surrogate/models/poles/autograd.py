"""The pole sum of `sums` as a torch operation: Numba on the CPU, matrix products elsewhere."""

from typing import Any

import torch
from torch import Tensor

from . import sums


class FusedSum(torch.autograd.Function):
    """A of float32 CPU `poles` (N, 4, M) at the energies `omega` (P,)."""

    @staticmethod
    def forward(ctx: Any, poles: Tensor, omega: Tensor) -> Tensor:
        poles = poles.detach().contiguous()
        ctx.save_for_backward(poles, omega)
        return torch.from_numpy(sums.pole_sum(poles.numpy(), omega.numpy()))

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:
        poles, omega = ctx.saved_tensors
        arrays = poles.numpy(), omega.numpy(), weights.contiguous().numpy()
        return _gradient(poles, *torch.from_numpy(sums.pole_moments(*arrays)).unbind(1)), None


class DenseSum(torch.autograd.Function):
    """The same on any device, in far fewer passes over memory than autograd would make."""

    @staticmethod
    def forward(ctx: Any, poles: Tensor, omega: Tensor) -> Tensor:
        e, width, a, b = poles.unbind(1)
        x = omega - e[..., None]
        u = torch.addcmul(width[..., None] ** 2, x, x).reciprocal_()
        xu = x.mul_(u)
        ctx.save_for_backward(poles, u, xu)
        return ((a * width)[:, None] @ u + b[:, None] @ xu)[:, 0]

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:
        poles, u, xu = ctx.saved_tensors
        moments = ((term @ weights[..., None])[..., 0] for term in (u, xu, u * u, xu * u))
        return _gradient(poles, *moments), None


def pole_sum(poles: Tensor, omega: Tensor) -> Tensor:
    """Return A (N, P), differentiable with respect to `poles`."""
    return (FusedSum if poles.device.type == "cpu" else DenseSum).apply(poles, omega)


def _gradient(poles: Tensor, u: Tensor, xu: Tensor, uu: Tensor, xuu: Tensor) -> Tensor:
    """Combine the moments of `sums.pole_moments` into the gradient by (e, Γ, a, b)."""
    _, width, a, b = poles.unbind(1)
    by_position = b * u + 2 * width * (a * xuu - b * width * uu)
    by_width = a * u - 2 * width * (a * width * uu + b * xuu)
    return torch.stack([by_position, by_width, width * u, xu], 1)
