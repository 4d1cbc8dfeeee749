"""Σ(k, ω) on a mesh: the stretches of the march that give it, and what is read from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scba.settings import Settings
from scba.support.jit import kernel

from . import steps
from .kernels.interpolation import NODES, mix_rows, weights
from .kernels.march import BLOCK, Limits, march
from .kernels.simd import LANES, empty, load, padded, pairs, reciprocal, store
from .kernels.transforms import Field
from .magnons import filters
from .mesh import Floats, Integers, Mesh

# Each solve takes and frees a few megabytes. glibc returns them to the system, at a tenth of the
# solve's time in page faults, unless it has seen a larger block freed: see mallopt(3).
np.empty(30 << 20, np.uint8)


def bare_band(tp: float, tpp: float, cos_x: Floats, cos_y: Floats) -> Floats:
    """ε_k = 4t′ cos kx cos ky + 2t″ (cos 2kx + cos 2ky)."""
    return 4 * tp * cos_x * cos_y + 4 * tpp * (cos_x**2 + cos_y**2 - 1)


@dataclass(frozen=True)
class Stretch:
    """Σ at the energies ``start + n · step``; it serves those from `lowest` to the next stretch."""

    start: float
    step: float
    depth: float
    lowest: float
    sigma: Field


class SelfEnergy:
    """The solution of the SCBA equations on one mesh, for energies up to `top`.

    The march takes long steps below the band, the finest ones from just under its minimum, and
    doubles them where the continuum is smooth enough. It returns to the finest if G sharpens again.
    """

    def __init__(self, params: Floats, mesh: Mesh, settings: Settings, top: float) -> None:
        tp, tpp, self._J = map(float, params)
        self.mesh, self._settings, self.top = mesh, settings, top
        self.bare = bare_band(tp, tpp, *mesh.cos)
        self._bare = empty(len(self.bare))
        self._bare[:] = self.bare
        self.stretches: list[Stretch] = []
        self._finest = float(steps.finest_step(self._J, settings))
        self._coarsest = max(float(steps.coarsest_step(self._J)) / settings.refine, self._finest)
        energy = float(steps.starting_energy(tp, tpp, self._J, settings))
        step = self._coarsest if self._coarsest > 1.5 * self._finest else self._finest
        stay_fine_to = energy
        while energy < top:
            reached, too_rough = self._march(energy, step, stay_fine_to)
            if too_rough:
                stay_fine_to = reached
            energy = max(energy, reached - NODES // 2 * step)
            step = self._finest if too_rough else 2 * step

    def _march(self, energy: float, step: float, stay_fine_to: float) -> tuple[float, bool]:
        """Add a stretch from `energy` on. Return its last energy, and if it ended too rough."""
        mesh, settings, sharpest = self.mesh, self._settings, step == self._finest
        depth = steps.pole_depth(step, sharpest, settings)
        taps = filters(mesh, settings.q_mesh, 2 * self._J / step, depth)
        known = padded(taps.last, BLOCK)
        origin = settings.omega_min
        start = origin + (math.floor((energy - origin) / step) - known + 1) * step
        rows = math.ceil((self.top - start) / step) + NODES // 2 + 2
        sigma = empty(rows * len(self.bare)).reshape(rows, -1)
        self._resample(start + step * np.arange(known), sigma)

        allowed = steps.ROUGHNESS_IN_CONTINUUM / settings.refine**4
        rough = allowed if self.stretches else steps.ROUGHNESS_BELOW_BAND / settings.refine**4
        # Doubling must leave a smooth history, and enough of the way to repay its filters.
        patience = max(known, math.ceil((stay_fine_to - start) / step))
        worthwhile = 2 * step <= self._coarsest * (1 + 1e-9) and rows > 3 * known
        limits = Limits(math.inf if sharpest else rough, worthwhile * allowed / 2, patience)
        lattice = mesh.to_sites, mesh.to_points, mesh.to_pure, mesh.to_mixed
        z = complex(start, settings.eta)
        rows, too_rough = march(sigma, known, z, step, self._bare, taps, lattice, limits)
        self.stretches.append(Stretch(start, step, depth, energy, sigma[:rows]))
        return start + (rows - 1) * step, too_rough

    def _pieces(self, omega: Floats) -> Iterator[tuple[slice, Field, Integers, Field]]:
        """For ascending energies: those that each stretch serves, its Σ, and their weights."""
        ends = np.searchsorted(omega, [stretch.lowest for stretch in self.stretches] + [np.inf])
        for stretch, low, high in zip(self.stretches, ends, ends[1:], strict=False):
            if low < high:
                places = (omega[low:high] - stretch.start) / stretch.step
                firsts, shares = weights(places, 0, len(stretch.sigma) - 1, stretch.depth)
                yield slice(low, high), stretch.sigma, firsts, shares

    def _resample(self, omega: Floats, out: Field) -> None:
        out[: np.searchsorted(omega, self.stretches[0].lowest if self.stretches else np.inf)] = 0
        for part, sigma, firsts, shares in self._pieces(omega):
            _resample(sigma, firsts, shares, out[part])

    def at(self, omega: Floats, points: Integers) -> NDArray[np.complex64]:
        """Σ at ascending energies for some of the mesh's points, with shape (points, energies)."""
        result = np.empty((len(points), len(omega)), np.complex64)
        for part, sigma, firsts, shares in self._pieces(omega):
            _resample_points(sigma, firsts, shares, points, result[:, part])
        return result

    def dos(self, omega: Floats, final_eta: float) -> Floats:
        """The mean of A(k, ω) over the mesh, at ascending energies."""
        result = np.empty(len(omega))
        share = (self.mesh.weight * (-1j / np.pi)).astype(np.complex64)
        for part, sigma, firsts, shares in self._pieces(omega):
            z = omega[part] + 1j * final_eta
            _dos(sigma, firsts, shares, z, self._bare, share, result[part])
        return result

    def lowest_roots(self, points: Integers) -> Floats:
        """E, Z and −Im Σ at the lowest root of ω − ε − Re Σ for each point; NaN if above `top`."""
        result = np.full((3, len(points)), np.nan)
        highs = [stretch.lowest for stretch in self.stretches[1:]] + [self.top]
        for s, high in zip(self.stretches, highs, strict=True):
            rows = math.floor((s.lowest - s.start) / s.step), math.ceil((high - s.start) / s.step)
            _roots(s.sigma, s.start, s.step, s.depth, rows, self.bare, points, result)
        return result


@kernel
def _resample(sigma: Field, firsts: Integers, shares: Field, out: Field) -> None:
    for n, first in enumerate(firsts):
        mix_rows(sigma, first, shares[n], out[n])


@kernel
def _resample_points(
    sigma: Field, firsts: Integers, shares: Field, points: Integers, out: Field
) -> None:
    for n, first in enumerate(firsts):
        for i, point in enumerate(points):
            total = base = np.complex128(sigma[first, point])  # spares Z the weights' rounding
            for j in range(1, NODES):
                total += shares[n, j] * (sigma[first + j, point] - base)
            out[i, n] = total


@kernel
def _dos(
    sigma: Field, firsts: Integers, shares: Field, z: Field, bare: Field, share: Field, out: Floats
) -> None:
    row = np.empty(sigma.shape[1], np.complex64)
    for n, first in enumerate(firsts):
        mix_rows(sigma, first, shares[n], row)
        total = pairs(0, 0)
        for p in range(0, len(row), LANES):
            green = reciprocal(pairs(z[n].real, z[n].imag) - load(bare, p) - load(row, p))
            total = total + green * load(share, p)
        store(row, 0, total)
        out[n] = row[:LANES].sum().imag


@kernel
def _roots(
    sigma: Field,
    start: float,
    step: float,
    depth: float,
    rows: tuple[int, int],
    bare: Floats,
    points: Integers,
    result: Floats,
) -> None:
    """Look for the roots not yet in `result` between two rows of one stretch."""
    parts = 32
    for i, point in enumerate(points):
        if not np.isnan(result[0, i]):
            continue
        n = rows[0] + 1
        while n <= rows[1] and start + n * step - bare[point] - sigma[n, point].real < 0:
            n += 1
        if n > rows[1]:
            continue
        # Cut the step that holds the root into parts, and one more part on each side.
        places = n - 1 + np.arange(-1, parts + 2) / parts
        firsts, shares = weights(places, 0, len(sigma) - 1, depth)
        fine = np.empty((1, len(places)), np.complex128)
        _resample_points(sigma, firsts, shares, points[i : i + 1], fine)
        gap = start + places * step - bare[point] - fine[0].real
        j = 2
        while j <= parts and gap[j] < 0:
            j += 1
        x = gap[j - 1] / (gap[j - 1] - gap[j])
        rise = (1 - x) * (gap[j] - gap[j - 2]) + x * (gap[j + 1] - gap[j - 1])
        result[0, i] = start + (places[j - 1] + x / parts) * step
        result[1, i] = 2 * step / parts / rise
        result[2, i] = -((1 - x) * fine[0, j - 1].imag + x * fine[0, j].imag)
