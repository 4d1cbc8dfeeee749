"""The shipped ``arpes`` model against the solver at new Hamiltonians and momenta, and its speed."""

from collections.abc import Iterator

import click
import numpy as np
from threadpoolctl import threadpool_limits

import scba
import surrogate
from surrogate import metrics

from .shipped import random_points
from .timing import matmul_seconds, print_table, processor, seconds

CUPRATE = np.array([-0.34, 0.23, 0.4])


def accuracy(model: surrogate.Model, label: str, points: np.ndarray, k: np.ndarray) -> tuple:
    """Score each of the `points` at its own momenta `k` (N, K, 2)."""
    solved = [scba.spectra(p, model.info.settings, own) for p, own in zip(points, k, strict=True)]
    truth = np.concatenate([result.spectral_function[0] for result in solved])
    mean, std = (a.reshape(truth.shape) for a in model.predict(points, return_std=True, k=k))
    errors, intervals = metrics.row_nrmse(truth, mean), metrics.interval_scores(truth, mean, std)
    return (
        f"{len(points):,} {label}",
        *(f"{error:.2%}" for error in (errors.mean(), np.median(errors), errors.max())),
        *(f"{intervals[key]:.1%}" for key in ("coverage", "coverage_at_peak")),
        f"{intervals['spearman']:.2f}",
    )


def accuracies(model: surrogate.Model, count: int, momenta: int) -> Iterator[tuple]:
    k = np.random.default_rng(2027).uniform(-1, 1, (count, momenta, 2))
    yield accuracy(model, f"inside, at {momenta} random k", random_points(model, count, False), k)
    few = count // 4
    named = np.tile(scba.parse_momenta("G,S,X,M"), (few, 1, 1))
    yield accuracy(model, "inside, at Γ, S, X and M", random_points(model, few, False), named)
    faces = random_points(model, few, True)
    yield accuracy(model, f"on the faces, at {momenta} random k", faces, k[:few])


def speeds(model: surrogate.Model, matmul: float) -> Iterator[tuple]:
    k = np.linspace((0, 0), (1, 1), 100)
    calls = {
        "mean": lambda: model.predict(CUPRATE, k=k),
        "mean and deviation": lambda: model.predict(CUPRATE, return_std=True, k=k),
        "mean, Gaussian-broadened": lambda: model.predict(CUPRATE, k=k, resolution=0.1),
        "derivatives": lambda: model.derivatives(CUPRATE, k=k),
        "the solver": lambda: scba.spectra(CUPRATE, model.info.settings, k),
    }
    for label, call in calls.items():
        elapsed = seconds(call, 31)
        yield label, f"{elapsed * 1e3:.2f}", f"{elapsed / matmul:.3f}"


@click.command()
@click.option("--points", default=200, help="New Hamiltonians; the further rows get a quarter.")
@click.option("--momenta", default=8, help="Random momenta of each.")
def main(points: int, momenta: int) -> None:
    """Score and time the shipped model of the whole zone."""
    model = surrogate.load("arpes")
    header = "Mean NRMSE", "Median", "Worst", "95% coverage", "At the main peak", "Spearman"
    print_table(("Hamiltonians", *header), accuracies(model, points, momenta))
    matmul = matmul_seconds()
    print(f"On one core of {processor()}; a matmul takes {matmul * 1e3:.1f} ms")
    with threadpool_limits(1):
        print_table(("100 momenta × 351 energies", "ms", "Matmuls"), speeds(model, matmul))


if __name__ == "__main__":
    main()
