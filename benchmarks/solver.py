"""The solver's speed on one core: its three uses, a direct sum, and each stage against its floor.

python -m benchmarks.solver
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import scba
from scba.solver import steps
from scba.solver.kernels import filters
from scba.solver.kernels.simd import zeros
from scba.solver.kernels.transforms import add_hop, scratch_for, transform
from scba.solver.magnons import MagnonModes
from scba.solver.mesh import mesh

from . import direct_sum
from .timing import MATMUL_FLOPS, print_table, processor, seconds, true_matmul

PUBLISHED_SECONDS = 137  # a `paper` spectrum, in the logs of Lee, Carbone and Yin
MIDDLE_J = 0.6


def uses(matmul: float) -> Iterator[tuple]:
    sides = np.linspace(-0.5, 0.5, 4)
    grid = np.array(list(itertools.product(sides, sides, np.linspace(0.2, 1, 9))))
    scattered = np.random.default_rng(11).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (144, 3))
    for name, settings in scba.PRESETS.items():
        scba.spectra(grid[0], settings)
        cases = {
            "a grid": lambda s=settings: scba.spectra(grid, s),
            "scattered points": lambda s=settings: scba.spectra(scattered, s),
            "one point a call": lambda s=settings: [scba.spectra(p, s) for p in scattered],
            "scattered, with A at G, X and S": lambda s=settings: scba.spectra(
                scattered, s, scba.parse_momenta("G,X,S")
            ),
        }
        for case, work in cases.items():
            each = seconds(work, 1) / len(grid)
            yield f"`{name}`", case, f"{each * 1e3:.1f} ms", f"{each / matmul:.2f}"
    each = direct_seconds()
    yield "`paper`", "Numba direct sum", f"{each:.1f} s", f"{each / matmul:,.0f}"
    yield "`paper`", "published, on other hardware", f"{PUBLISHED_SECONDS} s", ""


def further_terms() -> Iterator[tuple]:
    """What each term and each request costs, in plain solves with the same magnon bandwidth."""
    settings = scba.Settings(128, 128, 0.05, 0.05, -6, 8, 701)
    electron = replace(settings, particle="electron")
    magnets = {"Jp": 0.01, "Jpp": 0.01, "Jc": 0.1, "Zc": 1.18, "ising": 0.02, "three_site": 1}
    cuprate = {"tp": -0.34, "tpp": 0.23, "J": 0.4}
    plain = cuprate | {"J": scba.Hamiltonian(**cuprate, **magnets).magnon_top / 2}
    k = np.random.default_rng(0).uniform(-1, 1, (200, 2))

    def every(energy: float) -> dict:
        return cuprate | magnets | {"phonon_energy": energy, "phonon_coupling": 3 * energy}

    cases = {
        "the magnetic terms and three-site hopping": (cuprate | magnets, settings),
        **{f"every term, g = 3Ω, Ω = {e}": (every(e), settings) for e in (0.05, 0.2, 0.5)},
        "the electron": (plain, electron),
        "the electron with every term, Ω = 0.2": (every(0.2), electron),
        "with 200 momenta off the mesh": (plain, settings, k),
        "the same at t′ = 0.4, t″ = −0.4, J = 1": ((0.4, -0.4, 1), settings, k),
    }
    work = {name: partial(scba.spectra, *arguments) for name, arguments in cases.items()}
    work["with the band"] = partial(scba.spectra, plain, settings, band=True)
    unit = partial(scba.spectra, plain, settings)
    for name, solve in work.items():
        solve()
        times = np.array([(seconds(solve, 1), seconds(unit, 1)) for _ in range(15)])
        each, ratio = np.median(times[:, 0]), np.median(times[:, 0] / times[:, 1])
        yield name, f"{each * 1e3:.1f} ms", f"{ratio:.2f}"


def direct_seconds() -> float:
    """A vectorised float32 sum with the authors' 1,201 steps of 0.01, from the cost of 100."""

    def run(count: int) -> None:
        energies = -6 + 0.01 * np.arange(count)
        direct_sum.self_energy((0, 0, MIDDLE_J), 128, 32, 0.01, energies, nodes=2, real=np.float32)

    run(2)
    return (seconds(lambda: run(110), 1) - seconds(lambda: run(10), 1)) / 100 * 1201


@numba.njit
def repeat_stage(stage, count, taps, lattice, points):
    """Do one stage's share of `count` steps of the march."""
    to_sites, to_points, to_pure, to_mixed = lattice
    work, scratch = filters.workspace(taps, points), scratch_for(to_sites)
    work.history[:] = 0
    a, b, c = zeros(len(taps.power)), zeros(len(taps.power)), zeros(len(taps.power))
    for n in range(count):
        if stage == 0:
            if n % filters.BLOCK == 0:
                work.heard[:] = n  # as if G reached every site
                filters.sum_history(taps, work, n, True)
            filters.sum_recent(taps, work, n)
            filters.listen(work, n)
        elif stage == 1:
            transform(to_sites, work.blocks, a, scratch)
            transform(to_points, a, work.blocks, scratch)
        else:
            for _ in range(2):
                add_hop(to_mixed, a, c, b)
                add_hop(to_pure, b, c, a)


def stages(matmul: float) -> Iterator[tuple]:
    """The operations and bytes that one of the finest steps needs, and the time that it takes."""
    whole = mesh(128, (0.0, 0.0))
    hamiltonian = scba.Hamiltonian(J=MIDDLE_J)
    sites, side = len(whole.sites(0)[0]), len(whole.axes[0].k)
    for name, settings in scba.PRESETS.items():
        step = float(steps.finest_step(hamiltonian, settings))
        taps = MagnonModes(hamiltonian, whole, settings.q_mesh).filters(step, 3.0)
        products = 3 * sites * (taps.last - taps.first + 1)
        needs = {  # operations, and bytes that do not fit in the first-level cache
            "magnon filters": (
                8 * products * 9 / 16,
                16 * products / filters.BLOCK + 3 * 16 * sites,
            ),
            "transforms": (4 * 3 * side**3, 4 * 8 * sites + 4 * 4 * side**2),
            "multiplying by γ": (4 * 2 * 5 * sites, 4 * 3 * 8 * sites),
        }
        for stage, (label, (flops, size)) in enumerate(needs.items()):
            arguments = taps, whole.lattice, 2 * whole.block
            repeat_stage(stage, 1, *arguments)
            each = seconds(lambda s=stage, a=arguments: repeat_stage(s, 4000, *a)) / 4000
            share = flops / each / (MATMUL_FLOPS / matmul)
            counts = f"{flops / 1e6:.2f}", f"{size / 1e3:,.0f}"
            rates = f"{share:.0%}", f"{size / each / 1e9:.0f}"
            yield f"`{name}`", label, *counts, f"{each * 1e6:.1f}", *rates


@threadpool_limits.wrap(1)
def main() -> None:
    matmul, kernel = true_matmul()
    print(f"{processor()}, one core; a matmul takes {matmul * 1e3:.1f} ms with the {kernel} kernel")
    print_table(("Preset", "Use", "A spectrum", "Matmuls"), uses(matmul))
    print_table(("A cuprate", "Time", "Plain solves"), further_terms())
    header = "Preset", "Stage", "MFLOP a step", "kB a step", "µs", "Of the matmul's rate", "GB/s"
    print_table(header, stages(matmul))


if __name__ == "__main__":
    main()
