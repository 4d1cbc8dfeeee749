"""Time `surrogate.invert`, or measure its coverage and accuracy on curves with no further effects.

    python -m benchmarks.inversion               # timings
    python -m benchmarks.inversion --study 400   # coverage against the Cramér–Rao bound
    python -m benchmarks.inversion --hard 200    # coverage on broad peaks with counting noise
    python -m benchmarks.inversion --clean 50    # error on noise-free `lorentzian` spectra
    python -m benchmarks.inversion --edcs 20     # coverage for one to three EDCs
    python -m benchmarks.inversion --controls 50 # verdicts on curves that are no such spectrum

Studies run one fit on each core. The simulation shares no code with the fit:
it solves at the true η with a finer step, and convolves by a direct sum.
"""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from scipy.interpolate import CubicSpline

import scba
import surrogate

from .timing import on_all_cores, print_table, run

MAIN = ("t", "tp", "tpp", "J")
VERDICTS = ("ok", "unconstrained", "poor-fit")
POINTS = 300
CONTROLS = ("noise", "Gaussian", "Lorentzian", "step", "mirrored")
MOMENTA = np.array([[0.5, 0.5], [1, 0], [0.25, 0.25], [0.75, 0.25], [0.4, 0.4], [0.6, 0.1]])


@dataclass(frozen=True)
class Truth:
    """A sample and an instrument. Energies are in eV, but `eta` is in units of t."""

    t: float
    tp: float
    tpp: float
    J: float
    eta: float
    offset: float
    resolution: float

    def shape(self, energy, k=None, refine=1.0):
        """Return the spectrum of unit area at the hole energies `energy`."""
        settings = scba.Settings(128, 128, self.eta, self.eta, -9, 9, 1801, refine)
        result = scba.spectra(np.array([self.tp, self.tpp, self.J]) / self.t, settings, k)
        values = result.dos[0] if k is None else result.spectral_function[0, 0]
        spline = CubicSpline(self.offset + self.t * result.omega, values / self.t)
        deviates = np.linspace(-5, 5, 101)
        weights = np.exp(-(deviates**2) / 2)
        return (
            spline(energy[:, None] + deviates * self.resolution / 2.35482) @ weights / sum(weights)
        )


def draw(rng):
    t = rng.uniform(0.25, 0.5)
    ratios = rng.uniform([-0.5, 0, 0.2], [0, 0.5, 1])
    return Truth(t, *t * ratios, *rng.uniform([0.05, -0.5, 0.01], [0.15, 0.5, 0.08]))


def window(truth, partial, rng):
    """Return −6t to 6t; or from 0.3–0.8 eV before the first peak to 1–2 eV past it."""
    energy = truth.offset + truth.t * np.linspace(-6, 6, POINTS)
    if not partial:
        return energy
    y = truth.shape(energy)
    peaks = (y[1:-1] > y[:-2]) & (y[1:-1] > y[2:]) & (y[1:-1] > 0.2 * y.max())
    peak = energy[1 + peaks.argmax()]
    start = max(peak - rng.uniform(0.3, 0.8), truth.offset - 8 * truth.t)
    return np.linspace(start, min(peak + rng.uniform(1, 2), energy[-1]), POINTS)


def record(truth, energy, rng, k=None):
    """Return a curve with noise of 1% of its peak, and that noise over the intensity."""
    shape = truth.shape(energy, k, refine=1.5)
    ends = shape.max() * rng.uniform(0, 0.3, 2)
    noise = 0.01 * shape.max()
    curve = shape + np.linspace(*ends, len(energy)) + rng.normal(0, noise, len(energy))
    return 10 ** rng.uniform(-1, 4) * curve, noise


def cramer_rao(truth, energy, noise):
    """Return the bound on each main parameter's deviation, with intensity and background free."""
    columns = []
    for name in [*MAIN, "eta", "offset"]:
        step, value = 5e-4, getattr(truth, name)
        up, down = (replace(truth, **{name: value + s}).shape(energy) for s in (step, -step))
        columns.append((up - down) / (2 * step))
    design = np.column_stack([*columns, truth.shape(energy), np.ones_like(energy), energy]) / noise
    return np.sqrt(np.diag(np.linalg.inv(design.T @ design)))[:4].tolist()


def summarise(truth, *data, fit=surrogate.invert, axis="binding", **options):
    start = time.process_time()
    result = fit(*data, axis=axis, threads=1, **options)
    found = [result.parameters[name] for name in MAIN]
    return {
        "seconds": time.process_time() - start,
        "verdict": result.verdict,
        "reasons": result.reasons,
        "truth": [getattr(truth, name) for name in MAIN],
        **{key: [getattr(e, key) for e in found] for key in ("value", "low", "high", "deviation")},
    }


def plain(truth, *data, **options):
    return summarise(truth, *data, axis="hole", **options)


def dos_case(seed):
    """Odd seeds have a partial window."""
    rng = np.random.default_rng(seed)
    truth = draw(rng)
    energy = window(truth, seed % 2, rng)
    curve, noise = record(truth, energy, rng)
    row = plain(truth, energy, curve, resolution=truth.resolution)
    return row | {"group": "standard", "bound": cramer_rao(truth, energy, noise)}


def hard_case(seed):
    """Any signs, broad peaks, an uneven axis, counting noise, and the resolution not given."""
    rng = np.random.default_rng(seed)
    truth = draw(rng)
    tp, tpp = rng.choice([-1, 1], 2) * [truth.tp, truth.tpp]
    truth = replace(truth, tp=tp, tpp=tpp)
    energy = rng.uniform(*window(truth, seed % 2, rng)[[0, -1]], POINTS)
    shape = replace(truth, eta=rng.uniform(0.1, 0.4)).shape(energy, refine=1.5)
    counts = rng.poisson(10 ** rng.uniform(3, 4) * (shape / shape.max() + rng.uniform(0, 0.1)))
    return plain(truth, energy, counts) | {"group": "hard"}


def edc_case(seed):
    rng = np.random.default_rng(seed)
    truth, count = draw(rng), 1 + seed % 3
    energy, k = window(truth, False, rng), rng.permutation(MOMENTA)[:count]
    curves = [record(truth, energy, rng, [each])[0] for each in k]
    row = plain(truth, energy, curves, k=k, resolution=truth.resolution)
    return row | {"group": "single EDCs" if count == 1 else "sets of two or three EDCs"}


def clean_case(seed):
    """A `lorentzian` spectrum with no noise; t, the offset and all the rest are still fitted."""
    ratios = np.random.default_rng(seed).uniform([-0.5, 0, 0.2], [0, 0.5, 1])
    spectrum = scba.spectra(ratios, scba.preset("lorentzian"))
    return plain(Truth(1, *ratios, 0.11, 0, 0), spectrum.omega, spectrum.dos[0], unit="t")


def control_case(seed):
    """A curve that the model should not explain, fitted with or without the resolution."""
    rng = np.random.default_rng(seed)
    truth, kind = draw(rng), CONTROLS[seed % len(CONTROLS)]
    energy = window(truth, rng.integers(2), rng)
    x = (energy - rng.uniform(*np.quantile(energy, [0.2, 0.8]))) / rng.uniform(0.03, 0.5)
    shapes = {"noise": 0 * x, "Gaussian": np.exp(-(x**2) / 2), "Lorentzian": 1 / (1 + x**2)}
    shapes["step"] = np.tanh(x) / 2
    if kind == "mirrored":
        curve = record(truth, energy, rng)[0][::-1]
    else:
        curve = shapes[kind] + rng.normal(0, 0.01, POINTS)
    row = plain(truth, energy, curve, resolution=rng.choice([None, truth.resolution]))
    return row | {"group": kind}


def coverage(name, group):
    column = {key: np.array([r[key] for r in group]) for key in group[0] if key != "reasons"}
    truth, error = column["truth"], abs(column["value"] - column["truth"])
    free, is_ok = column["deviation"] > 0, column["verdict"] == "ok"
    inside = np.ma.array((column["low"] <= truth) & (truth <= column["high"]), mask=~free)
    off = error / np.where(free, column["deviation"], np.inf)

    def listed(values, form):
        return ", ".join("–" if x is None else format(x, form) for x in values.tolist())

    # The median of |x| is 0.6745 deviations.
    ratios = np.median(error / column["bound"], axis=0) / 0.6745 if "bound" in column else None
    medians = 1000 * np.ma.median(np.ma.array(error, mask=~free), axis=0)
    return {
        "Data": f"{len(group)} {name}",
        **{f"`{verdict}`": np.sum(column["verdict"] == verdict) for verdict in VERDICTS},
        "Coverage of t, t′, t″, J (%)": listed(100 * inside.mean(axis=0), ".3g"),
        "Of all": f"{100 * inside.mean():.1f}",
        "Furthest `ok`, in deviations": f"{off[is_ok].max():.1f}" if is_ok.any() else "",
        "Median errors (meV)": listed(medians, ".1f"),
        "Over the Cramér–Rao bound": "" if ratios is None else listed(ratios, ".2f"),
        "Seconds: median, longest": listed(np.quantile(column["seconds"], [0.5, 1]), ".1f"),
    }


def print_coverage(rows):
    """Print a line for each group of `rows`, without the columns that all leave empty."""
    groups = dict.fromkeys(row["group"] for row in rows)
    lines = [coverage(name, [row for row in rows if row["group"] == name]) for name in groups]
    keys = [key for key in lines[0] if any(line[key] != "" for line in lines)]
    print_table(keys, ([line[key] for key in keys] for line in lines))


def run_studies(studies, counts, first_seed):
    """Run the cases of each study, and print one table for each that has any."""
    for parts, report in studies:
        rows = [
            row
            for name, case in parts.items()
            if counts[name]
            for row in on_all_cores(case, range(first_seed, first_seed + counts[name]))
        ]
        if rows:
            report(rows)


def print_clean(rows):
    value, truth = (np.array([row[key] for row in rows]) for key in ("value", "truth"))
    error = value[:, 1:] / value[:, :1] - truth[:, 1:]
    figures = np.mean(error**2), abs(error).max(), abs(value[:, 0] - 1).max()
    print_table(
        ["Noise-free spectra", "MSE of (t′, t″, J)/t", "Largest error", "The same in t", "`ok`"],
        [[len(rows), *(f"{x:.1e}" for x in figures), sum(r["verdict"] == "ok" for r in rows)]],
    )


def print_controls(rows):
    lines = []
    for kind in dict.fromkeys(row["group"] for row in rows):
        group = [row for row in rows if row["group"] == kind]
        counts = (sum(row["verdict"] == verdict for row in group) for verdict in VERDICTS)
        lines.append([kind, *counts, f"{max((row['seconds'] for row in group), default=0):.1f}"])
    print_table(["Data", *(f"`{verdict}`" for verdict in VERDICTS), "Longest, in seconds"], lines)


def print_timings(folder):
    """Time the command, start-up included, after one run that fills the compiler's cache."""
    rng = np.random.default_rng(0)
    truth = Truth(0.35, -0.11, 0.08, 0.14, 0.1, 0.2, 0.03)

    def save(name, points, k=None):
        energy = np.linspace(-1.9, 2.3, points)
        np.savetxt(folder / name, np.column_stack([energy, record(truth, energy, rng, k)[0]]))
        return name

    def timed(arguments):
        command = f"surrogate-invert {arguments} --axis hole --resolution 0.03"
        result = run(command.split(), folder)
        verdict = result.output.split("Verdict: ")[1].split()[0]
        return f"{result.seconds:.1f}", f"{result.megabytes:.0f}", verdict

    dos = save("dos.txt", POINTS)
    edcs = [
        save(f"edc{i}.txt", POINTS, [k]) for i, k in enumerate([(0.5, 0.5), (1, 0), (0.4, 0.4)])
    ]
    jobs = {
        f"DOS, {POINTS} points": dos,
        "The same, with JSON and plot": f"{dos} --json fit.json --plot fit.png",
        "DOS, 100,000 points": save("long.txt", 100_000),
        "One EDC": f"{edcs[0]} --k 0.5,0.5",
        "Three EDCs, one off the mesh": " ".join(edcs) + " --k 0.5,0.5 --k 1,0 --k 0.4,0.4",
    }
    timed(dos)
    rows = ([name, *timed(arguments)] for name, arguments in jobs.items())
    print_table(["`surrogate-invert`", "Seconds", "Peak MB", "Verdict"], rows)


@click.command(help=__doc__)
@click.option("--study", default=0, help="DOS curves for the coverage study.")
@click.option("--hard", default=0, help="DOS curves with broad peaks and counting noise.")
@click.option("--edcs", default=0, help="Sets of EDCs.")
@click.option("--clean", default=0, help="Noise-free spectra.")
@click.option("--controls", default=0, help="Curves of other shapes.")
@click.option("--first-seed", default=10_000)
def main(first_seed, **counts):
    studies = [
        ({"study": dos_case, "hard": hard_case, "edcs": edc_case}, print_coverage),
        ({"clean": clean_case}, print_clean),
        ({"controls": control_case}, print_controls),
    ]
    run_studies(studies, counts, first_seed)
    if not any(counts.values()):
        with TemporaryDirectory() as folder:
            print_timings(Path(folder))


if __name__ == "__main__":
    main()
