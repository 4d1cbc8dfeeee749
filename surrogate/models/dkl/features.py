"""The feature network φ(x, ω) of the deep kernel.

``x`` holds D standardised parameters, and ``omega`` energies mapped onto [−1, 1].
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from .config import Config


class FeatureNetwork(nn.Module):
    """A linear map of [h_x, h_ω, h_x ⊙ h_ω], normalised to the length √d."""

    harmonics: Tensor

    def __init__(self, config: Config, inputs: int) -> None:
        super().__init__()
        harmonics, frequencies = config.harmonics, config.frequencies
        self.register_buffer("harmonics", torch.arange(1.0, harmonics + 1), persistent=False)
        # The harmonics cannot tell ω from ω + 1, so the learned frequencies start between them.
        start = torch.arange(1.0, frequencies + 1) / (frequencies + 1)
        self.raw_frequencies = nn.Parameter(start.expm1().log())
        self.branch = _two_layers(inputs, config)
        for parameter in self.branch[0].parameters():
            parameter.data *= config.input_gain
        self.trunk = _two_layers(2 * (harmonics + frequencies), config)
        self.projection = nn.Linear(3 * config.width, config.features)

    def forward(self, x: Tensor, omega: Tensor) -> Tensor:
        """Return the features (n, d) of n pairs: ``x`` is (n, D) and ``omega`` (n,)."""
        h_x, h_omega = self.branch(x), self._h_omega(omega)
        return _normalised(self.projection(torch.cat([h_x, h_omega, h_x * h_omega], dim=-1)))

    def on_grid(self, x: Tensor, omega: Tensor, affine: Callable[..., Tensor] = linear) -> Tensor:
        """Return the features (B, P, d) of all pairs of ``x`` (B, D) and ``omega`` (P,).

        At one energy the projection is affine in h_x, so all pairs take one call of `affine`.
        """
        h_x, h_omega = self.branch(x), self._h_omega(omega)
        w_x, w_omega, w_both = self.projection.weight.chunk(3, dim=1)
        slope = torch.addcmul(w_x, w_both, h_omega[:, None])
        offset = torch.addmm(self.projection.bias, h_omega, w_omega.T)
        projected = affine(h_x, slope.flatten(0, 1), offset.flatten())
        return _normalised(projected.unflatten(1, (len(omega), -1)))

    def _h_omega(self, omega: Tensor) -> Tensor:
        frequencies = torch.cat([self.harmonics, softplus(self.raw_frequencies)])
        phase = 2 * math.pi * omega[:, None] * frequencies
        return self.trunk(torch.cat([phase.sin(), phase.cos()], dim=-1))


def _two_layers(inputs: int, config: Config) -> nn.Sequential:
    width, bend = config.width, nn.SiLU if config.activation == "silu" else nn.ReLU
    return nn.Sequential(nn.Linear(inputs, width), bend(), nn.Linear(width, width), bend())


def _normalised(z: Tensor) -> Tensor:
    return z * ((z * z).mean(dim=-1, keepdim=True) + 1e-12).rsqrt()
