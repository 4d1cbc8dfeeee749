"""How often the 95% intervals hold at new points, and how wide they are, pooled over five seeds.

    python -m benchmarks.intervals [--folder FOLDER]

The first run fits 30 models, in about 6 CPU-minutes. They stay in the folder.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import scba
import surrogate
from surrogate import metrics

from .timing import on_all_cores, print_table

BOX = np.array([[-0.5, 0.5], [-0.5, 0.5], [0.2, 1]])
WIDER = np.array([[-1, 1], [-1, 1], [0.1, 2]])
GAP = 0.35, 0.85
SEEDS = range(5)


class Case(NamedTuple):
    model: str
    spectra: int
    gap: bool = False


CASES = [
    Case("poles", 30),
    Case("poles", 100),
    Case("poles", 1000),
    Case("dkl-svgp", 100),
    Case("poles", 100, gap=True),
    Case("dkl-svgp", 100, gap=True),
]


def in_gap(points: np.ndarray) -> np.ndarray:
    return (GAP[0] < points[:, 2]) & (points[:, 2] < GAP[1])


def solved(points: np.ndarray) -> surrogate.Dataset:
    truth = scba.spectra(points, settings := scba.preset("paper"))
    return surrogate.Dataset.from_arrays(points, truth.dos, truth.omega, box=BOX, settings=settings)


def fitted(folder: Path, case: Case, seed: int) -> Path:
    """Return a model's file. Each seed has its own points, split and starting weights."""
    path = folder / f"{case.model}-{'gap' if case.gap else 'box'}-{case.spectra}-{seed}.safetensors"
    if not path.exists():
        rng = np.random.default_rng([seed, case.spectra, case.gap])
        points = rng.uniform(*BOX.T, (8 * case.spectra, 3))
        data = solved(points[~(case.gap & in_gap(points))][: case.spectra])
        surrogate.fit(data, case.model, seed=seed, device="cpu", output=path)
    return path


def figures(models: list[surrogate.Model], new: surrogate.Dataset) -> list[str]:
    results = [model.predict(new.params, return_std=True, extrapolate=True) for model in models]
    lowest = min(metrics.interval_scores(new.spectra, *result)["coverage"] for result in results)
    mean, std = np.concatenate(results, axis=1).astype(float)
    truth = np.tile(new.spectra, (len(models), 1))
    scores, errors = metrics.interval_scores(truth, mean, std), metrics.error_scores(truth, mean)
    return [
        *(f"{share:.1%}" for share in (scores["coverage"], lowest, scores["coverage_at_peak"])),
        f"{metrics.Z * np.median(std) / errors['overall_rmse']:.2f}",
        f"{scores['spearman']:.2f}",
        f"{errors['mean_rmse'] * 1e3:.3g}",
    ]


def largest_deviation(model: surrogate.Model) -> float:
    """In the box, and in boxes up to 100 times as large."""
    rng = np.random.default_rng(0)
    points = rng.uniform(*BOX.T, (600, 3)) * np.geomspace(1, 100, 6).repeat(100)[:, None]
    return model.predict(points, return_std=True, extrapolate=True)[1].max()


def outside_rows(groups: dict[str, list[surrogate.Model]], count: int) -> Iterator[list[str]]:
    points = np.random.default_rng([2027, 3]).uniform(*WIDER.T, (2 * count, 3))
    beyond = ((points < BOX[:, 0]) | (points > BOX[:, 1])).any(axis=1)
    new = solved(points[beyond][:count])
    for label, models in groups.items():
        yield [label, *figures(models, new)[:2], f"{max(map(largest_deviation, models)):.2f}"]


@click.command()
@click.option("--folder", type=click.Path(path_type=Path), default="runs/intervals")
@click.option("--points", default=1000, help="New points inside the box; outside it, a fifth.")
def main(folder: Path, points: int) -> None:
    """Score the intervals of poles and dkl-svgp."""
    folder.mkdir(parents=True, exist_ok=True)
    new = solved(np.random.default_rng([2027, 2]).uniform(*BOX.T, (points, 3)))
    rows, groups = [], {}
    on_all_cores(partial(fitted, folder), *zip(*product(CASES, SEEDS), strict=True))
    for case in CASES:
        models = [surrogate.load(fitted(folder, case, seed)) for seed in SEEDS]
        seen = f"{len(models[0].info.train_keys)} + {len(models[0].info.validation_keys)}"
        where, subset = ("in the gap", new[in_gap(new.params)]) if case.gap else ("anywhere", new)
        rows.append([f"`{case.model}`", f"{case.spectra:,} ({seen})", where])
        rows[-1] += figures(models, subset)
        if not case.gap:
            groups[f"`{case.model}`, {case.spectra:,} spectra"] = models
    header = "Coverage", "Worst seed", "At the main peak", "Width", "Spearman", "Error (1e-3)"
    print_table(("Model", "Spectra (training + validation)", "New points", *header), rows)
    groups["The shipped `paper`"] = [surrogate.load("paper")]
    header = "Model", "Coverage outside the box", "Worst seed", "Largest deviation (1/t)"
    print_table(header, outside_rows(groups, points // 5))


if __name__ == "__main__":
    main()
