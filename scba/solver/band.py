"""The band: the lowest peak of the holon's A(k, ω), in units of t. docs/band.md has the rules."""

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

    def __getitem__(self, index: Any) -> "Band":
        return Band(*(getattr(self, field.name)[index] for field in fields(self)))


class BandSolver:
    """Finds the band of one Hamiltonian on the whole mesh, and at any other momenta.

    Of the settings only the k mesh and `refine` count. `sharpen` divides every η.

    Attributes
    ----------
    ground_state
        The lowest energy of all, if a strong phonon hides it below the visible band; else None.
    """

    def __init__(self, hamiltonian: Hamiltonian, settings: Settings, sharpen: float = 1.0) -> None:
        self._hamiltonian, self._size, self._refine = hamiltonian, settings.k_mesh, settings.refine
        self._mesh, self._solves = mesh(self._size, NO_SHIFT), dict[float, SelfEnergy]()
        self._J = float(hamiltonian.magnon_top) / 2
        self._phonon = hamiltonian.phonon_energy if hamiltonian.phonon_coupling else np.inf
        self._eta = self._J / 8 / sharpen
        self._pole_etas = min(self._eta, self._phonon / 4 / sharpen) * np.array([2, 1, 0.5])
        self._jump = self._J * 64 / self._size  # J for each π/32
        steps = np.arange(self._size) - self._size // 2
        packed = self._mesh.point_index(steps[:, None], steps)
        # The distinct packed points, a place of each on the mesh, and the way back from the mesh.
        self._points, self._places, self._unfold, _ = np.unique_all(packed)
        self._low = self._solved(self._eta).lowest_root_anywhere() - 3 * self._eta
        self._high, self._blur = self._low + 4 * self._J, 0.0
        self.ground_state: float | None = None
        self._guide: Floats | None = None  # where the band would be without a weak phonon
        if hamiltonian.phonon_coupling:
            self._meet_phonon(
                BandSolver(replace(hamiltonian, phonon_coupling=0.0), settings, sharpen)
            )
        self._ridge, self._is_pole = self._follow(self._eta, self._blur)
        self._bottom_ends = np.nanmin(self._ridge) + min(self._J, self._phonon) / 4
        k = mesh_momenta(self._size)
        packed_band = self._measure(self._points, None, self._ridge, self._is_pole)
        self.on_mesh = replace(packed_band[self._unfold], k=k)

    def at(self, k: Floats) -> Band:
        """The band at any momenta. One off the mesh is of the kind of its nearest mesh point."""
        steps = (k + 1) * self._size / 2
        nearest = tuple(steps.round().astype(int).T % self._size)
        band = replace(self.on_mesh[nearest], k=k)
        (off,) = np.nonzero((np.abs(steps - steps.round()) > 1e-6).any(axis=1) & ~band.faded)
        if len(off):
            guide = None if self._guide is None else band.energy[off]
            ridge = self._first_peaks(
                Lines(self._solved(self._eta), None, k[off]), self._blur, guide
            )
            ridge[~(np.abs(ridge - band.energy[off]) < self._jump)] = np.nan
            found = self._measure(None, k[off], ridge, band.well_defined[off] & ~np.isnan(ridge))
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
        if abs(moved.energy - energy) < self._eta / 10:
            there = moved
        else:  # the mesh is too coarse for a paraboloid to find anything between its points
            k, energy = np.abs(there.k), float(there.energy)
        return BandMinimum(
            k=k,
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

    def _meet_phonon(self, free: "BandSolver") -> None:
        """Choose between following the band of `free`, which lacks the phonon, and blurring.

        The lowest line of a Poisson ladder is the tallest until it has lost all but 1/e of its
        weight. A ladder with wide steps is seen line by line, so there it counts for longer.
        """
        solved = self._solved(self._pole_etas[-1])
        ground_state, eta = solved.ground_state(), solved.settings.eta
        line = Lines(solved, self._points).profile(ground_state - eta, ground_state + eta)[1]
        self._low = ground_state - 3 * self._eta
        share = np.pi * eta * line.max() / max(free.minimum.weight, 1e-9)
        if share >= 1 / np.e:
            shift = ground_state - free.minimum.energy
            self._guide = free.on_mesh.energy.ravel()[self._places] + shift
            self._high = float(np.nanmax(self._guide)) + 2 * self._J
        elif self._phonon < 1.5 * self._J or share < 0.02:
            self._blur, self.ground_state = _BLUR * self._phonon, ground_state

    def _first_peaks(self, lines: Lines, blur: float, guide: Floats | None) -> Floats:
        if blur:
            return lines.first_humps(self._low, self._high, blur).maximum
        return lines.first_maxima(self._low, self._high, guide)

    def _follow(self, eta: float, blur: float) -> tuple[Floats, Mask]:
        """The first maximum at each point, NaN where it is not the band's, and which are poles."""
        lines = Lines(self._solved(eta), self._points)
        while True:
            ridge = self._first_peaks(lines, blur, self._guide)
            if self._guide is not None:  # the band may jump where it meets the phonon's threshold
                ridge[~(ridge < self._guide + self._J)] = np.nan
                if not np.isnan(ridge).all():
                    return ridge, self._below_continuum(ridge)
                self._guide = None
            if not np.isnan(ridge).all():
                is_pole = np.zeros(len(ridge), bool) if blur else self._below_continuum(ridge)
                kept = self._connected(ridge, is_pole | (ridge == np.nanmin(ridge)))
                if kept.all() or ridge[kept].max() + self._jump + eta + blur < self._high:
                    return np.where(kept, ridge, np.nan), is_pole
            self._high += (self._high - self._low) / 2

    def _below_continuum(self, ridge: Floats) -> Mask:
        """Which peaks have too little energy to shed a magnon or a phonon."""
        energy = np.nan_to_num(ridge, nan=np.inf)
        cos = np.cos(2 * np.pi * np.arange(self._size) / self._size)
        magnons = self._hamiltonian.magnons((cos[:, None], cos)).omega
        places = np.divmod(self._places, self._size)
        decays = in_continuum(energy[self._unfold], np.where(magnons > 0, magnons, np.inf), *places)
        return (decays == 0) & (energy < energy.min() + self._phonon)

    def _connected(self, ridge: Floats, seeds: Mask) -> Mask:
        """The points that the seeds reach through neighbours whose energies differ little."""
        quadrant = self._unfold[: self._size // 2 + 1, : self._size // 2 + 1]
        a, b = quadrant[:-1].ravel(), quadrant[1:].ravel()  # the other axis mirrors these
        near = np.abs(ridge[a] - ridge[b]) < self._jump
        a, b, reached = a[near], b[near], seeds.copy()
        while (border := reached[a] != reached[b]).any():
            reached[a[border]] = reached[b[border]] = True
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
            values[:, broad] = own.maximum, own.weight.clip(0, 1), own.half_width, *errors
        if is_pole.any():
            energy, weight, (move, _) = self._poles(*_chosen(points, k, is_pole), ridge[is_pole])
            errors = np.abs([energy[0] - energy[1], weight[0] - weight[1]])
            errors[1] += self._doubt(ridge[is_pole], weight[0], np.abs(move), errors[0])
            values[:, is_pole] = energy[0], weight[0].clip(0, 1), 0 * energy[0], *errors
        return Band(
            np.zeros((len(ridge), 2)), values[0], values[1], values[2], is_pole, *values[3:]
        )

    def _doubt(self, energy: Floats, weight: Floats, move: Floats, energy_error: Floats) -> Floats:
        """A further error of Z where it is not linear in η, so its limits may agree by chance.

        That is next to the continuum, which a large move of Z or of E betrays. At the band's bottom
        the continuum always begins, but its magnons hardly couple.
        """
        above = 3 * move * (move > 0.01 * weight) + 0.07 * weight * (
            energy_error > 0.01 * self._eta
        )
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
