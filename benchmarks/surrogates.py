"""The solver against each surrogate: error, training time, time to predict, and break-even.

    python -m benchmarks.surrogates           a quick look: 378 spectra, 8 s of training each
    python -m benchmarks.surrogates --full    default training on 119 to 11,938 spectra

Both draw the error against the number of spectra that a fit sees, of which a ninth validate. The
data and the models stay in the folder, so the same command carries on where it was stopped, and
times the predictions anew. ``--full`` shares its store and its largest fits with `reproduce`.
"""

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import scba
import surrogate
from scba.support.figures import save_figure

from .timing import print_table, processor, seconds

MODELS = ("poles", "dkl-svgp", "ffnn", "krr", "knn")
PUBLISHED = {"FFNN": (10_612, 7.83e-3), "DKL-SVGP": (10_612, 4.54e-3)}
PUBLISHED_BEST = 1.93e-3  # an FFNN on 106,120 spectra
BATCH = 2048


class Plan(NamedTuple):
    folder: str
    sample: int
    sizes: tuple[int, ...]  # training and validation spectra together
    time_budget: float | None


QUICK = Plan("runs/surrogates", 420, (378,), 8.0)
FULL = Plan("runs/reproduce", 13_265, (119, 1194, 11_938), None)


def fitted(folder: Path, store: Path, plan: Plan, name: str, size: int) -> surrogate.Model:
    """Fit on about `size` rows of the training and validation splits, unless that is saved."""
    stem = name if size == plan.sizes[-1] else f"{name}-{size}"
    path = folder / f"{stem}.safetensors"
    if not path.exists():
        options = {"train_fraction": size / plan.sizes[-1], "time_budget": plan.time_budget}
        surrogate.fit(store, name, output=path, device="cpu", **options)
    return surrogate.load(path)


@threadpool_limits.wrap(1)
def comparison(models: dict[str, surrogate.Model], errors: dict[str, float]) -> list[tuple]:
    """Break-even counts the solver's time for the training and validation spectra, too."""
    points = scba.sobol(BATCH, seed=1).params
    scba.spectra(points[0])
    alone = np.mean([seconds(lambda p=p: scba.spectra(p), 1) for p in points[:32]])
    solve = seconds(lambda: scba.spectra(points[:32]), 1) / 32
    rows = [("SCBA", "–", "–", f"{alone * 1e6:,.0f}", f"{solve * 1e6:,.0f}", "–")]
    for name, model in models.items():
        single = seconds(lambda m=model: m.predict(points[0]), 51)
        batch = seconds(lambda m=model: m.predict(points)) / BATCH
        info = model.info
        cost = info.training_seconds + solve * info.spectra_seen
        figures = f"{errors[name] * 1e3:.2f}", f"{info.training_seconds:,.1f}"
        times = f"{single * 1e6:,.0f}", f"{batch * 1e6:,.1f}"
        rows.append((f"`{name}`", *figures, *times, f"{round(cost / (solve - batch), -2):,.0f}"))
    return rows


def learning_curve(errors: dict[int, dict[str, float]]) -> Figure:
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    for name in MODELS:
        axes.loglog(list(errors), [row[name] for row in errors.values()], "o-", label=name)
    for (name, point), marker in zip(PUBLISHED.items(), "x+", strict=True):
        axes.plot(*point, "k" + marker, label=f"published {name}*")
    axes.axhline(PUBLISHED_BEST, color="k", ls=":", label="published FFNN, 106,120 spectra*")
    axes.set_xlabel("training and validation spectra (* training spectra only)")
    axes.set(ylabel="mean row-RMSE on the test split (1/t)")
    axes.grid(which="both", alpha=0.2)
    figure.legend(loc="outside upper center", ncols=3, fontsize="small", frameon=False)
    return figure


@click.command()
@click.option("--full", is_flag=True, help="Train with default settings, on every size.")
@click.option("--folder", type=click.Path(path_type=Path), help="For the data and the models.")
def main(full: bool, folder: Path | None) -> None:
    """Compare the solver with the surrogates."""
    plan = FULL if full else QUICK
    folder = folder or Path(plan.folder)
    folder.mkdir(parents=True, exist_ok=True)
    store = folder / f"paper_{plan.sample}.h5"
    scba.generate(store, scba.sample(plan.sample), progress=full)
    data, errors = surrogate.load_data(store), {}
    for size in plan.sizes:
        models = {name: fitted(folder, store, plan, name, size) for name in MODELS}
        scores = surrogate.evaluate(data, models, test_only=True).scores
        seen = models["poles"].info.spectra_seen
        errors[seen] = {name: scores[name]["test"]["mean_rmse"] for name in MODELS}
    save_figure(learning_curve(errors), folder / "learning-curve.png")
    print("Mean row-RMSE on the test split, in units of 1e-3")
    rows = ([f"{n:,}", *(f"{e * 1e3:.2f}" for e in row.values())] for n, row in errors.items())
    print_table(("Spectra seen", *(f"`{name}`" for name in MODELS)), rows)
    print(f"From {seen:,} spectra in all; predictions on one core of {processor()}")
    header = "Error (1e-3)", "Training (s)", "One spectrum (µs)", "In a batch (µs)", "Break-even"
    print_table(("Method", *header), comparison(models, errors[seen]))


if __name__ == "__main__":
    main()
