"""What the network is shown of a point, and of a momentum in units of π.

Far outside its box the network's widths and amplitudes grow exponentially, so it is never shown a
parameter more than `MARGIN` of its range beyond the box. From there on the prediction stays put.

A momentum enters only through functions that have the symmetries of A(k,ω), which are thus exact:

    cos kx cos ky,    cos² kx + cos² ky − 1,    ε_k,    γ_k.

The holon's A also repeats under k → k + (π,π), which changes the sign of γ_k, so it gets no γ_k.
"""

from typing import Any

import numpy as np

from scba.hamiltonian import Hamiltonian, gamma
from surrogate.data import Array
from surrogate.models.info import Info

MARGIN = 0.1


class Inputs:
    """Map parameters (N, D) to the network's inputs."""

    def __init__(self, info: Info) -> None:
        low, high = info.box.T
        self.low, self.high = low - MARGIN * (high - low), high + MARGIN * (high - low)

    def __call__(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.low), self.high)

    def slopes(self, x: Array) -> Array:
        """Return the derivatives of the inputs by each parameter, (D, N, inputs)."""
        return np.eye(x.shape[1])[:, None] * ((self.low <= x) & (x <= self.high))


class ZoneInputs(Inputs):
    """Map parameters followed by kx and ky, (N, D + 2), to the network's inputs."""

    def __init__(self, info: Info) -> None:
        super().__init__(info)
        self.names, self.fixed = info.names, info.fixed
        self.is_holon = bool(info.settings and info.settings.particle == "holon")

    def __call__(self, x: Array) -> Array:
        params = super().__call__(x[:, :-2])
        return np.column_stack([params, *self.invariants(params.T, np.cos(np.pi * x[:, -2:].T))])

    def invariants(self, params: Any, cos: Any) -> list[Any]:
        """Return the functions of k, from the columns of parameters and cosines, also in torch."""
        hamiltonian = Hamiltonian(**dict(zip(self.names, params, strict=True)), **self.fixed)
        even = [cos[0] * cos[1], cos[0] ** 2 + cos[1] ** 2 - 1, hamiltonian.dispersion(cos)]
        return even if self.is_holon else [*even, gamma(cos)]

    def slopes(self, x: Array) -> Array:
        """Return the derivatives of the inputs by each parameter, (D, N, inputs)."""
        params, cos = super().__call__(x[:, :-2]), np.cos(np.pi * x[:, -2:].T)
        own, here = super().slopes(x[:, :-2]), np.array(self.invariants(params.T, cos))
        # ε_k is linear in each parameter, so a unit step gives its derivative exactly.
        moved = np.array([self.invariants((params + step).T, cos) for step in own])
        return np.concatenate([own, (moved - here).swapaxes(1, 2)], axis=2)
