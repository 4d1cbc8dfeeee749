"""Matrix products at the processor's own speed.

torch takes its products from MKL, which on AMD processors is up to 2.8 times slower than NumPy.
NumPy's are used on one thread only: with more, the two libraries' idle threads would compete.
"""

from typing import Any

import torch
from torch import Tensor, nn


def product(a: Tensor, b: Tensor) -> Tensor:
    """Return ``a @ b`` for matrices or stacks of them. No gradient flows through it."""
    if a.is_cpu and torch.get_num_threads() == 1:
        return torch.from_numpy(a.numpy(force=True) @ b.numpy(force=True))
    return a.detach() @ b.detach()


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return torch's ``linear`` of rows (N, D), by `product`. It has first derivatives only."""
    return _Affine.apply(x, weight, bias)


class Linear(nn.Linear):
    """A layer that uses `linear`."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight.T).add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        by_x = product(grad, weight) if ctx.needs_input_grad[0] else None
        return by_x, product(grad.T, x), grad.sum(0)
