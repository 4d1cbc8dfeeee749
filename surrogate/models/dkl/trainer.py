"""The steps, schedules and validation score of a DKL-SVGP fit."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from scba import InputError
from scba.support.resources import require_memory
from surrogate.data import Array, Dataset
from surrogate.training.devices import pick_device
from surrogate.training.loop import Epoch, seeded, train
from surrogate.training.minibatch import rise_and_fall
from surrogate.training.run import Run
from surrogate.training.soap import Soap

from .bound import Moments, Predictor, block_rows, elbo, moments, natural_step
from .config import Config
from .covariance import Covariance
from .gp import DeepKernelGP
from .scaling import Scaling

KMEANS_PAIRS = 50_000
#: Spectra from which the closed-form q(u) is found: for a validation score, and at the end.
REFIT_SPECTRA, FINAL_REFIT_SPECTRA = 512, 16_384
_SOAP_WARMUP = 0.005  # the share of training over which the rates rise
_STEPS_BETWEEN_SCORES = 100


class Schedule(NamedTuple):
    """All that changes in the course of training."""

    rate_factor: float
    natural_rate: float
    noise_ceiling: float
    mixture_frozen: bool

    @classmethod
    def at(cls, config: Config, progress: float, epochs: int) -> Schedule:
        """Return the values at a `progress` from 0 to 1 through this many `epochs`."""
        now = progress * epochs
        annealed = _ramp(now, 0, config.noise_anneal)
        return cls(
            rise_and_fall(progress, _SOAP_WARMUP) if config.optimizer == "soap" else 1.0,
            config.natural_rate * _ramp(now, config.natural_delay, config.natural_ramp),
            (1 - annealed) * config.noise_ceiling + annealed * config.final_noise_ceiling,
            now < config.mixture_freeze,
        )


def _ramp(now: float, start: float, length: float) -> float:
    if now < start:
        return 0.0
    return 1.0 if now >= start + length else (now - start) / length


def default_steps(spectra: int) -> int:
    """Return the length of training, unless the options set it. Few spectra are soon learned."""
    return round(min(15_000 * math.sqrt(spectra / 10_000), max(5 * spectra, 250)))


class Trainer:
    """A freshly initialised model with its data and its optimiser."""

    def __init__(self, config: Config, data: Dataset, validation: Dataset, run: Run) -> None:
        self.config, self.run, self.validation = config, run, validation
        self.device = pick_device(run.device)
        self.pairs = data.spectra.size
        self.batch_spectra = min(config.batch_spectra, len(data))
        self.batch_energies = min(config.batch_energies, len(data.omega))
        self._require_feasible()
        self.scaling = scaling = Scaling.of(data, config.log_floor, config.pooled_scale)
        with seeded(run.seed):
            self.gp = DeepKernelGP(config, data.params.shape[1])
        self._constant = np.ptp(data.params, axis=0) == 0
        self._mute_constants()
        self.gp.to(self.device)
        self.omega = self.gp.tensor(scaling.omega)
        self.x, self.y = self._tensors(data)
        self.validation_x, self.validation_y = self._tensors(validation)
        chances = _energy_chances(self.y)
        self._cumulative, self._weights = chances.cumsum(), self.gp.tensor(1 / chances)

        rng = np.random.default_rng(run.seed)
        count = min(self.pairs, max(KMEANS_PAIRS, config.inducing))
        rows, columns = np.divmod(rng.choice(self.pairs, count, replace=False), len(self.omega))
        self.gp.initialise(self.x[rows], self.omega[columns], run.seed)
        self._shuffled = torch.from_numpy(rng.permutation(len(data))).to(self.device)
        self.optimizer = _optimizer(self.gp)

    def fit(self) -> None:
        """Train, and leave the model at its best epoch."""
        config = self.config
        steps = math.ceil(self.pairs / (self.batch_spectra * self.batch_energies))
        train(
            self.gp,
            [self.optimizer],
            self.run_epoch,
            self.validate,
            self.run,
            epochs=config.epochs or math.ceil(default_steps(len(self.x)) / steps),
            patience=config.patience,
            validate_every=1 if config.epochs else math.ceil(_STEPS_BETWEEN_SCORES / steps),
        )
        self._mute_constants()
        if config.closed_form:
            self._refit(FINAL_REFIT_SPECTRA)

    def run_epoch(self, epoch: Epoch) -> Tensor:
        """Take the steps of one epoch, and return the mean of the negative ELBO."""
        if epoch.index == 0 and self.config.warmup_steps:
            self._warm_up(epoch)
        losses = []
        visits = self.pairs // self.batch_energies
        for batch in epoch.batches(visits, self.batch_spectra, self.device):
            schedule = Schedule.at(self.config, epoch.progress, epoch.epochs)
            schedule = schedule._replace(rate_factor=schedule.rate_factor * epoch.damping)
            losses.append(self.step(batch % len(self.x), self.draw_energies(epoch.rng), schedule))
            epoch.preliminary = schedule.natural_rate == 0
        epoch.notes["noise"] = self.gp.likelihood.noise.item()
        return torch.stack(losses).mean()

    def draw_energies(self, rng: np.random.Generator) -> Tensor:
        """Draw one energy from each of some equally likely parts of the window."""
        count = self.batch_energies
        levels = (np.arange(count) + rng.random(count)) / count
        return torch.from_numpy(np.searchsorted(self._cumulative[:-1], levels)).to(self.device)

    def step(self, rows: Tensor, columns: Tensor, schedule: Schedule) -> Tensor:
        """Update q(u), then all else, on the pairs of these spectra and energies."""
        gp, config = self.gp, self.config
        covariance = Covariance(gp)
        data = self._batch_moments(covariance, rows, columns)
        natural_step(gp, data, self.pairs, schedule.natural_rate)
        loss = -elbo(gp, covariance, data, self.pairs)
        self.optimizer.zero_grad()
        loss.backward()
        if schedule.mixture_frozen:
            gp.mixture.zero_grad()
        clip_grad_norm_(gp.network.parameters(), config.clip)
        clip_grad_norm_(gp.likelihood.parameters(), config.clip)
        rates = config.learning_rate, config.kernel_rate
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * schedule.rate_factor
        self.optimizer.step()
        gp.clamp(schedule.noise_ceiling)
        return loss.detach()

    def validate(self) -> float:
        """Return the mean row-RMSE under the closed form, else the negative ELBO for each pair."""
        if not self.config.closed_form:
            covariance = Covariance(self.gp)
            data = self._all_moments(covariance, self.validation_x, self.validation_y)
            return -elbo(self.gp, covariance, data, self.pairs).item()
        self._refit(REFIT_SPECTRA)
        mean = Predictor(self.gp).mean(self.validation_x, self.omega).cpu().numpy()
        with np.errstate(over="raise"):  # returns to the last good state
            errors = self.scaling.spectra(mean) - self.validation.spectra
            return np.sqrt(np.mean(errors**2, axis=1)).mean()

    def _mute_constants(self) -> None:
        """A parameter that never varies must not act through random weights, or SOAP's rounding."""
        next(self.gp.network.branch.parameters()).data[:, self._constant] = 0

    def _warm_up(self, epoch: Epoch) -> None:
        """Train the noise alone."""
        gp, config = self.gp, self.config
        optimizer = torch.optim.Adam(gp.likelihood.parameters(), config.kernel_rate)
        for _ in range(config.warmup_steps):
            if epoch.budget_used() >= 1:
                break
            rows = torch.from_numpy(epoch.rng.integers(len(self.x), size=self.batch_spectra))
            rows = rows.to(self.device)
            with torch.no_grad():
                covariance = Covariance(gp)
                data = self._batch_moments(covariance, rows, self.draw_energies(epoch.rng))
            optimizer.zero_grad()
            (-elbo(gp, covariance, data, self.pairs)).backward()
            optimizer.step()
            gp.clamp(config.noise_ceiling)

    @torch.no_grad()
    def _refit(self, spectra: int) -> None:
        """Replace the q(u) of the last batch by the optimum for this many whole spectra."""
        rows = self._shuffled[:spectra]
        data = self._all_moments(Covariance(self.gp), self.x[rows], self.y[rows])
        natural_step(self.gp, data, self.pairs, 1.0)

    def _batch_moments(self, covariance: Covariance, rows: Tensor, columns: Tensor) -> Moments:
        x, omega, y = self.x[rows], self.omega[columns], self.y[rows[:, None], columns]
        return moments(covariance, x, omega, y, self._weights[columns])

    def _all_moments(self, covariance: Covariance, x: Tensor, y: Tensor) -> Moments:
        size = block_rows(self.gp, len(self.omega))
        sums: list[Any] = [0.0] * 3
        for x_block, y_block in zip(x.split(size), y.split(size), strict=True):
            block = moments(covariance, x_block, self.omega, y_block)
            sums = [s + len(x_block) / len(x) * m for s, m in zip(sums, block, strict=True)]
        return Moments(*sums)

    def _tensors(self, data: Dataset) -> tuple[Tensor, Tensor]:
        x, y = self.scaling.inputs(data.params), self.scaling.targets(data.spectra)
        return self.gp.tensor(x), self.gp.tensor(y)

    def _require_feasible(self) -> None:
        config = self.config
        if self.pairs < config.inducing:
            raise InputError(
                f"{config.inducing:,} inducing points need as many training values, and the data "
                f"hold {self.pairs:,}; use more spectra or lower the option 'inducing'"
            )
        batch = self.batch_spectra * self.batch_energies * (config.inducing + config.features)
        step = 8 * batch + 40 * config.inducing**2 + 100 * config.width**2
        values = 3 * self.pairs + (step if self.device.type == "cpu" else 0)
        require_memory(8 * values, "this fit", "use fewer inducing points or a smaller batch")


def _energy_chances(y: Tensor) -> Array:
    """Return how often to draw each energy: most where the targets (N, P) vary most.

    Batches are weighted by the inverse, so this lowers the noise of the ELBO and keeps its meaning.
    """
    spread = y.std(dim=0).double().cpu().numpy() ** 1.5
    chances = spread + 0.1 * (spread.mean() or 1.0)
    return chances / chances.sum()


def _optimizer(gp: DeepKernelGP) -> torch.optim.Optimizer | Soap:
    """Return the optimiser of all but q(u): one group for the network, and one for the rest."""
    rest = [gp.inducing, *gp.kernel.parameters(), *gp.likelihood.parameters()]
    network, decay = gp.network, gp.config.weight_decay
    if gp.config.optimizer == "adam":
        first: dict[str, Any] = {"params": list(network.parameters()), "weight_decay": decay}
        return torch.optim.Adam([first, {"params": rest}])
    layers = (part for part in network.modules() if isinstance(part, torch.nn.Linear))
    return Soap(layers, [network.raw_frequencies, *rest], weight_decay=decay)
