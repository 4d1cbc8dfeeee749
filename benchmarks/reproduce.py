"""Regenerate the papers' data, fit every model, and print published against measured errors.

    python -m benchmarks.reproduce FOLDER [--only CASE]... [--device cpu] [--ranks N]

The stores, the models, their scores and the reports all stay in FOLDER, so the same command carries
on from where it was stopped. A model is fitted again only if its options changed, or it is deleted.
The paper's recipe takes about as long as all the other fits, so it runs beside them.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import click
import psutil
import torch
from threadpoolctl import threadpool_limits

import scba
import surrogate
from scba.support.outputs import atomic_output, json_kind
from scba.support.progress import format_seconds
from scba.support.resources import core_count
from scba_cli.common import Command
from surrogate.evaluation.score_tables import Table
from surrogate.models.catalogue import INVERSE_PREFIX
from surrogate.training.devices import pick_device

from .linear_head import LinearHead
from .timing import ONE_THREAD, matmul_seconds, processor

SAMPLE, FULL, SEVEN = "paper_13265.h5", "paper_full.h5", "seven_8192.h5"
DESIGNS = {
    SAMPLE: "--sample 13265",
    FULL: "--grid 51",
    SEVEN: "--sobol 8192 --preset lorentzian --k-mesh 64 --Jp -0.04 0.04 --ising 0 0.5 "
    "--phonon-coupling 0 0.5 --phonon-energy 0.1 0.5",
}
MEASURES = {"overall_rmse": "overall RMSE", "mean_rmse": "mean row-RMSE", "mse": "MSE"}
SCANS = 20
SCALED_DOWN = {"model": "dkl-svgp", "config": "paper", "inducing": 192, "precision": "float32"}
SCORES = json_kind("the scores of a case", "test", "hardware")


class Case(NamedTuple):
    """One row of the table. The published figures are those that docs/results.md cites."""

    store: str
    measure: str
    published: float | None
    fit: dict[str, Any]


CASES = {
    "knn-paper": Case(SAMPLE, "overall_rmse", 15.3e-3, {"model": "knn", "config": "paper"}),
    "krr-paper": Case(SAMPLE, "overall_rmse", 15.5e-3, {"model": "krr", "config": "paper"}),
    "ffnn": Case(SAMPLE, "mean_rmse", 7.83e-3, {"model": "ffnn"}),
    "poles": Case(SAMPLE, "mean_rmse", None, {"model": "poles"}),
    "poles-long": Case(SAMPLE, "mean_rmse", None, {"model": "poles", "epochs": 500}),
    "dkl-svgp": Case(SAMPLE, "mean_rmse", 4.54e-3, {"model": "dkl-svgp"}),
    "dkl-svgp-paper": Case(SAMPLE, "mean_rmse", 4.54e-3, SCALED_DOWN | {"epochs": 120}),
    "ffnn-large-tenth": Case(SAMPLE, "mean_rmse", None, {"model": "ffnn-large", "steps": 3000}),
    "pole-head": Case(SAMPLE, "mean_rmse", None, {"model": "poles", "epochs": 120}),
    "linear-head": Case(SAMPLE, "mean_rmse", None, {"model": LinearHead.name, "epochs": 120}),
    "seven-poles": Case(SEVEN, "mean_rmse", None, {"model": "poles"}),
    "seven-dkl-svgp": Case(SEVEN, "mean_rmse", None, {"model": "dkl-svgp", "epochs": 30}),
    "seven-ffnn": Case(SEVEN, "mean_rmse", None, {"model": "ffnn"}),
    "knn-full": Case(FULL, "mse", 4.71e-5, {"model": "knn", "config": "paper-full"}),
    "inverse-knn": Case(FULL, "mse", 4.19e-5, {"model": "knn", "inverse": True}),
    "inverse-ffnn": Case(FULL, "mse", 6.29e-7, {"model": "ffnn", "inverse": True}),
    "ffnn-large": Case(FULL, "mean_rmse", 1.93e-3, {"model": "ffnn-large"}),
}
LONGEST = "dkl-svgp-paper"
#: Cases of one store that are scored together.
REPORTS = {
    "tables": ("ffnn-large-tenth", "dkl-svgp", "dkl-svgp-paper", "ffnn"),
    "ablation": ("pole-head", "linear-head"),
    "seven": ("seven-poles", "seven-dkl-svgp", "seven-ffnn"),
}


def generate(store: Path, ranks: int) -> None:
    """Make or finish a store."""
    if store.exists() and scba.open_store(store).done.all():
        return
    programs = Path(sys.executable).parent
    command = [str(programs / "scba-generate"), "-o", str(store), *DESIGNS[store.name].split()]
    if ranks > 1:
        launcher = programs / "mpirun"
        command = [str(launcher) if launcher.exists() else "mpirun", "-n", str(ranks), *command]
    if subprocess.run(command).returncode:
        raise click.ClickException(f"{store} is not finished")


def hardware(model: surrogate.Model, device: str) -> str:
    """Name what the model was trained on."""
    if model.iterative and (chosen := pick_device(device)).type == "cuda":
        return torch.cuda.get_device_name(chosen)
    return processor()


def is_fitted(name: str, folder: Path) -> bool:
    """Tell whether the folder has this case's model, with the options that it would get now."""
    if not (path := folder / f"{name}.safetensors").exists():
        return False
    options = dict(CASES[name].fit)
    model = INVERSE_PREFIX * options.pop("inverse", False) + options.pop("model")
    return surrogate.load(path).options == surrogate.create(model, **options).options


def measure(name: str, folder: Path, device: str) -> dict[str, Any]:
    """Fit one case unless its model exists, and score it."""
    case, path = CASES[name], folder / f"{name}.safetensors"
    store = folder / case.store
    if not is_fitted(name, folder):
        (folder / f"{name}.json").unlink(missing_ok=True)
        surrogate.fit(store, output=path, device=device, progress=True, **case.fit)
    model = surrogate.load(path)
    result = surrogate.evaluate(store, {name: model}, scans=SCANS)
    result.write_report(folder / f"{name}.html")
    return result.scores[name] | {"hardware": hardware(model, device)}


def is_done(name: str, folder: Path) -> bool:
    return (folder / f"{name}.json").exists() and is_fitted(name, folder)


@contextmanager
def alongside(name: str, folder: Path, device: str) -> Iterator[None]:
    """Run a case in a process of its own, which leaves this one a core less, and wait for it."""
    command = [sys.executable, "-m", __spec__.name, str(folder), "--only", name, "--device", device]
    click.echo(f"{name} runs alongside, and reports to {(log := folder / f'{name}.log')}", err=True)
    with log.open("w") as file:
        process = subprocess.Popen(command, env=os.environ | ONE_THREAD, stdout=file, stderr=file)
    try:
        torch.set_num_threads(core_count() - 1)
        with threadpool_limits(core_count() - 1):
            yield
        if process.wait():
            raise click.ClickException(f"{name} failed; see {log}")
    finally:
        process.terminate()


def report(name: str, folder: Path) -> list[Table]:
    """Score the finished cases of one report together, and return its tables of errors."""
    cases = [case for case in REPORTS[name] if is_fitted(case, folder)]
    if not cases:
        return []
    models = {case: surrogate.load(folder / f"{case}.safetensors") for case in cases}
    result = surrogate.evaluate(folder / CASES[cases[0]].store, models)
    result.write_report(folder / f"{name}.html")
    return [result.summary(), *result.details()[:-1]]


def table(folder: Path) -> Table:
    """Return the cases that are finished."""
    rows = [
        ["case", "training + validation", "measure", "published", "measured", "seconds", "hardware"]
    ]
    for name, case in CASES.items():
        if (path := folder / f"{name}.json").exists():
            scores = json.loads(path.read_text())
            errors = case.published, scores["test"][case.measure]
            rows.append(
                [
                    name,
                    "{training_rows:,} + {validation_rows:,}".format_map(scores),
                    MEASURES[case.measure],
                ]
                + [f"{error:.2e}" if error else "–" for error in errors]
                + [f"{scores['training_seconds']:,.1f}", scores["hardware"]]
            )
    return Table("Published against measured test errors", rows)


@click.command(cls=Command)
@click.argument("folder", type=click.Path(path_type=Path), default="runs/reproduce")
@click.option("--only", type=click.Choice(list(CASES)), multiple=True, help="Run just this case.")
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--ranks", default=psutil.cpu_count(logical=False) or 1, help="Ranks of the sweeps.")
def main(folder: Path, only: tuple[str, ...], device: str, ranks: int) -> None:
    """Reproduce the tables of docs/results.md in FOLDER."""
    pick_device(device)
    folder.mkdir(parents=True, exist_ok=True)
    start, todo = time.monotonic(), [name for name in only or CASES if not is_done(name, folder)]
    for store in dict.fromkeys(CASES[name].store for name in todo):
        generate(folder / store, ranks)
    if beside := LONGEST in todo and len(set(todo)) > 1 and core_count() > 1:
        todo = [name for name in todo if name != LONGEST]
    with alongside(LONGEST, folder, device) if beside else nullcontext():
        for name in todo:
            scores = measure(name, folder, device)
            with atomic_output(folder / f"{name}.json", kind=SCORES) as temporary:
                temporary.write_text(json.dumps(scores, indent=2) + "\n")
    wanted = [name for name, cases in REPORTS.items() if set(cases) & set(only or CASES)]
    tables = [table(folder), *(part for name in wanted for part in report(name, folder))]
    click.echo("\n\n".join(part.markdown() for part in tables))
    elapsed = format_seconds(time.monotonic() - start)
    click.echo(f"\nThis run took {elapsed}. A matmul takes {matmul_seconds() * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
