"""The band: the lowest peak of the holon's A(k, ω), in units of t. docs/band.md has the rules."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba.hamiltonian import Hamiltonian
from scba.momenta import mesh_momenta
from scba.settings import Settings

from .band_minimum import BandMinimum, around, lowest_point, paraboloid
from .cosets import NO_SHIFT
from .kernels.readout import in_continuum
from .kernels.simd import Floats, Integers
from .mesh import mesh
from .peaks import Lines
from .self_energy import SelfEnergy

Mask = NDArray[np.bool_]
_LEAST_MESH = 96
# A fast hole's few levels on the mesh ripple the tails of A, by less than this in πηA.
_BRIGHT = 5e-3
_BLUR = 0.75  # a Gaussian of this σ/Ω leaves 3e-5 of the ripples of a phonon ladder


@dataclass(frozen=True)
class Band:
    """The lowest peak at some momenta. The arrays share one shape; `k` adds an axis of 2.

    Attributes
    ----------
    energy, weight, damping
        E, Z and the half-width, as η → 0. They are NaN where the band has faded.
    well_defined
        Whether the peak is a true pole, with no damping. Otherwise it is a resonance, or has faded.
    energy_error, weight_error
        What is left from taking η to 0.
    """

    k: Floats
    energy: Floats
    weight: Floats
    damping: Floats
    well_defined: Mask
    energy_error: Floats
    weight_error: Floats

    @property
    def faded(self) -> Mask:
        """Where A has no peak that continues the band."""
        return np.isnan(self.energy)

    def __getitem__(self, index: Any) -> Band:
        return Band(*(getattr(self, field.name)[index] for field in fields(self)))


def band_mesh(k_mesh: int) -> int:
    """The least mesh that holds this one and (π/2,π/2), and on which the band converges."""
    step = math.lcm(k_mesh, 4 if k_mesh < _LEAST_MESH else 2)
    return step * math.ceil(_LEAST_MESH / step)


class BandSolver:
    """Finds the band of one Hamiltonian on the whole mesh, and at any other momenta.

    `size` is that of its mesh, `refine` divides the energy step, and `sharpen` every η.

    Attributes
    ----------
    ground_state
        The lowest energy of all, if a strong phonon hides it below the visible band; else None.
    """

    def __init__(
        self, hamiltonian: Hamiltonian, size: int, refine: float = 1.0, sharpen: float = 1.0
    ) -> None:
        self._hamiltonian, self._size, self._refine = hamiltonian, size, refine
        self._mesh, self._solves = mesh(self._size, NO_SHIFT), dict[float, SelfEnergy]()
        self._J = float(hamiltonian.magnon_top) / 2
        self._phonon = hamiltonian.phonon_energy if hamiltonian.phonon_coupling else np.inf
        self._eta = self._J / 8 / sharpen
        self._pole_etas = min(self._eta, self._phonon / 8 / sharpen) * np.array([2, 1, 0.5])
        self._jump = self._J * 64 / self._size  # J for each π/32
        steps = np.arange(self._size) - self._size // 2
        packed = self._mesh.point_index(steps[:, None], steps)
        # The distinct packed points, a place of each on the mesh, and the way back from the mesh.
        self._points, self._places, self._unfold, _ = np.unique_all(packed)
        bare = hamiltonian.dispersion(self._mesh.cos)[packed]
        self._steepest = np.abs(np.diff(bare)).max()  # of the bare band, between two points
        self._low = self._solved(self._eta).lowest_root_anywhere() - 3 * self._eta
        self._high, self._blur = self._low + 4 * self._J, 0.0
        self.ground_state: float | None = None
        self._floor = -np.inf  # a phonon's ground state
        self._guide: Floats | None = None  # where the band would be without a weak phonon
        if hamiltonian.phonon_coupling:
            self._meet_phonon(
                BandSolver(replace(hamiltonian, phonon_coupling=0.0), size, refine, sharpen)
            )
        self._ridge, self._is_pole = self._follow(self._eta, self._blur)
        self._bottom_ends = np.nanmin(self._ridge) + min(self._J, self._phonon) / 4
        k = mesh_momenta(self._size)
        packed_band = self._measure(self._points, None, self._ridge, self._is_pole)
        self.on_mesh = replace(packed_band[self._unfold], k=k)
        # The mesh resolves single magnons beside a narrow resonance, which scatters its Z.
        weight = self.on_mesh.weight
        bends = (np.roll(weight, 1, a) + np.roll(weight, -1, a) - 2 * weight for a in (0, 1))
        scatter = np.nan_to_num(np.fmax(*map(np.abs, bends))) * ~self.on_mesh.well_defined
        self.on_mesh.weight_error[:] += scatter

    def at(self, k: Floats) -> Band:
        """The band at any momenta. One off the mesh is of the kind of its nearest mesh point."""
        steps = (k + 1) * self._size / 2
        nearest = tuple(steps.round().astype(int).T % self._size)
        band = replace(self.on_mesh[nearest], k=k)
        (off,) = np.nonzero((np.abs(steps - steps.round()) > 1e-6).any(axis=1) & ~band.faded)
        if len(off):
            lines, span = Lines(self._solved(self._eta), None, k[off]), (self._low, self._high)
            if self._blur:
                ridge = lines.first_humps(*span, self._blur).maximum
            else:
                ridge = lines.guided_maxima(*span, band.energy[off])
            ridge[~(np.abs(ridge - band.energy[off]) < self._jump + self._steepest)] = np.nan
            found = self._measure(None, k[off], ridge, band.well_defined[off] & ~np.isnan(ridge))
            found.weight_error[:] = np.maximum(found.weight_error, band.weight_error[off])
            for field in fields(Band)[1:]:
                getattr(band, field.name)[off] = getattr(found, field.name)
        return band

    @cached_property
    def minimum(self) -> BandMinimum:
        band, stride = self.on_mesh, max(1, self._size // 64)
        # A faint echo of the lowest state, at another k, may seem to lie just below it.
        tallest = band.weight[band.energy < np.nanmin(band.energy) + 2 * self._eta].max()
        at = lowest_point(np.where(band.weight >= tallest / 20, band.energy, np.nan), band.k)
        points, spacing = around(self._unfold, at, stride), 2 * stride / self._size
        ridge = self._ridge[points].ravel()
        energies = np.full((2, len(ridge)), np.nan)
        if self._blur:
            energies[:] = ridge, self._follow(self._eta, 4 / 3 * self._blur)[0][points].ravel()
        elif (kept := ~np.isnan(ridge)).any():
            # A light hole's neighbours may be resonances, but so narrow that they count as poles.
            energies[:, kept] = self._poles(self._points[points.ravel()[kept]], None, ridge[kept])[
                0
            ]
        own, other = energies.reshape(2, 5, 5)
        best = paraboloid(own[1:4, 1:4], spacing)
        rivals = paraboloid(other[1:4, 1:4], spacing), paraboloid(own[::2, ::2], 2 * spacing)
        with np.errstate(invalid="ignore"):  # a flat direction has no error
            changes = [np.nan_to_num(abs(r.masses - best.masses), posinf=np.inf) for r in rivals]
        errors = changes[0] + changes[1] / 3
        k, there = np.abs(band.k[at] + best.move).round(6), band[at]
        energy = float(np.fmin(best.energy, there.energy))
        moved = self.at(k[None])[0]
        if abs(moved.energy - energy) < self._eta / 10 and energy > self._floor - self._eta / 10:
            there = moved
        else:  # the mesh is too coarse for a paraboloid to find anything between its points
            k, energy = np.abs(there.k), float(there.energy)
        flat = np.nanmax(band.energy) - energy < 1e-4 * self._J
        return BandMinimum(
            k=np.full(2, np.nan) if flat else k,
            energy=energy,
            weight=float(there.weight),
            masses=best.masses,
            directions=best.directions,
            energy_error=float(there.energy_error),
            weight_error=float(there.weight_error),
            mass_errors=errors,
        )

    @property
    def width(self) -> float:
        """From the minimum to the highest pole or resonance: a lower bound if the band fades."""
        return float(np.nanmax(self.on_mesh.energy)) - self.minimum.energy

    @cached_property
    def width_error(self) -> float:
        """Twice the change when the band is followed at half the η, or with more blur."""
        other = (
            self._follow(self._eta, 4 / 3 * self._blur)
            if self._blur
            else self._follow(self._eta / 2, 0)
        )
        change = np.nanmax(other[0]) - np.nanmin(other[0]) - self.width
        return 2 * abs(float(change)) + self.minimum.energy_error

    def _solved(self, eta: float) -> SelfEnergy:
        if eta not in self._solves:
            bottom = float(self._hamiltonian.bounds[0])
            # A small final η keeps the long steps' noise from making maxima in the tails of A.
            strict = min(eta, max(eta / 10, 3e-4))
            settings = Settings(self._size, self._size, eta, strict, bottom, 0, 2, self._refine)
            top = self._high if self._solves else bottom
            self._solves[eta] = SelfEnergy(self._hamiltonian, self._mesh, settings, top)
        return self._solves[eta]

    def _meet_phonon(self, free: BandSolver) -> None:
        """Choose between following the band of `free`, which lacks the phonon, and blurring.

        The lowest line of a Poisson ladder is the tallest until it has lost all but 1/e of its
        weight. A ladder with wide steps is seen line by line, so there it counts for longer.
        """
        solved = self._solved(self._pole_etas[-1])
        ground_state, eta = solved.ground_state(), solved.settings.eta
        line = Lines(solved, self._points).profile(ground_state - eta, ground_state + eta)[1]
        self._floor, self._low = ground_state, ground_state - 3 * self._eta
        share = np.pi * eta * line.max() / max(free.minimum.weight, 1e-9)
        if share >= 1 / np.e:
            if share < 0.9:  # the ladder's lines are then of like height, and must be told apart
                self._eta = self._pole_etas[1]
            shift = ground_state - free.minimum.energy
            self._guide = free.on_mesh.energy.ravel()[self._places] + shift
            self._high = float(np.nanmax(self._guide)) + 2 * self._J
        elif self._phonon < 1.5 * self._J or share < 0.02:
            self._blur, self.ground_state = _BLUR * self._phonon, ground_state

    def _follow(self, eta: float, blur: float) -> tuple[Floats, Mask]:
        """The band's maximum at each point, NaN where it has faded, and which are true poles."""
        lines = Lines(self._solved(eta), self._points)
        if self._guide is not None:  # the band may jump where it meets the phonon's threshold
            ridge = lines.guided_maxima(self._low, self._high, self._guide)
            ridge[~(ridge < self._guide + self._J)] = np.nan
            if not np.isnan(ridge).all():
                return ridge, self._below_continuum(ridge)
        while True:
            if blur:
                candidates = [lines.first_humps(self._low, self._high, blur).maximum]
            else:
                candidates = lines.first_maxima(self._low, self._high, (_BRIGHT, 0))
            ridge = self._joined(candidates, bool(blur))
            reach = self._jump + self._steepest + eta + blur
            faded = np.isnan(ridge)
            if not faded.any() or (not faded.all() and np.nanmax(ridge) + reach < self._high):
                return ridge, self._below_continuum(ridge) & (not blur)
            self._high += (self._high - self._low) / 2

    def _joined(self, candidates: list[Floats], blurred: bool) -> Floats:
        """Grow the band from its poles, through each array of maxima in turn."""
        # The first array counts only if it holds the bottom of the spectrum.
        if not (candidates[0] < self._low + 6 * self._eta).any():
            candidates = candidates[-1:]
        lowest = candidates[0]
        if np.isnan(lowest).all():
            return lowest
        kept = (lowest == np.nanmin(lowest)) | (not blurred and self._below_continuum(lowest))
        for maxima in candidates:
            lowest = np.where(kept, lowest, maxima)
            kept = self._connected(lowest, kept)
        return np.where(kept, lowest, np.nan)

    def _below_continuum(self, ridge: Floats) -> Mask:
        """Which peaks have too little energy to shed a magnon or a phonon."""
        energy = np.nan_to_num(ridge, nan=np.inf)
        cos = np.cos(2 * np.pi * np.arange(self._size) / self._size)
        magnons = self._hamiltonian.magnons((cos[:, None], cos)).omega
        places = np.divmod(self._places, self._size)
        decays = in_continuum(energy[self._unfold], np.where(magnons > 0, magnons, np.inf), *places)
        return (decays == 0) & (energy < energy.min() + self._phonon)

    def _connected(self, ridge: Floats, seeds: Mask) -> Mask:
        """The points that the seeds reach by small steps, or by going on along a steep band."""
        quadrant = self._unfold[: self._size // 2 + 1]  # the other axis mirrors this one
        before, a, b = (part.ravel() for part in (quadrant[:-2], quadrant[1:-1], quadrant[2:]))
        before, a, b = np.r_[before, b], np.r_[a, a], np.r_[b, before]
        step = ridge[b] - ridge[a]
        small = np.abs(step) < self._jump
        straight = np.abs(step - (ridge[a] - ridge[before])) < self._jump / 2
        sources, targets = (
            np.r_[a[small | straight], b[small]],
            np.r_[b[small | straight], a[small]],
        )
        reached = seeds.copy()
        while (border := reached[sources] & ~reached[targets]).any():
            reached[targets[border]] = True
        return reached

    def _measure(
        self, points: Integers | None, k: Floats | None, ridge: Floats, is_pole: Mask
    ) -> Band:
        """E, Z, the width and their errors at packed points or momenta, given the first maxima."""

        values = np.full((5, len(ridge)), np.nan)
        if (broad := ~is_pole & ~np.isnan(ridge)).any():
            chosen = _chosen(points, k, broad)
            if self._blur:
                humps = Lines(self._solved(self._eta), *chosen).first_humps
                own, other = (humps(self._low, self._high, n * self._blur) for n in (1, 4 / 3))
            else:
                lines = (Lines(self._solved(self._eta / n), *chosen) for n in (1, 2))
                own, other = (line.peaks_near(ridge[broad], self._eta) for line in lines)
            errors = 2 * np.abs([own.maximum - other.maximum, own.weight - other.weight])
            errors[1] += (own.weight - 1).clip(0)
            values[:, broad] = own.maximum, own.weight.clip(0, 1), own.half_width, *errors
        if is_pole.any():
            energy, weight, moves = self._poles(*_chosen(points, k, is_pole), ridge[is_pole])
            errors = np.abs([energy[0] - energy[1], weight[0] - weight[1]])
            errors[1] += self._doubt(ridge[is_pole], weight[0], np.abs(moves), errors[0])
            values[:, is_pole] = energy[0], weight[0].clip(0, 1), np.zeros(len(moves.T)), *errors
        return Band(
            np.zeros((len(ridge), 2)), values[0], values[1], values[2], is_pole, *values[3:]
        )

    def _doubt(self, energy: Floats, weight: Floats, moves: Floats, energy_error: Floats) -> Floats:
        """A further error of Z where it is not linear in η, so its limits may agree by chance.

        That is next to the continuum, which a large move of Z or of E betrays. At the band's bottom
        the continuum always begins, but its magnons hardly couple.
        """
        move, larger = moves[0], moves.max(axis=0)
        above = 3 * move * (move > 0.01 * weight) + larger * (larger > 0.03 * weight)
        above += 0.07 * weight * (energy_error > 0.01 * self._eta)
        return np.where(energy > self._bottom_ends, above, 1.5 * move * (move > 0.035 * weight))

    def _poles(self, points: Integers | None, k: Floats | None, ridge: Floats) -> Floats:
        """E, Z and the move in Z as η → 0; each from the two least η, and from the two others."""
        lines = (Lines(self._solved(eta), points, k) for eta in self._pole_etas)
        peaks = [line.peaks_near(ridge, self._eta) for line in lines]
        energy, weight = np.array([[p.pole for p in peaks], [p.weight for p in peaks]])[:, ::-1]
        # Soft magnons leave errors of order η² in E, and of order η in Z.
        move = 2 * (weight[:-1] - weight[1:])
        return np.array([(4 * energy[:-1] - energy[1:]) / 3, weight[1:] + move, move])


def _chosen(points: Integers | None, k: Floats | None, which: Mask) -> tuple[Any, Any]:
    return (points[which], None) if points is not None else (None, np.asarray(k)[which])
