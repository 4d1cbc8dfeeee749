"""Gradient descent in minibatches, and its learning-rate schedule."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .loop import Epoch
from .soap import Soap


def rise_and_fall(progress: float, warm_up: float = 0.02) -> float:
    """Return a factor that rises over the share `warm_up` of training, then falls to zero."""
    return min(0.01 + progress / warm_up, 1 - progress)


def descend(
    epoch: Epoch,
    optimizer: torch.optim.Optimizer | Soap,
    batch_loss: Callable[..., Tensor],
    data: Sequence[Tensor],
    batch_size: int,
    rate: float,
) -> Tensor:
    """Step once on each batch of the rows of `data`, and return the mean of their losses."""
    n_rows, device = len(data[0]), data[0].device
    total = torch.zeros((), device=device)
    for rows in epoch.batches(n_rows, batch_size, device):
        optimizer.param_groups[0]["lr"] = rate * epoch.damping * rise_and_fall(epoch.progress)
        loss = batch_loss(*(part.index_select(0, rows) for part in data))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total.add_(loss.detach(), alpha=len(rows))
    return total / n_rows
