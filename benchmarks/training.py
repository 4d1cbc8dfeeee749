"""The default fit of a small file as a whole command: quiet, beside other jobs, and in the demo.

python -m benchmarks.training
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import scba
import surrogate
from scba.support.resources import core_count
from surrogate import metrics

from .shipped import random_points
from .timing import ONE_THREAD, matmul_seconds, print_table, run

DESIGNS = {"--sample 1326": scba.sample(1326), "--sobol 1326": scba.sobol(1326)}
#: Fits that are cut short, so that they end under load too.
SHORTENED = {"poles": "--epochs 40", "dkl-svgp": "--epochs 3", "ffnn-large": "--epochs 25"}


def default_fits(folder: Path) -> Iterator[tuple]:
    points = random_points(surrogate.load("paper"), 1000, False)
    truth = scba.spectra(points).dos
    for label, design in DESIGNS.items():
        (folder / "spectra.h5").unlink(missing_ok=True)
        scba.generate(folder / "spectra.h5", design)
        fit(folder, "--epochs 1")  # compiles the kernels
        elapsed = fit(folder)
        found = surrogate.load(folder / "model.safetensors").predict(points, extrapolate=True)
        error = metrics.error_scores(truth, found)["mean_rmse"]
        cost = f"{elapsed:.1f}", f"{round(elapsed / matmul_seconds(), -1):,.0f}"
        yield f"`{label}`", *cost, f"{error * 1e3:.2f}"


def fit(folder: Path, options: str = "", **variables: str) -> float:
    command = f"surrogate-fit spectra.h5 -o model.safetensors --device cpu {options}"
    return run(command.split(), folder, **variables).seconds


@contextmanager
def other_jobs(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            job = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(job.kill)
        yield


def under_load(folder: Path) -> Iterator[tuple]:
    for model, shorter in SHORTENED.items():
        options, ratios = f"--model {model} {shorter}", []
        for jobs in (core_count() // 2, 2 * core_count()):
            with other_jobs(jobs):
                ratios.append(f"{fit(folder, options) / fit(folder, options, **ONE_THREAD):.2f}")
        yield f"`{model} {shorter}`", *ratios


def main() -> None:
    Path("runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="runs") as name:
        header = "Default fit of", "Seconds", "Matmuls", "Error at 1,000 new points (1e-3)"
        print_table(header, default_fits(Path(name)))
        header = "Time over that with one thread", "Half the cores busy", "Two jobs on each core"
        print_table(header, under_load(Path(name)))
        demo = run(["make", "demo", f"DEMO={name}/demo"])
        print(f"`make demo`: {demo.seconds:.1f} s\n{demo.output}")


if __name__ == "__main__":
    main()
