"""Training throughput of the DKL-SVGP, against the same model evaluated by stock GPyTorch.

``--paper`` times steps of the paper's configuration instead, and reports the peak memory.
The cost of a step does not depend on the values of the spectra, so they are simple peaks.
"""

import argparse
import resource
import time
from collections.abc import Callable
from dataclasses import replace

import gpytorch
import numpy as np
import torch

from surrogate.data import Dataset
from surrogate.models.dkl.config import PAPER, Config
from surrogate.models.dkl.trainer import Schedule, Trainer
from surrogate.training.run import Run

from .timing import print_table

Step = Callable[[torch.Tensor, torch.Tensor], object]


def peaks(count: int) -> Dataset:
    x = np.random.default_rng(0).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))
    offset = np.linspace(-6, 6, 301) - 3 * x[:, :1] - x[:, 1:2]
    return Dataset.from_arrays(x, x[:, 2:] / np.pi / (offset**2 + x[:, 2:] ** 2))


def fast_step(trainer: Trainer) -> Step:
    schedule = Schedule.at(trainer.config, 0.5, 300)
    return lambda rows, columns: trainer.step(rows, columns, schedule)


def plain_step(trainer: Trainer) -> Step:
    """GPyTorch's own ELBO on a list of pairs, with its NGD for q(u) and Adam for the rest.

    All of the model has the precision of the options, the kernel included.
    """
    gp = trainer.gp.to(trainer.gp.dtype)
    objective = gpytorch.mlls.VariationalELBO(gp.likelihood, gp, trainer.pairs)
    optimizers = [
        gpytorch.optim.NGD(gp.variational_parameters(), trainer.pairs, lr=PAPER["natural_rate"]),
        torch.optim.Adam(gp.hyperparameters(), lr=PAPER["learning_rate"]),
    ]

    def step(rows: torch.Tensor, columns: torch.Tensor) -> None:
        i, j = torch.cartesian_prod(rows, columns).T
        gp.zero_grad()
        joint = gp.embed(trainer.x[i], trainer.omega[j]).to(gp.dtype)
        (-objective(gp(joint), trainer.y[i, j])).backward()
        for optimizer in optimizers:
            optimizer.step()

    return step


def pairs_per_second(
    config: Config, stepper: Callable[[Trainer], Step], device: str, seconds: float
) -> float:
    data, rng = peaks(1000), np.random.default_rng(0)
    trainer = Trainer(config, data, data[:20], Run(device=device))
    step = stepper(trainer)

    def take_step() -> None:
        rows = torch.from_numpy(rng.integers(len(data), size=config.batch_spectra))
        step(rows.to(trainer.device), trainer.draw_energies(rng))

    # On one thread, CPU time is the time that a quiet machine would take.
    alone = device == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if alone else time.perf_counter
    take_step()
    count, started = 0, clock()
    while count < 3 or clock() - started < seconds:
        take_step()
        count += 1
    return count * config.batch_spectra * config.batch_energies / (clock() - started)


def compare(device: str, seconds: float) -> None:
    """Each ratio is between the two forms at one precision."""
    default, rows = Config(), []
    for precision in ("float64", "float32"):
        config = replace(default, precision=precision)
        plain, fast = (
            pairs_per_second(config, s, device, seconds) for s in (plain_step, fast_step)
        )
        rows.append((precision, f"{plain:,.0f}", f"{fast:,.0f}", f"{fast / plain:.0f}"))
    batch = default.batch_spectra * default.batch_energies
    title = f"Pairs a second, M = {default.inducing}, batch {batch:,}"
    print_table([title, "Stock GPyTorch", "Here", "Ratio"], rows)


def paper_steps(device: str, seconds: float) -> None:
    config = Config(**PAPER)
    rate = pairs_per_second(config, fast_step, device, seconds)
    step = config.batch_spectra * config.batch_energies / rate
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_table(
        ["DKL-SVGP training", "Seconds a step", "Pairs a second", "Peak memory of the process"],
        [(f"`--config paper` on {device}", f"{step:.3g}", f"{rate:,.0f}", f"{peak:.1f} GB")],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=4, help="for each row")
    arguments = parser.parse_args()
    (paper_steps if arguments.paper else compare)(arguments.device, arguments.seconds)
