"""The solver's error against a much finer step, on the presets and far from them.

python -m benchmarks.accuracy [--points 300] [--cases 2000]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

import scba
from scba.solver.band import BandSolver
from scba.solver.hole import Hole
from tests import random_cases

from .timing import on_all_cores, print_table, seconds

FINER = 3
MOMENTA = [(0, 0), (1, 0), (0.5, 0.5)]
CASES = {  # changes to the `lorentzian` preset, and J
    "mesh 16": ({"k_mesh": 16}, 0.4),
    "mesh 96": ({"k_mesh": 96}, 0.4),
    "mesh 256": ({"k_mesh": 256}, 0.4),
    "mesh 256, q mesh 16": ({"k_mesh": 256, "q_mesh": 16}, 0.4),
    "η = 0.005": ({"eta": 0.005}, 0.4),
    "η = 0.05": ({"eta": 0.05}, 0.4),
    "η = 0.3": ({"eta": 0.3}, 0.4),
    "J = 0.05": ({}, 0.05),
    "J = 2": ({}, 2.0),
    "3,001 energies": ({"n_omega": 3001}, 0.4),
}
VARIATIONS = {"twice the mesh": (256, 1), "half the η": (128, 2)}  # of the band


def errors(points: np.ndarray, settings: scba.Settings) -> tuple[np.ndarray, float, float]:
    """Errors of the DOS, and the largest of A over its peak and of E."""
    own = scba.spectra(points, settings, MOMENTA)
    fine = scba.spectra(points, replace(settings, refine=FINER), MOMENTA)
    of_a = np.abs(own.spectral_function - fine.spectral_function).max(axis=2)
    # A resonance's root can jump from one wiggle of Σ to another.
    sharp = fine.qp_weight * fine.qp_damping < 2 * settings.eta
    of_e = np.abs(own.qp_energy - fine.qp_energy)[sharp].max(initial=0)
    return own.dos - fine.dos, (of_a / fine.spectral_function.max(axis=2)).max(), of_e


def presets(count: int) -> Iterator[tuple]:
    points = np.random.default_rng(300).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))
    for name, settings in scba.PRESETS.items():
        each = on_all_cores(partial(errors, settings=settings), points)
        dos, of_a, of_e = (np.vstack(column) for column in zip(*each, strict=True))
        values = np.sqrt((dos**2).mean(axis=1)).mean(), np.abs(dos).max(), of_a.max(), of_e.max()
        yield f"`{name}`", *(f"{value:.1e}" for value in values)


def cases() -> Iterator[tuple]:
    hoppings = np.random.default_rng(8).uniform(-0.5, 0.5, (3, 2))
    for name, (changes, J) in CASES.items():
        points, settings = np.c_[hoppings, [J] * 3], scba.preset("lorentzian", **changes)
        dos, of_a, _ = errors(points, settings)
        each = seconds(lambda p=points, s=settings: scba.spectra(p, s)) / len(points)
        yield name, f"{each * 1e3:.1f} ms", f"{np.abs(dos).max():.0e}", f"{of_a:.0e}"


def anywhere(count: int) -> Iterator[tuple]:
    """Random Hamiltonians, meshes and η, far outside the papers' box."""
    for extended, name in enumerate(("t′, t″ and J", "with further terms")):
        cases = (random_cases.case(seed, extended) for seed in range(count))
        dos, of_a, least = np.array(
            on_all_cores(random_cases.step_error, *zip(*cases, strict=True))
        ).T
        yield name, count, f"{dos.max():.2%}", f"{of_a.max():.2%}", np.count_nonzero(least < 0)


def interpolation_errors(
    hamiltonian: scba.Hamiltonian, size: int, eta: float, k: np.ndarray
) -> np.ndarray:
    window = hamiltonian.bounds[0] - 1, hamiltonian.bounds[1] + 3
    settings = scba.Settings(size, size, eta, eta, *window, 801, particle="electron")
    hole = Hole(hamiltonian, settings)
    values = hole.green(k, settings.omega).imag
    with mock.patch("scba.solver.hole._SMALLEST_MESH", 9999):
        exact = hole.green(k, settings.omega).imag
    return np.abs(values - exact).max(axis=1) / np.abs(exact).max(axis=1)


def momenta(count: int) -> Iterator[tuple]:
    """The electron's interpolated A against solves of its own, at two momenta each."""
    rng = np.random.default_rng(7)
    box = rng.uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))
    wide = [random_cases.case(seed, True)[0] for seed in range(10_000, 10_000 + 4 * count)]
    groups = {
        "The papers' box, default settings": [(scba.Hamiltonian(*p), 128, 0.05) for p in box],
        "Any terms, meshes 16 to 48, η 0.05 to 0.3": [
            (h, 16 * int(rng.integers(1, 4)), rng.uniform(0.05, 0.3)) for h in wide
        ],
    }
    for name, cases in groups.items():
        k = rng.uniform(-1, 1, (len(cases), 2, 2))
        errors = np.ravel(on_all_cores(interpolation_errors, *zip(*cases, strict=True), k))
        yield (
            name,
            len(errors),
            f"{np.count_nonzero(errors) / len(errors):.0%}",
            f"{max(errors):.1e}",
        )


def band_changes(point: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """The changes of the width and of each pole's Z, over what is allowed, for each variation."""
    own = BandSolver(scba.Hamiltonian(*point), 128)
    poles, result = own.on_mesh[own.on_mesh.well_defined], []
    for size, sharpen in VARIATIONS.values():
        other = BandSolver(scba.Hamiltonian(*point), size, 1, sharpen)
        width = abs(other.width - own.width) / max(0.03 * own.width, own.width_error)
        change = np.abs(other.at(poles.k).weight - poles.weight)
        result.append((width, change / np.maximum(0.03 * poles.weight, poles.weight_error)))
    return result


def bands(count: int) -> Iterator[tuple]:
    """How often a change of the band exceeds both 3% and its stated error."""
    points = np.random.default_rng(100).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))
    for name, *changes in zip(VARIATIONS, *on_all_cores(band_changes, points), strict=True):
        ratios = map(np.hstack, zip(*changes, strict=True))
        yield name, *(f"{np.sum(~(r < 1)):,} of {len(r):,}" for r in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=300)
    parser.add_argument("--cases", type=int, default=2000)
    options = parser.parse_args()
    header = "Preset", "DOS, mean RMS", "DOS, largest", "A over its peak, largest", "E, largest"
    print_table(header, presets(options.points))
    print_table(("`lorentzian` with", "A spectrum", "DOS error", "A error over its peak"), cases())
    header = "Random cases", "Count", "DOS, largest", "A, largest", "Negative"
    print_table(header, anywhere(options.cases))
    print_table(("Off the mesh", "Momenta", "Interpolated", "Largest error"), momenta(100))
    print_table(("The band with", "Bandwidths beyond", "Weights beyond"), bands(100))


if __name__ == "__main__":
    main()
