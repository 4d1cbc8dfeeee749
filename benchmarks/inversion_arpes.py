"""Measure the fit's verdicts and intervals on simulated photoemission with a cuprate's troubles.

    python -m benchmarks.inversion_arpes --cuts 40      # pairs of cuts, with every effect
    python -m benchmarks.inversion_arpes --dos 100 --edcs 20   # random mixes of the effects
    python -m benchmarks.inversion_arpes --peaks 40     # tables of peak positions
    python -m benchmarks.inversion_arpes --phonon 12    # the solver's own phonon, not a ladder
    python -m benchmarks.inversion_arpes --ring 8       # ring exchange, left out or given
    python -m benchmarks.inversion_arpes --controls 24  # data that are no such spectrum

Studies run one fit on each core.
"""

import click
import numpy as np
import xarray as xr

import surrogate

from . import inversion_arpes_data as simulated
from .inversion import print_controls, print_coverage, run_studies, summarise
from .inversion_arpes_data import LATTICE, LINES, Pair

KNOWN = ("nothing", "J", "t")
MOMENTA = np.array([[0.5, 0.5], [1, 0], [0.3, 0.3], [0.75, 0.25], [0.65, 0.65], [0.6, 0.1]])
CONTROLS = ("noise", "Gaussian", "Lorentzian", "skewed peak", "Fermi edge", "metal's cut")


def fit_cuts(sample, energy, distances, counts, **options):
    cuts = [
        xr.DataArray(values.T, {"eV": -energy, "k": distance * np.pi / LATTICE})
        for distance, values in zip(distances, counts, strict=True)
    ]
    options |= {"cut": list(LINES)[: len(cuts)], "lattice": LATTICE}
    return summarise(sample, cuts, axis="e-ef", resolution=sample.resolution, **options)


def fit_pair(pair, rng, **options):
    counts = list(map(rng.poisson, pair.means()))
    return fit_cuts(pair.sample, pair.energy, pair.distances, counts, **options)


def cut_case(seed):
    rng = np.random.default_rng(seed)
    pair = Pair.draw(rng)
    return fit_pair(pair, rng) | {"group": "pairs of cuts", "bound": pair.cramer_rao()}


def curve_case(seed, edcs=0, solver_phonon=False):
    """Each effect is there or not at random, and t or J may be known."""
    rng = np.random.default_rng(seed)
    envelope, shirley, foot, shift, tilt, tip, spikes, resolved = rng.random(8) < 0.6
    sample = simulated.draw_sample(rng, envelope, solver_phonon)
    energy = np.arange(-0.5, rng.uniform(0.9, 1.4), 0.01)
    k = rng.permutation(MOMENTA)[:edcs] + rng.uniform(-0.02, 0.02, (edcs, 2))
    curves = []
    for fine in sample.edcs(k) if edcs else sample.dos(tip * rng.random()):
        basis = simulated.draw_scan(rng, shift, shirley, tilt).basis(fine[None], energy)
        (amplitudes,) = simulated.draw_amplitudes(rng, basis, 10 ** rng.uniform(3.3, 4.5), foot)
        curves.append(rng.poisson(amplitudes @ basis[0]).astype(float))
        curves[-1][rng.choice(len(energy), 2)] += spikes * curves[-1].max() * rng.uniform(0.3, 2, 2)
    known = KNOWN[seed % 3]
    options = {
        "k": k if edcs else None,
        "fix": {} if known == "nothing" else {known: getattr(sample, known)},
        "resolution": sample.resolution if resolved else None,
    }
    return summarise(sample, energy, curves, **options)


def mixed_dos_case(seed):
    return curve_case(seed) | {"group": "DOS curves"}


def mixed_edc_case(seed):
    return curve_case(seed, edcs=2 + seed % 2) | {"group": "sets of two or three EDCs"}


def phonon_case(seed):
    if seed % 4 < 2:
        row = curve_case(seed, 3 * (seed % 4), solver_phonon=True)
        return row | {"group": "DOS curves or sets of EDCs"}
    rng, counts = np.random.default_rng(seed), 1000 if seed % 4 == 2 else 100
    return fit_pair(Pair.draw(rng, True, counts), rng) | {
        "group": f"pairs of cuts, {counts} counts"
    }


def ring_case(seed):
    """La₂CuO₄'s Jc and Zc (Coldea et al.). Two seeds share their data, and the second is told."""
    rng, is_told = np.random.default_rng(seed // 2), seed % 2
    pair = Pair.draw(rng, Jc=0.038, Zc=1.18)
    told = {"fix": {"Zc": 1.18}, "priors": {"Jc": (rng.normal(0.038, 0.008), 0.008)}}
    row = fit_pair(pair, rng, **told if is_told else {})
    return row | {"group": f"pairs of cuts, Jc and Zc {'given' if is_told else 'left out'}"}


def peak_case(seed):
    """Eight peaks on each line, ±8 meV. J has a prior of ±5 meV; half also have t fixed."""
    rng = np.random.default_rng(seed)
    sample = simulated.draw_sample(rng, envelope=False)
    ranges = rng.uniform([[0.26, 0.85], [0.05, 0.67]], [[0.34, 0.95], [0.1, 0.72]])
    lines = zip(LINES, ranges, strict=True)
    k = np.vstack([simulated.momenta(line, np.linspace(*ends, 8)) for line, ends in lines])
    energy = simulated.peak_positions(sample, k) + rng.normal(0, 0.008, len(k))
    options = {
        "fit": surrogate.invert_dispersion,
        "resolution": sample.resolution,
        "fix": {"t": sample.t} if seed % 2 else {},
        "priors": {"J": (rng.normal(sample.J, 0.005), 0.005)},
    }
    row = summarise(sample, k, energy, 0.008 if seed % 4 < 3 else None, **options)
    return row | {"group": f"tables of peaks, t {'fixed' if seed % 2 else 'free'}"}


def arpes_control_case(seed):
    """Counts that the model should not explain. Every second round has J fixed."""
    rng = np.random.default_rng(seed)
    sample, kind = simulated.draw_sample(rng), CONTROLS[seed % len(CONTROLS)]
    energy = np.linspace(-0.5, 1, 151)
    occupied = 1 / (1 + np.exp(-energy / 0.012))
    if kind == "metal's cut":
        distance = np.linspace(0.2, 1.05, 21)
        band = rng.uniform(0.2, 0.4) * (4 * np.cos(np.pi * distance[:, None] / 2**0.5) - 1)
        width = rng.uniform(0.03, 0.08) + rng.uniform(0, 0.5) * energy**2
        shape = occupied * (width / ((energy - band) ** 2 + width**2) + 0.5)
        counts = rng.poisson(1000 * shape / shape.max() + 10)
        return fit_cuts(sample, energy, [distance], [counts]) | {"group": kind}
    x = (energy - rng.uniform(0, 0.5)) / rng.uniform(0.04, 0.25)
    shapes = [0 * x, np.exp(-(x**2) / 2), 1 / (1 + x**2), np.exp(1 - x - np.exp(-x)), occupied]
    counts = rng.poisson(5000 * shapes[CONTROLS.index(kind)] + 200)
    fix = {"J": sample.J} if seed // len(CONTROLS) % 2 else {}
    return summarise(sample, energy, counts, resolution=sample.resolution, fix=fix) | {
        "group": kind
    }


@click.command(help=__doc__)
@click.option("--cuts", default=0, help="Pairs of cuts.")
@click.option("--dos", default=0, help="DOS curves.")
@click.option("--edcs", default=0, help="Sets of two or three EDCs.")
@click.option("--peaks", default=0, help="Tables of 16 peak positions.")
@click.option("--phonon", default=0, help="Curves and pairs of cuts with the solver's own phonon.")
@click.option("--ring", default=0, help="Fits of pairs of cuts with ring exchange.")
@click.option("--controls", default=0, help="Curves and cuts of other shapes.")
@click.option("--first-seed", default=12_000)
def main(first_seed, **counts):
    usual = {"cuts": cut_case, "dos": mixed_dos_case, "edcs": mixed_edc_case, "peaks": peak_case}
    studies = [
        (usual, print_coverage),
        ({"phonon": phonon_case}, print_coverage),
        ({"ring": ring_case}, print_coverage),
        ({"controls": arpes_control_case}, print_controls),
    ]
    run_studies(studies, counts, first_seed)


if __name__ == "__main__":
    main()
