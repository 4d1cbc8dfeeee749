"""The Green's function of one Hamiltonian at any momentum.

Energies are in units of t and ascend; momenta are rows of (kx, ky) in units of π.
"""

from functools import lru_cache

import numpy as np

from scba.hamiltonian import Hamiltonian, gamma
from scba.settings import Settings

from . import fourier, steps
from .cosets import NO_SHIFT, Coset, cosets
from .kernels.simd import Field, Floats, Integers
from .mesh import mesh
from .self_energy import SelfEnergy

#: A momentum is interpolated if the estimate of its error is at most this share of A's peak.
TOLERANCE = 1e-3
_HOPELESS = 0.3  # for a finer mesh, which about squares the error
_SMALLEST_MESH, _LARGEST_FINER_MESH = 16, 512
# Σ echoes at multiples of the q mesh, so an odd factor keeps the echoes off the lattice's edge.
_FINER = 3
_SOLVES_FOR_FINER = 4  # its cost, in shifted meshes of the former size
_MOMENTA_AT_ONCE = 1024
_HALF_PI = np.array([[0.5, 0.5]])


class Hole:
    """One hole, solved up to the top of the settings' window."""

    def __init__(self, hamiltonian: Hamiltonian, settings: Settings) -> None:
        self.hamiltonian, self.settings = hamiltonian, settings
        whole = mesh(settings.k_mesh, NO_SHIFT)
        self.on_mesh = SelfEnergy(hamiltonian, whole, settings, settings.omega_max)

    def dos(self, omega: Floats) -> Floats:
        return self.on_mesh.dos(omega, self.settings.final_eta)

    def green(self, k: Floats, omega: Floats) -> Field:
        return self.dyson(k, omega, self.functions(k, omega))

    def functions(self, k: Floats, omega: Floats) -> Field:
        """Σ, and for the electron S and T too, with shape (1 or 3, momenta, energies).

        A momentum off the mesh is interpolated where that is accurate, if need be from a finer
        mesh. Otherwise it gets a solve of its own.
        """
        result = np.empty((len(self.on_mesh.functions), len(k), len(omega)), np.complex64)
        settings = steps.for_single_momenta(self.settings)
        solved = self._solved(settings, settings.k_mesh, NO_SHIFT)
        left = np.ones(len(k), bool)
        for coset in cosets(k, settings.k_mesh, settings.q_mesh, shifted=False):
            result[:, coset.which] = _exactly(solved, coset, k, omega)
            left[coset.which] = False
        todo = self._interpolate(solved, k, np.flatnonzero(left), omega, result)
        for coset in cosets(k[todo], settings.k_mesh, settings.q_mesh):
            shifted = self._solved(settings, coset.size, coset.shift)
            result[:, todo[coset.which]] = _exactly(shifted, coset, k[todo], omega)
        # Between its sharp peaks Im Σ is all but 0, and interpolating may carry it past that.
        np.minimum(result[0].imag, 0, out=result[0].imag)
        return result

    def dyson(self, k: Floats, omega: Floats, functions: Field) -> Field:
        """G = 1 / (ω + iη_final − ε_k − Σ), or the electron's S + (√(1 − ⟨v²⟩) + T)² G."""
        green = -functions[0]
        green += (omega + 1j * self.settings.final_eta).astype(np.complex64)
        green -= self.hamiltonian.dispersion(np.cos(np.pi * k.T))[:, None].astype(np.float32)
        np.reciprocal(green, out=green)
        if len(functions) > 1:
            green *= (functions[2] + (1 - self.on_mesh.magnons.flips) ** 0.5) ** 2
            green += functions[1]
        return green

    def lowest_roots(self, k: Floats, top: float) -> Floats:
        """E, Z and −Im Σ at the lowest root of ω − ε − Re Σ, or NaN if that lies above `top`."""
        result = np.empty((3, len(k)))
        for coset in cosets(k, self.settings.k_mesh, self.settings.q_mesh):
            solved = self._solved(self.settings, coset.size, coset.shift, top)
            points, copies = _distinct_points(coset)
            result[:, coset.which] = solved.lowest_roots(points)[:, copies]
        return np.where(result[0] <= top, result, np.nan)

    def quasiparticle(self) -> Floats:
        """E, Z and −Im Σ at the lowest root at (π/2,π/2), or NaN if that is no quasiparticle.

        It must be narrow, and near the bottom of the spectrum: where the lowest peak is too weak to
        make a root, the first root belongs to another branch.
        """
        magnon = self.hamiltonian.magnon_top
        top = self.on_mesh.lowest_root_anywhere() + 2 * magnon
        _, weight, damping = root = self.lowest_roots(_HALF_PI, top)[:, 0]
        half_width = weight * (self.settings.eta + damping) - self.settings.eta
        return root if 0 < weight <= 1 and half_width < magnon / 4 else np.full(3, np.nan)

    def _solved(
        self, settings: Settings, size: int, shift: tuple[float, float], top: float | None = None
    ) -> SelfEnergy:
        top = settings.omega_max if top is None else top
        if (settings, size, shift) != (self.settings, self.settings.k_mesh, NO_SHIFT):
            return SelfEnergy(self.hamiltonian, mesh(size, shift), settings, top, self.on_mesh)
        self.on_mesh.extend(top)
        return self.on_mesh

    def _interpolate(
        self, solved: SelfEnergy, k: Floats, todo: Integers, omega: Floats, result: Field
    ) -> Integers:
        """Fill `result` for those of the momenta `todo` that can be trusted; return the others."""
        while len(todo) and solved.mesh.size >= _SMALLEST_MESH:
            errors = np.empty(len(todo))
            for start in range(0, len(todo), _MOMENTA_AT_ONCE):
                part = slice(start, start + _MOMENTA_AT_ONCE)
                result[:, todo[part]], errors[part] = self._fourier(solved, k[todo[part]], omega)
            settings, size = solved.settings, solved.mesh.size
            hopeful = np.count_nonzero((errors > TOLERANCE) & (errors < _HOPELESS))
            todo = todo[~(errors <= TOLERANCE)]
            saved = hopeful * (settings.q_mesh / size) ** 2
            if saved < _SOLVES_FOR_FINER or _FINER * size > _LARGEST_FINER_MESH:
                break
            solved = self._solved(settings, _FINER * size, NO_SHIFT)
        return todo

    def _fourier(self, solved: SelfEnergy, k: Floats, omega: Floats) -> tuple[Field, Floats]:
        """The interpolated `functions`, and an estimate of each A's error over its peak."""
        columns, even = np.arange(len(k)), fourier.weights(solved.mesh, k)
        values = np.empty((len(solved.functions), len(k), len(omega)), np.complex64)
        for n, (name, function) in enumerate(solved.functions.items()):
            matrix = fourier.weights(solved.mesh, k, odd=True) if name == "dressing" else even
            values[n] = fourier.interpolated(function, matrix).at(omega, columns)
        outer = fourier.interpolated(solved.sigma, fourier.outer_weights(solved.mesh, k, even))
        error = fourier.error(solved, outer.at(omega, columns), omega)
        green = self.dyson(k, omega, values[:1])
        gain = np.abs(green) ** 2
        if len(values) > 1:  # T errs by up to half as much as Σ, and the electron's peak may be low
            amplitude = np.abs(values[2] + (1 - solved.magnons.flips) ** 0.5)
            gain = amplitude * (amplitude * gain + np.abs(green))
            green = self.dyson(k, omega, values)
        return values, (error * gain).max(axis=1) / np.abs(green.imag).max(axis=1)


def _exactly(solved: SelfEnergy, coset: Coset, k: Floats, omega: Floats) -> Field:
    """The functions at the momenta of `k` that lie on the solved mesh."""
    points, copies = _distinct_points(coset)
    values = np.stack([f.at(omega, points) for f in solved.functions.values()])[:, copies]
    if len(values) > 1:  # T changes sign with γ
        own = gamma(np.cos(np.pi * k[coset.which].T))
        values[2] *= np.sign(own * gamma(solved.mesh.cos)[points][copies])[:, None]
    return values


@lru_cache(maxsize=8)
def _distinct_points(coset: Coset) -> tuple[Integers, Integers]:
    """The mesh's points that stand for the momenta, and which of them each momentum takes."""
    points = mesh(coset.size, coset.shift).point_index(*coset.steps.T)
    return np.unique(points, return_inverse=True)
