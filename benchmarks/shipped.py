"""The shipped models against the solver at fresh random points, and their speed."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

import scba
import surrogate

from .timing import matmul_seconds, print_table, processor, run, seconds

SCRATCH = Path("runs/shipped")


def random_points(model: surrogate.Model, count: int, on_faces: bool) -> np.ndarray:
    rng, box = np.random.default_rng([2027, on_faces]), model.info.box
    points = rng.uniform(*box.T, (count, 3))
    if on_faces:
        axis = rng.integers(3, size=count)
        points[np.arange(count), axis] = box[axis, rng.integers(2, size=count)]
    return points


def accuracy(name: str, count: int, on_faces: bool) -> tuple:
    model = surrogate.load(name)
    points = random_points(model, count, on_faces)
    truth = scba.spectra(points, model.info.settings)
    data = surrogate.Dataset.from_arrays(points, truth.dos, truth.omega)
    scores = surrogate.evaluate(data, {name: model}, test_only=True).scores[name]
    peaks, intervals = scores["peaks"]["matched"], scores["intervals"]
    errors = [scores["test"][key] for key in ("mean_rmse", "worst_rmse")]
    errors += [peaks[key]["mae"] for key in ("height", "position")]
    return (
        f"`{name}`",
        f"{count:,} {'on the faces' if on_faces else 'inside'}",
        *(f"{error * 1e3:.2f}" for error in errors),
        *(f"{intervals[key]:.1%}" for key in ("coverage", "coverage_at_peak")),
        f"{intervals['spearman']:.2f}",
    )


def speeds(model: surrogate.Model, matmul: float) -> Iterator[tuple]:
    points = random_points(model, 4096, False)
    calls = {
        "mean": model.predict,
        "mean and deviation": lambda x: model.predict(x, return_std=True),
        "mean, Gaussian-broadened": lambda x: model.predict(x, resolution=0.1),
        "derivatives": model.derivatives,
    }
    for label, call in calls.items():
        single = seconds(lambda call=call: call(points[0]), 201)
        batch = seconds(lambda call=call: call(points)) / len(points)
        yield label, f"{single * 1e6:.0f}", f"{batch * 1e6:.1f}", f"{batch / matmul:.5f}"


@click.command()
@click.option("--points", default=1000, help="Points inside the box; the faces get a third.")
def main(points: int) -> None:
    """Score and time the shipped models."""
    print("Errors in units of 1e-3; peaks are matched among the top five")
    header = "Mean row-RMSE", "Worst", "Peak height MAE", "Peak position MAE"
    cases = (points, False), (points // 3, True)
    rows = (accuracy(name, *case) for name in ("paper", "lorentzian") for case in cases)
    print_table(("Model", "Points", *header, "Coverage", "At the peak", "Spearman"), rows)
    matmul = matmul_seconds()
    print(f"`paper` on one core of {processor()}; a matmul takes {matmul * 1e3:.1f} ms")
    with threadpool_limits(1):
        header = "Prediction", "One call (µs)", "A spectrum in a batch (µs)", "Matmuls"
        print_table(header, speeds(surrogate.load("paper"), matmul))
    SCRATCH.mkdir(parents=True, exist_ok=True)
    grid = SCRATCH / "grid.h5"
    for flags in ([], ["--no-std"]):
        command = ["surrogate-predict", "--grid", "51", *flags]
        print(f"`{' '.join(command)}`: {run([*command, '-o', str(grid)]).seconds:.1f} s")
        grid.unlink()


if __name__ == "__main__":
    main()
