"""Σ(k, ω) on a mesh: the stretches of the march that give it, and what is read from them."""

import math

import numpy as np

from scba.errors import InputError
from scba.hamiltonian import Hamiltonian, gamma
from scba.settings import Settings

from . import steps
from .kernels import readout
from .kernels.filters import BLOCK
from .kernels.interpolation import NODES
from .kernels.march import Electron, Limits, march
from .kernels.simd import NO_ROW, NO_ROWS, Field, Floats, Integers, empty, packed, padded
from .magnons import NO_GAP_MODE, MagnonModes
from .mesh import Mesh
from .phonon import NO_PHONON, PhononLadder
from .piecewise import Piecewise, Stretch

# Each solve takes and frees a few megabytes. glibc returns them to the system, at a tenth of the
# solve's time in page faults, unless it has seen a larger block freed: see mallopt(3).
np.empty(30 << 20, np.uint8)

_HOLON = Electron(NO_ROW, NO_ROW, NO_ROWS, NO_ROWS)
# T comes from γT, and vanishes with γ. Below this γ the quotient would be rounding error.
_LEAST_GAMMA = 1e-4
_TAPS_A_SECOND = 4e9  # for one site


class SelfEnergy:
    """The solution of the SCBA equations on one mesh, for energies up to `top`.

    The march takes long steps below the band, the finest ones from just under its minimum, and
    doubles them where G is smooth enough. If G sharpens again it goes back to where the long steps
    were still clean, and redoes the rest with the finest.

    Parameters
    ----------
    main
        For a mesh that is only a part of the k mesh, or is shifted: the solution on the whole,
        which holds the phonon's local self-energy.

    Attributes
    ----------
    functions
        ``sigma``, and for the electron ``incoherent`` and ``dressing``: S and T of `Electron`.
        Each has a column for each packed point of the mesh.
    """

    def __init__(
        self,
        hamiltonian: Hamiltonian,
        mesh: Mesh,
        settings: Settings,
        top: float,
        main: SelfEnergy | None = None,
    ) -> None:
        self.hamiltonian, self.mesh, self.settings, self._main = hamiltonian, mesh, settings, main
        self.bare = hamiltonian.dispersion(mesh.cos)
        self._bare = packed(self.bare)
        self.magnons = MagnonModes(hamiltonian, mesh, settings.q_mesh)
        self.phonon = None
        if hamiltonian.phonon_coupling and not main:
            self.phonon = PhononLadder(hamiltonian, settings.eta)
        names = ["sigma"] + ["incoherent", "dressing"] * (settings.particle == "electron")
        self.functions = {name: Piecewise() for name in names}
        self._marched = self.functions | ({"rest": Piecewise()} if self.magnons.gap else {})
        self._step = self._finest = float(steps.finest_step(hamiltonian, settings))
        self._coarsest = float(steps.coarsest_step(hamiltonian)) / settings.refine
        if self._coarsest > 1.5 * self._finest:
            self._step = self._coarsest
        self._ladder_from, self._ladder_step = steps.ladder(hamiltonian, settings)
        self._clean, self._rough = steps.noise_limits(settings)
        self._unstable = steps.unstable_noise(self._finest, settings.eta)
        self._floor = float(steps.floor(hamiltonian, settings))
        self.top = self._clean_to = float(steps.starting_energy(hamiltonian, settings))
        self._fine_to = -math.inf
        self.extend(top)

    @property
    def sigma(self) -> Piecewise:
        return self.functions["sigma"]

    def extend(self, top: float) -> None:
        """Carry the march on to `top`, if it has not come that far."""
        energy = self.top
        while energy < top:
            blind = self._step > max(self._ladder_step, self._finest)
            if blind and energy >= self._ladder_from:
                blind, worthwhile = False, self._ladder_step > 1.5 * self._finest
                self._step = self._coarsest = self._ladder_step if worthwhile else self._finest
            step = self._step
            end = min(self._ladder_from if blind else top, top, energy + self._steps_at_once * step)
            reached, too_rough = self._march(energy, end)
            onward = max(energy, reached - NODES // 2 * step)
            if too_rough and step == self._finest:
                energy = self._start_again()
            elif too_rough:
                energy = max(self._clean_to, reached - steps.memory(self.hamiltonian, step))
                self._fine_to, self._step = reached, self._finest
            elif onward < end:
                energy, self._step = onward, 2 * step
            else:
                energy = end
        self.top = max(self.top, top)

    @property
    def _steps_at_once(self) -> float:
        """About a second's steps, after which Python sees a Ctrl-C; or enough to repay a start."""
        taps = self.hamiltonian.magnon_top / self._step + NODES
        return max(_TAPS_A_SECOND / (self.mesh.field * (taps + self.mesh.size)), 4 * taps)

    def _start_again(self) -> float:
        """Halve the finest step, which has proved unstable. Return the energy to go back to."""
        self._finest = self._step = self._finest / 2
        if 8 * self._finest < steps.finest_step(self.hamiltonian, self.settings):
            raise InputError(f"the solver is unstable at {self.hamiltonian}; use a larger η or J")
        self._unstable = steps.unstable_noise(self._finest, self.settings.eta)
        self._fine_to = max(self._fine_to, self.sigma.stretches[-1].lowest)
        return self._floor

    def _march(self, energy: float, top: float) -> tuple[float, bool]:
        """Add a stretch from `energy` on. Return its last energy, and if it ended too rough."""
        settings, step = self.settings, self._step
        depth = steps.pole_depth(step, step == self._finest, settings)
        filters = self.magnons.filters(step, depth)
        reach = max(
            filters.last, math.ceil(self.magnons.gap / step) + NODES * bool(self.magnons.gap)
        )
        known = padded(reach, BLOCK)
        origin = settings.omega_min
        start = origin + (math.floor((energy - origin) / step) - known + 1) * step
        omega = start + step * np.arange(math.ceil((top - start) / step) + NODES // 2 + 2)
        arrays = {}
        for name, function in self._marched.items():
            arrays[name] = empty(len(omega) * len(self.bare)).reshape(len(omega), -1)
            function.fill(omega[:known], arrays[name])

        phonon, gap_mode, electron = NO_PHONON, NO_GAP_MODE, self._electron(arrays)
        if self.phonon:
            phonon = self.phonon.to_solve(omega, known, step, depth)
        elif self._main and self._main.phonon:
            self._main.extend(omega[-1])
            phonon = self._main.phonon.given(omega)
        if self.magnons.gap:
            gap_mode = self.magnons.gap_mode(step, depth, settings.eta, arrays["rest"])
        noise, limits = np.zeros(len(omega)), self._limits(omega, known)
        grid = known, complex(start, settings.eta), step, self._bare
        count, too_rough = march(
            arrays["sigma"],
            noise,
            *grid,
            filters,
            self.mesh.lattice,
            limits,
            phonon,
            gap_mode,
            electron,
        )

        for name, function in self._marched.items():
            function.append(Stretch(start, step, depth, energy, arrays[name][:count]))
        if self.phonon:
            self.phonon.keep(phonon, omega, self.sigma.stretches[-1])
        (clean,) = (noise[known:count] <= (math.inf if limits.sharpest else self._clean)).nonzero()
        if len(clean):
            self._clean_to = max(energy, omega[known + clean[-1]] - (NODES // 2 - 1) * step)
        return omega[count - 1], too_rough

    def _limits(self, omega: Floats, known: int) -> Limits:
        step, sharpest = self._step, self._step == self._finest
        below_band = self._fine_to == -math.inf and step == self._coarsest
        rough = self._unstable if sharpest else self._clean if below_band else self._rough
        watch, patience = (
            max(known, n) for n in omega.searchsorted([self._floor, self._fine_to]).tolist()
        )
        # Doubling must leave a smooth history, and enough of the way to repay its filters.
        worthwhile = (
            2 * step <= min(self._coarsest, self._ladder_step) * (1 + 1e-9)
            and len(omega) > 3 * known
        )
        return Limits(watch, rough, worthwhile * self._rough / 2, patience, sharpest)

    def _electron(self, arrays: dict[str, Field]) -> Electron:
        if "dressing" not in arrays:
            return _HOLON
        g = gamma(self.mesh.cos)
        over_gamma = g / np.maximum(g**2, _LEAST_GAMMA**2)
        pairs = packed((1 + 1j) * g), packed((1 + 1j) * over_gamma)
        return Electron(*pairs, arrays["incoherent"], arrays["dressing"])

    def dos(self, omega: Floats, final_eta: float) -> Floats:
        """The mean of the particle's A(k, ω) over the mesh, at ascending energies."""
        result = np.empty(len(omega))
        mesh = self._bare, packed((1 + 1j) * self.mesh.weight), 1 - self.magnons.flips
        for part, n in self.sigma.pieces(omega):
            rows = [function.stretches[n].rows for function in self.functions.values()]
            weights = self.sigma.stretches[n].weights(omega[part])
            z = omega[part] + 1j * final_eta
            green = readout.mean_green((*rows, NO_ROWS, NO_ROWS)[:3], *weights, z, *mesh)
            result[part] = -green.imag / np.pi
        return result

    def lowest_roots(self, points: Integers) -> Floats:
        """E, Z and −Im Σ at the lowest root of ω − ε − Re Σ for each point; NaN if above `top`."""
        result = np.full((3, len(points)), np.nan)
        for s, rows in self._served_rows():
            readout.roots(s.rows, s.start, s.step, s.depth, rows, self.bare, points, result)
        return result

    def lowest_root_anywhere(self) -> float:
        """The least of those energies over the mesh, to within a step. It extends the march."""
        bare = packed(np.where(self.mesh.weight > 0, self.bare, np.inf))
        stride = self.hamiltonian.magnon_top
        while True:
            for s, (low, high) in self._served_rows():
                row = readout.first_root_row(s.rows[: high + 1], s.start, s.step, low, bare)
                if row <= high:
                    return s.start + row * s.step
            stride = max(1.5 * stride, 0.25)
            self.extend(max(self.top, self.hamiltonian.bounds[0]) + stride)

    def ground_state(self) -> float:
        """With a phonon: the lowest real energy at which G has a pole, however little its weight.

        Below it 1/G and every denominator of the phonon's fraction are negative.
        """
        assert self.phonon
        (points,) = np.nonzero(self.mesh.weight)
        low, high = self._floor, self.lowest_root_anywhere()
        while high - low > 1e-6:
            omega = np.array([(low + high) / 2])
            magnons = (self.sigma.at(omega, points)[:, 0] - self.phonon.sigma(omega)).real
            below = omega[0] < (self.bare[points] + magnons).min() + self.phonon.real_sigma(
                omega[0]
            )
            low, high = (omega[0], high) if below else (low, omega[0])
        return float(high)

    def _served_rows(self) -> list[tuple[Stretch, tuple[int, int]]]:
        stretches = self.sigma.stretches
        highs = [stretch.lowest for stretch in stretches[1:]] + [self.top]
        return [
            (s, (math.floor((s.lowest - s.start) / s.step), math.ceil((high - s.start) / s.step)))
            for s, high in zip(stretches, highs, strict=True)
        ]
