"""SOAP (Vyas et al., 2024): Adam in the eigenbases of the covariances of each layer's gradient G.

This form is made for small networks, in which the optimiser can cost more than the gradient.

- A layer's bias is one more column of its weights.
- A layer with many outputs is cut into blocks of neighbouring outputs, each with its own bases.
- Both of Adam's averages stay in the bases, and the covariances take in every other gradient.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .products import product

MOMENTUM, MEMORY = 0.97, 0.95
_BLOCK_ROWS = 128
_REFRESH = 30  # steps between new bases
_EARLY_REFRESH, _EARLY_STEPS = 5, 60
_WARM_UP = 50  # steps, however short the training
_LOOK_AHEAD = 0.05  # the share of the newest gradient in a step, as in Nesterov's momentum
_SQUARES_MEMORY = 0.99
_TINY = 1e-12

State = dict[str, Tensor]


class Soap:
    """Train `layers` by SOAP, and any `others` by Adam. It is used like an optimiser of torch.

    Each of the two ``param_groups`` has its own ``lr``. Only the layers have `weight_decay`.
    `momentum` and `memory` are the shares that an update keeps of the mean and of the covariances.
    """

    def __init__(
        self,
        layers: Iterable[nn.Linear],
        others: Iterable[Tensor] = (),
        *,
        momentum: float = MOMENTUM,
        memory: float = MEMORY,
        weight_decay: float = 0.0,
    ) -> None:
        self._layers, self._others = list(layers), list(others)
        self._momentum, self._memory, self._weight_decay = momentum, memory, weight_decay
        self.param_groups = [{"lr": 0.0}, {"lr": 0.0}]
        self._steps = 0
        self._states: list[State] = [{} for _ in (*self._layers, *self._others)]

    def zero_grad(self) -> None:
        for layer in self._layers:
            layer.weight.grad = layer.bias.grad = None
        for parameter in self._others:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move the parameters. The first call only finds the layers' bases."""
        rate, other_rate = (group["lr"] for group in self.param_groups)
        for layer, state in zip(self._layers, self._states, strict=False):
            gradient = _blocks(layer)
            if not state:
                state |= _first_bases(gradient)
                continue
            change = self._direction(gradient, state).flatten(0, 1)
            if self._weight_decay:
                layer.weight.mul_(1 - rate * self._weight_decay)
            layer.weight.sub_(change[:, :-1], alpha=rate * self._factor)
            layer.bias.sub_(change[:, -1], alpha=rate * self._factor)
        for parameter, state in zip(self._others, self._states[len(self._layers) :], strict=True):
            if self._steps and parameter.grad is not None:
                parameter.sub_(self._adam(parameter.grad, state), alpha=other_rate * self._factor)
        self._steps += 1

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "states": self._states}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        device = self._layers[0].weight.device
        self._steps = saved["steps"]
        self._states = [{k: v.to(device) for k, v in state.items()} for state in saved["states"]]

    @property
    def _factor(self) -> float:
        """Makes up for averages that started at zero, and holds back while the bases settle."""
        missing = (1 - _LOOK_AHEAD) * self._momentum**self._steps
        caution = min(1, self._steps / _WARM_UP)
        return caution * math.sqrt(1 - _SQUARES_MEMORY**self._steps) / (1 - missing)

    def _adam(self, gradient: Tensor, state: State) -> Tensor:
        if "mean" not in state:
            state |= {"mean": torch.zeros_like(gradient), "squares": torch.zeros_like(gradient)}
        mean, squares = state["mean"].lerp_(gradient, 1 - self._momentum), state["squares"]
        squares.mul_(_SQUARES_MEMORY).addcmul_(gradient, gradient, value=1 - _SQUARES_MEMORY)
        return mean.lerp(gradient, _LOOK_AHEAD).div_(squares.sqrt().add_(_TINY))

    def _direction(self, gradient: Tensor, state: State) -> Tensor:
        left, right = state["left"], state["right"]
        rotated = product(product(left.mT, gradient), right)
        direction = product(product(left, self._adam(rotated, state)), right.mT)
        early = self._steps < _EARLY_STEPS
        if early or self._steps % 2 == 0:
            for side, rows in _sides(gradient):
                state[f"{side} covariance"].lerp_(product(rows, rows.mT), 1 - self._memory)
        if self._steps % (_EARLY_REFRESH if early else _REFRESH) == 0:
            _refresh_bases(state)
        return direction


def _blocks(layer: nn.Linear) -> Tensor:
    """Return the gradient of the weights and the bias, as equal blocks of rows."""
    assert layer.weight.grad is not None and layer.bias.grad is not None
    gradient = torch.cat([layer.weight.grad, layer.bias.grad[:, None]], dim=1)
    rows = len(gradient)
    count = max(n for n in range(1, max(rows // _BLOCK_ROWS, 1) + 1) if rows % n == 0)
    return gradient.view(count, rows // count, -1)


def _sides(gradient: Tensor) -> tuple[tuple[str, Tensor], ...]:
    return ("left", gradient), ("right", gradient.mT)


def _first_bases(gradient: Tensor) -> State:
    state = {}
    for side, rows in _sides(gradient):
        covariance = product(rows, rows.mT)
        state[side] = torch.linalg.eigh(covariance.double())[1].flip(-1).to(rows).contiguous()
        state[f"{side} covariance"] = torch.zeros_like(covariance)
    return state


def _refresh_bases(state: State) -> None:
    """Take one step of orthogonal iteration, and carry Adam's averages into the new bases."""
    mean, squares = state["mean"], state["squares"]
    for side in ("left", "right"):
        basis = state[side]
        image = product(state[f"{side} covariance"], basis)
        order = (basis * image).sum(dim=-2).argsort(dim=-1, descending=True)
        state[side] = torch.linalg.qr(image.take_along_dim(order[:, None], -1))[0].contiguous()
        mean = product(product(state[side].mT, basis), mean).mT
        squares = squares.take_along_dim(order[..., None], -2).mT
    state["mean"], state["squares"] = mean.contiguous(), squares.contiguous()
