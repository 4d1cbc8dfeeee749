"""The mean of a fitted DKL-SVGP in plain torch operations, which have derivatives of any order."""

import copy
import math

import torch
from torch import Tensor

from surrogate.models.differentiable import Differentiable

from .gp import DeepKernelGP
from .scaling import Scaling


class MeanForm(Differentiable):
    """Σ_m weights_m k(s, z_m) at the model's energies, mapped back to a spectrum."""

    omega: Tensor
    points: Tensor
    rates: Tensor
    table: Tensor
    log_mean: Tensor
    log_scale: Tensor

    @torch.no_grad()
    def __init__(self, gp: DeepKernelGP, weights: Tensor, scaling: Scaling) -> None:
        super().__init__(scaling.x_mean, scaling.x_scale)
        gp = copy.deepcopy(gp).cpu().double().requires_grad_(False)
        self.network, self.floor = gp.network, float(scaling.floor)
        self.keep(omega=scaling.omega, log_mean=scaling.log_mean, log_scale=scaling.log_scale)
        s1, s2 = (term.outputscale for term in gp.kernel.kernels)
        by_energy = s1 * gp.mixture.forward(self.omega[:, None], gp.inducing[:, -1:]) + s2
        rates = math.sqrt(3) / gp.matern.lengthscale[0]
        self.keep(rates=rates, points=gp.inducing[:, :-1] * rates, table=by_energy * weights.cpu())

    def of_rows(self, x: Tensor) -> Tensor:
        z = self.network.on_grid(x, self.omega) * self.rates
        squared = z.square().sum(-1, True) - 2 * z @ self.points.T + self.points.square().sum(-1)
        r = squared.clamp_min(1e-30).sqrt()
        targets = ((1 + r) * torch.exp(-r) * self.table).sum(-1)
        return (torch.exp(targets * self.log_scale + self.log_mean) - self.floor).clamp_min(0)
