"""Each command from start to exit, beside its Python call, on small and large inputs.

python -m benchmarks.commands
"""

import tempfile
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d

import scba
import surrogate

from .timing import print_table, run, seconds

COMMANDS = ["scba-generate", "scba-inspect", "scba-solve", "surrogate-fit", "surrogate-predict"]
COMMANDS += ["surrogate-evaluate", "surrogate-invert"]
SOLVE = "scba-solve --tp -0.34 --tpp 0.23 --J 0.4"
FIGURE = f"{SOLVE} --path G,M,X,G --plot bands.png -o result.h5"
LORENTZIAN = scba.preset("lorentzian")


def solve(path: str = "G,M,X,G", check: bool = False, **changes: float) -> None:
    solution = scba.solve(-0.34, 0.23, 0.4, **changes)
    solution.to_xarray(solution.path(path))
    scba.summary(solution, measure_error=check)


def fit(data: str, model: str, **options: int) -> tuple:
    flags = "".join(f" --{name} {value}" for name, value in options.items())
    command = f"surrogate-fit {data} --model {model}{flags} -o {model}.safetensors"
    return command, lambda: surrogate.fit(data, model, **options)


def photoemission(k: np.ndarray, energy: np.ndarray, counts: float) -> np.ndarray:
    """A cuprate's counts at these binding energies in eV."""
    settings = scba.Settings(128, 128, 0.1, 0.1, -8, 6, 1401, particle="electron")
    sharp = scba.spectra([-0.34, 0.23, 0.4], settings, k).spectral_function[0]
    broad = make_interp_spline(settings.omega, gaussian_filter1d(sharp, 30), 1, axis=1)
    spectra = broad((energy - 0.9) / 0.35)
    return np.random.default_rng(0).poisson(counts * (spectra / spectra.max() + 0.05))


def inversions() -> Iterator[tuple]:
    for side in (316, 1000):
        distance, energy = np.linspace(0.1, 1.1, side), np.linspace(-0.5, 1.3, side)
        counts = photoemission(np.outer(distance, [0.5**0.5] * 2), energy, 2e7 / side**2)
        cut = xr.DataArray(counts, {"kp": distance, "eV": energy})
        cut.to_netcdf("cut.nc", engine="h5netcdf")
        yield (
            f"invert, a raw cut of {side:,} × {side:,}",
            "surrogate-invert cut.nc --axis binding --cut G,M --k-unit pi",
            partial(surrogate.invert, cut, axis="binding", cut="G,M", k_unit="pi"),
        )
    for count in (3, 30):
        k, energy = np.random.default_rng(1).random((count, 2)), np.linspace(-0.5, 1.3, 181)
        curves, arguments = list(photoemission(k, energy, 10_000)), ""
        for i, (curve, (kx, ky)) in enumerate(zip(curves, k, strict=True)):
            np.savetxt(f"edc{i}.txt", np.column_stack([energy, curve]))
            arguments += f" edc{i}.txt --k {kx},{ky}"
        yield (
            f"invert, {count} EDCs together",
            f"surrogate-invert --axis binding --unit eV{arguments}",
            partial(surrogate.invert, energy, curves, axis="binding", k=k),
        )


def cases() -> Iterator[tuple]:
    """A label, a command and its Python call. Later cases read the files of earlier ones."""
    shipped, around = surrogate.load("paper"), scba.solve(-0.34, 0.23, 0.4).path("G,M,X,G")
    yield "solve, with a plot and a file", FIGURE, solve
    yield "solve, mesh 16", f"{SOLVE} --k-mesh 16 -o r.h5", lambda: solve(k_mesh=16)
    yield "solve, mesh 256", f"{SOLVE} --k-mesh 256 -o r.h5", lambda: solve(k_mesh=256)
    yield "solve, η = 0.005", f"{SOLVE} --eta 0.005 -o r.h5", lambda: solve(eta=0.005)
    yield "solve, `--check`", f"{SOLVE} --check -o r.h5", lambda: solve(check=True)
    askew = "G,(0.5,0.13)"
    yield "solve, a path off the mesh", f"{SOLVE} --path {askew} -o r.h5", lambda: solve(askew)
    for energy in (0.2, 0.05):
        yield (
            f"solve, a phonon with g = 0.4 and Ω = {energy}",
            f"{SOLVE} --phonon-coupling 0.4 --phonon-energy {energy} -o r.h5",
            partial(solve, phonon_coupling=0.4, phonon_energy=energy),
        )
    for flag in ("band", "zone"):
        for count in (10, 100):
            design, path = scba.sobol(count), f"{flag}{count}.h5"
            yield (
                f"generate `--{flag}`, {count} `lorentzian` points",
                f"scba-generate --preset lorentzian --sobol {count} --{flag} -o {path}",
                partial(scba.generate, f"again-{path}", design, LORENTZIAN, **{flag: True}),
            )
    yield (
        "generate, 125 points",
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
        "predict, a path on `arpes`, with a plot",
        "surrogate-predict --model arpes --at -0.34 0.23 0.4 --path G,M,X,G --plot map.png",
        lambda: surrogate.load("arpes").predict([-0.34, 0.23, 0.4], True, around),
    )
    for side in (46, 100):
        yield (
            f"predict, {side**3:,} points",
            f"surrogate-predict --grid {side} --no-std -o grid.h5",
            lambda side=side: shipped.predict(scba.grid(side).params),
        )
    yield (
        "inspect, 1,000,000 rows",
        "scba-inspect grid.h5",
        lambda: scba.survey_store(scba.open_store("grid.h5")),
    )
    yield from inversions()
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
