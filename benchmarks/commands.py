"""Each command from start to exit, beside its Python call, on small and large inputs.

python -m benchmarks.commands
"""

import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np

import scba
import surrogate

from .timing import print_table, run, seconds

COMMANDS = ["scba-generate", "scba-inspect", "scba-solve", "surrogate-fit", "surrogate-predict"]
COMMANDS += ["surrogate-evaluate", "surrogate-invert"]
SOLVE = "scba-solve --tp -0.34 --tpp 0.23 --J 0.4"
FIGURE = f"{SOLVE} --path G,M,X,G --plot bands.png -o result.h5"


def solve(path: str = "G,M,X,G", check: bool = False, **changes: float) -> None:
    solution = scba.solve(-0.34, 0.23, 0.4, **changes)
    solution.to_xarray(solution.path(path))
    scba.summary(solution, measure_error=check)


def fit(data: str, model: str, **options: int) -> tuple:
    flags = "".join(f" --{name} {value}" for name, value in options.items())
    command = f"surrogate-fit {data} --model {model}{flags} -o {model}.safetensors"
    return command, lambda: surrogate.fit(data, model, **options)


def cases() -> Iterator[tuple]:
    """A label, a command and its Python call. Later cases read the files of earlier ones."""
    shipped = surrogate.load("paper")
    yield "solve, with a plot and a file", FIGURE, solve
    yield "solve, mesh 16", f"{SOLVE} --k-mesh 16 -o r.h5", lambda: solve(k_mesh=16)
    yield "solve, mesh 256", f"{SOLVE} --k-mesh 256 -o r.h5", lambda: solve(k_mesh=256)
    yield "solve, η = 0.005", f"{SOLVE} --eta 0.005 -o r.h5", lambda: solve(eta=0.005)
    yield "solve, `--check`", f"{SOLVE} --check -o r.h5", lambda: solve(check=True)
    askew = "G,(0.5,0.13)"
    yield "solve, a path off the mesh", f"{SOLVE} --path {askew} -o r.h5", lambda: solve(askew)
    yield (
        "generate, 125 points, one process",
        "scba-generate --sample 125 -o small.h5",
        lambda: scba.generate("again.h5", scba.sample(125)),
    )
    for model in ("knn", "krr"):
        yield f"fit `{model}`, 100 spectra", *fit("small.h5", model)
    for model in ("ffnn", "poles", "dkl-svgp"):  # the call would only repeat a long training
        yield f"fit `{model}`, 100 spectra", fit("small.h5", model)[0], None
    yield (
        "evaluate `poles`, 125 spectra",
        "surrogate-evaluate small.h5 poles.safetensors -o report.html",
        lambda: surrogate.evaluate("small.h5", surrogate.load("poles.safetensors")),
    )
    yield (
        "predict, 1 point",
        "surrogate-predict --at -0.34 0.23 0.4 -o one.csv",
        lambda: shipped.predict([-0.34, 0.23, 0.4], return_std=True),
    )
    yield (
        "predict, 1,000,000 points",
        "surrogate-predict --grid 100 --no-std -o grid.h5",
        lambda: shipped.predict(scba.grid(100).params),
    )
    yield (
        "inspect, 1,000,000 rows",
        "scba-inspect grid.h5",
        lambda: scba.survey_store(scba.open_store("grid.h5")),
    )
    # Only the time matters here, so predicted spectra stand in for solved ones.
    for rows in (10_000, 100_000):
        params = scba.sample(rows * 5 // 4).params
        np.savez("large.npz", params=params, dos=shipped.predict(params))
        yield f"fit `knn`, {rows:,} spectra", *fit("large.npz", "knn")
        for model in ("ffnn", "poles"):
            yield f"fit `{model}`, 2 epochs of {rows:,}", *fit("large.npz", model, epochs=2)
    yield (
        "evaluate `poles`, 125,000 spectra",
        "surrogate-evaluate large.npz poles.safetensors -o report.html",
        lambda: surrogate.evaluate("large.npz", surrogate.load("poles.safetensors")),
    )


def rows() -> Iterator[tuple]:
    slowest = max(seconds(lambda name=name: run([name, "--help"])) for name in COMMANDS)
    yield "`--help`, the slowest command", f"{slowest:.2f}", "", ""
    cold = run(FIGURE.split(), NUMBA_CACHE_DIR=str(Path("empty").resolve()))
    yield (
        "solve, the first run after installing",
        f"{cold.seconds:.1f}",
        "",
        f"{cold.megabytes:.0f}",
    )
    solve()
    for label, command, call in cases():
        result = run(command.split())
        in_python = f"{seconds(call, 1):.2g}" if call else ""
        yield label, f"{result.seconds:.1f}", in_python, f"{result.megabytes:.0f}"


def main() -> None:
    Path("runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=Path("runs").resolve()) as folder, chdir(folder):
        print_table(("Case", "Command (s)", "Python call (s)", "Command (MB)"), rows())


if __name__ == "__main__":
    main()
