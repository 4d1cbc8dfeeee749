"""The Gaussian process in stock GPyTorch terms.

It holds every parameter, and calling it is the plain form of the model. `covariance` and `bound`
compute the same quantities from the same parameters, without the repeated work.
"""

import torch
from gpytorch.constraints import Positive
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import MaternKernel, ScaleKernel, SpectralMixtureKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.models import ApproximateGP
from gpytorch.variational import NaturalVariationalDistribution, VariationalStrategy
from torch import Tensor

from surrogate.data import Array

from .config import Config
from .features import FeatureNetwork

#: The limit on the energy coordinate of an inducing point; the data lie on [−1, 1].
OMEGA_LIMIT = 1.2


class DeepKernelGP(ApproximateGP):
    """A whitened sparse variational GP on [φ(x, ω), ω], with kernel s₁ k_x k_ω + s₂ k_x.

    x has `inputs` parameters. The network has the precision that `config` asks for. Everything
    else is small, and float64.
    """

    def __init__(self, config: Config, inputs: int) -> None:
        d, size = config.features, config.inducing
        q = NaturalVariationalDistribution(size)
        points = torch.zeros(size, d + 1)
        super().__init__(VariationalStrategy(self, points, q, jitter_val=config.jitter))
        self.config = config
        self.dtype = getattr(torch, config.precision)
        self.network = FeatureNetwork(config, inputs)
        matern = MaternKernel(nu=1.5, ard_num_dims=d, active_dims=range(d))
        mixture = SpectralMixtureKernel(config.mixtures, active_dims=[d])
        self.kernel = ScaleKernel(matern * mixture) + ScaleKernel(matern)
        # The default constraint would hide a floor of 1e-4 under the one that `clamp` sets.
        self.likelihood = GaussianLikelihood(noise_constraint=Positive(torch.exp, torch.log))
        # q(u) starts a little off the prior. Exactly on it the network would have no gradient
        # until the natural steps begin, and Adam's weight decay would erase it meanwhile.
        q.initialize_variational_distribution(self.variational_strategy.prior_distribution)
        self.variational_strategy.variational_params_initialized.fill_(1)
        self.double()
        self.network.to(self.dtype)

    @property
    def matern(self) -> MaternKernel:
        """k_x, on the features."""
        return self.kernel.kernels[1].base_kernel

    @property
    def mixture(self) -> SpectralMixtureKernel:
        """k_ω, on the energy."""
        return self.kernel.kernels[0].base_kernel.kernels[1]

    @property
    def inducing(self) -> Tensor:
        """The inducing points (M, d + 1)."""
        return self.variational_strategy.inducing_points

    @property
    def q(self) -> NaturalVariationalDistribution:
        """q(u), whitened, by its natural parameters."""
        parts = self.variational_strategy.children()
        return next(part for part in parts if isinstance(part, NaturalVariationalDistribution))

    def by_name(self) -> dict[str, Tensor]:
        """Return all parameters under the model file's names, which do not depend on GPyTorch's."""
        s1, s2 = (term.raw_outputscale for term in self.kernel.kernels)
        return dict(self.network.named_parameters(prefix="network")) | {
            "inducing": self.inducing,
            "natural_vector": self.q.natural_vec,
            "natural_matrix": self.q.natural_mat,
            "raw_s1": s1,
            "raw_s2": s2,
            "raw_lengthscale": self.matern.raw_lengthscale,
            "raw_mixture_weights": self.mixture.raw_mixture_weights,
            "raw_mixture_means": self.mixture.raw_mixture_means,
            "raw_mixture_scales": self.mixture.raw_mixture_scales,
            "raw_noise": self.likelihood.raw_noise,
        }

    def tensor(self, array: Array) -> Tensor:
        """Copy an array to the network's precision and device."""
        return torch.tensor(array, dtype=self.dtype, device=self.inducing.device)

    def embed(self, x: Tensor, omega: Tensor) -> Tensor:
        """Return the GP's inputs (n, d + 1) for n pairs."""
        return torch.cat([self.network(x, omega), omega[:, None]], dim=-1).double()

    def forward(self, joint: Tensor) -> MultivariateNormal:
        """Return the prior at embedded pairs."""
        return MultivariateNormal(joint.new_zeros(len(joint)), self.kernel(joint))

    @torch.no_grad()
    def initialise(self, x: Tensor, omega: Tensor, seed: int) -> None:
        """Place the inducing points by k-means on these pairs, and set the starting kernel."""
        from sklearn.cluster import KMeans

        joint = self.embed(x, omega)
        clusters = KMeans(self.config.inducing, init="random", n_init=1, max_iter=20)
        centres = clusters.set_params(random_state=seed).fit(joint.cpu()).cluster_centers_
        self.inducing.copy_(torch.from_numpy(centres))
        self.matern.lengthscale = torch.pdist(joint[:2048, :-1]).median()
        count = self.config.mixtures
        # A mean of exactly zero has no unconstrained value.
        means = torch.linspace(0, 0.5, count).clamp_min(1e-3).to(joint)
        self.mixture.mixture_means = means.view(-1, 1, 1)
        self.mixture.mixture_scales = 0.15
        self.mixture.mixture_weights = 1 / count
        self.likelihood.noise = 0.2

    @torch.no_grad()
    def clamp(self, noise_ceiling: float) -> None:
        """Keep the noise, the unconstrained kernel parameters and the inducing points in range."""
        self.likelihood.noise = self.likelihood.noise.clamp(self.config.noise_floor, noise_ceiling)
        for name, raw in self.kernel.named_parameters():
            limit = _RAW_LIMITS[name.rpartition(".")[2]]
            raw.clamp_(-limit, limit)
        radius = self.config.features**0.5
        self.inducing[:, :-1].clamp_(-radius, radius)
        self.inducing[:, -1].clamp_(-OMEGA_LIMIT, OMEGA_LIMIT)


_RAW_LIMITS = {
    "raw_lengthscale": 6.0,
    "raw_outputscale": 6.0,
    "raw_mixture_means": 8.0,
    "raw_mixture_scales": 5.0,
    "raw_mixture_weights": 8.0,
}
