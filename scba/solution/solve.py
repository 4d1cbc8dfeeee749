"""One Hamiltonian, solved once and read in the user's units at any momentum."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scba import settings as presets
from scba.errors import InputError
from scba.momenta import KPath, k_path, parse_momenta
from scba.settings import MAX_ENERGIES, Settings
from scba.solver import steps
from scba.solver.band import Band, BandMinimum, BandSolver, mesh_momenta
from scba.solver.cost import as_params, estimate
from scba.solver.hole import Hole
from scba.solver.mesh import Floats
from scba.support.resources import require_memory

from .accuracy import NumericalError, numerical_error
from .energies import Blur, EnergyAxis

if TYPE_CHECKING:
    import xarray

PHYSICAL = Settings(q_mesh=128, eta=0.05, final_eta=0.05)
MAX_RESOLUTION = 20.0  # in units of t
_ENERGY_FIELDS = ("eta", "final_eta")


def solve(
    tp: float,
    tpp: float,
    J: float,
    *,
    t: float | None = None,
    unit: str = "t",
    axis: str = "hole",
    resolution: float = 0.0,
    preset: str | None = None,
    window: tuple[float, float] | None = None,
    **changes: Any,
) -> "Solution":
    """Solve the SCBA equations for one hole in the t-t′-t″-J model.

    Every energy, given or returned, is in `unit`.

    Parameters
    ----------
    tp, tpp, J
        The hoppings t′ and t″, and the exchange.
    t, unit
        Give both, with ``"eV"`` or ``"meV"``, to leave units of t.
    axis
        ``"hole"``, or from the top of the valence band ``"e-ef"`` or ``"binding"``.
    resolution
        The FWHM of a Gaussian that broadens A and the DOS.
    preset
        ``"paper"`` or ``"lorentzian"``, with its window. By default both meshes are 128, η is
        0.05 t throughout, and the window holds the whole spectrum.
    window
        The lowest and the highest energy on `axis`.
    **changes
        ``k_mesh``, ``q_mesh``, ``eta``, ``final_eta``, ``n_omega`` or ``refine``: see `Settings`.
    """
    if t is None and unit != "t":
        raise InputError(f"energies in {unit} need the value of t in {unit}")
    scale = EnergyAxis(axis, unit, 1.0 if t is None else t)
    params = as_params(np.array([tp, tpp, J]) / scale.t)[0]
    if not 0 <= resolution <= MAX_RESOLUTION * scale.t:
        raise InputError(f"the resolution must be from 0 to {MAX_RESOLUTION:g} t; got {resolution}")
    for name in _ENERGY_FIELDS:
        if changes.get(name) is not None:
            changes[name] /= scale.t
    settings = (presets.preset(preset) if preset else PHYSICAL).updated(**changes)
    if window:
        replace(settings, omega_min=window[0], omega_max=window[1])  # checks the two energies

    bands = BandSolver(params, settings) if axis != "hole" else None
    if bands:
        scale = replace(scale, zero=bands.minimum().energy)
    if window or not preset:
        count = changes.get("n_omega")
        settings = _with_window(settings, params, scale, window, count, resolution / scale.t)
    return Solution(params, settings, scale, resolution / scale.t, bands)


def _with_window(
    settings: Settings,
    params: Floats,
    scale: EnergyAxis,
    window: tuple[float, float] | None,
    count: int | None,
    resolution: float,
) -> Settings:
    """Set the window, or one that holds the spectrum, with a round spacing that resolves it."""
    width = scale.t * min(settings.eta * 4, settings.final_eta) / 2.5
    decade = 10.0 ** math.floor(math.log10(width) + 1e-9)
    spacing = decade * max(n for n in (1, 2, 5) if n * decade <= width * (1 + 1e-9))
    if not window:
        bottom, top = steps.spectrum_edges(*params[:2])
        margin = 0.5 + 5 * settings.final_eta + 2 * resolution
        ends = np.sort(scale.shown(np.array([bottom - margin, top + 4 * params[2] + margin])))
        window = math.floor(ends[0] / spacing) * spacing, math.ceil(ends[1] / spacing) * spacing
    if count is None:
        count = min(math.ceil((window[1] - window[0]) / spacing - 1e-9) + 1, MAX_ENERGIES)
    low, high = sorted(scale.omega(end) for end in window)
    return replace(settings, omega_min=low, omega_max=high, n_omega=count)


class Solution:
    """The result of `solve`.

    Methods take `k` in units of π: pairs, names (G, X, M, S) or a `path`. They return arrays of
    shape (momenta, energies), or (kx, ky, energies) on the whole mesh if `k` is left out. On the
    ``e-ef`` axis, G and Σ are the electron's, so that A = −Im G/π on every axis.

    Attributes
    ----------
    params, settings, resolution
        (t′, t″, J), the `Settings` used and the FWHM, all in units of t.
    axis
        The name and the unit of the energy axis, and t.
    energy
        The ascending energies of all results.
    """

    def __init__(
        self,
        params: Floats,
        settings: Settings,
        axis: EnergyAxis,
        resolution: float,
        bands: BandSolver | None,
    ) -> None:
        self.params, self.settings, self.axis, self.resolution = params, settings, axis, resolution
        self.energy = axis.shown(settings.omega)[:: axis.sign].round(12) + 0.0
        self._known_bands = bands
        self._blur = self._blur_onto(settings.omega)
        low, high = self._blur.fine[[0, -1]]
        wide = replace(settings, omega_min=low, omega_max=high)
        estimate(params, wide)
        self._hole = Hole(params, wide)
        # Momenta off the mesh cost a solve each, so keep the last few answers.
        self._sigma = _remembered(lambda k: self._hole.sigma(k, self._blur.fine))
        self._band = _remembered(lambda k: self._bands.at(k))

    @cached_property
    def dos(self) -> Floats:
        """The mean of A over the mesh."""
        return self._density(self._blur(self._hole.dos(self._blur.fine)))

    @property
    def k_axis(self) -> Floats:
        """The mesh's values of kx, and of ky."""
        return mesh_momenta(self.settings.k_mesh)[:, 0, 0]

    def path(self, points: Any = "G,M,X,G") -> KPath:
        """Momenta along straight lines through named or numeric points."""
        return k_path(points, self.settings.k_mesh)

    def self_energy(self, k: Any = None) -> NDArray[np.complex64]:
        rows, shape = self._momenta(k)
        return self._retarded(self._sigma(rows)).reshape(*shape, -1) * self.axis.t

    def green(self, k: Any = None) -> NDArray[np.complex64]:
        """G, without the instrument's resolution."""
        rows, shape = self._momenta(k)
        return self._retarded(self._green(rows)).reshape(*shape, -1) / self.axis.t

    def spectral_function(self, k: Any = None) -> NDArray[np.float32]:
        rows, shape = self._momenta(k)
        return self._density(self._blur(-self._green(rows).imag / np.pi)).reshape(*shape, -1)

    def constant_energy(self, energy: float) -> NDArray[np.float32]:
        """A on the mesh at one energy of the window, with shape (kx, ky)."""
        low, high = self.energy[[0, -1]]
        if not low <= energy <= high:
            raise InputError(f"the energy {energy:g} is outside the window, {low:g} to {high:g}")
        blur = self._blur_onto(np.array([self.axis.omega(energy)]))
        k = mesh_momenta(self.settings.k_mesh)
        require_memory(12 * k.size * len(blur.fine), "the map", "use a smaller mesh")
        values = blur(-self._hole.green(k.reshape(-1, 2), blur.fine).imag / np.pi)
        return values.reshape(k.shape[:2]) / self.axis.t

    def band(self, k: Any = None) -> Band:
        """The quasiparticle, solved at η ≤ 0.01 t whatever the spectra's η is."""
        band = self._bands.on_mesh if k is None else self._band(self._momenta(k)[0])
        return replace(
            band, energy=self.axis.shown(band.energy), damping=band.damping * self.axis.t
        )

    @cached_property
    def band_minimum(self) -> BandMinimum:
        """The lowest state of the hole, anywhere in the zone, with its effective masses."""
        minimum = self._bands.minimum()
        return replace(minimum, energy=self.axis.shown(minimum.energy))

    @cached_property
    def bandwidth(self) -> float:
        """From the band's minimum to the farthest well-defined quasiparticle on the mesh."""
        band = self.band()
        heights = np.abs(band.energy[band.well_defined] - self.band_minimum.energy)
        return float(heights.max()) if len(heights) else math.nan

    @property
    def sum_rule(self) -> tuple[float, float]:
        """The weight of the DOS in the window, and that plus its Lorentzian tails outside."""
        eta = self.settings.final_eta * self.axis.t
        to_ends = np.array([self.energy - self.energy[0], self.energy[-1] - self.energy])
        inside = np.arctan(to_ends / eta).sum(axis=0) / np.pi
        weight, whole = np.trapezoid([self.dos, self.dos / inside], self.energy)
        return float(weight), float(whole)

    def error(self, measure: bool = False) -> NumericalError:
        """Estimate the numerical error from a coarser mesh, or `measure` it on a finer one."""

        def observe(settings: Settings) -> tuple[Floats, NDArray[np.float32], float]:
            other = self
            if settings != self.settings:
                other = Solution(self.params, settings, self.axis, self.resolution, None)
            return other.dos, other.spectral_function("G,X,S"), other.band_minimum.energy

        return numerical_error(observe, self.settings, measure)

    def to_xarray(self, k: Any = None) -> "xarray.Dataset":
        """All results, with labelled axes."""
        from .export import to_xarray

        return to_xarray(self, k)

    @cached_property
    def _bands(self) -> BandSolver:
        return self._known_bands or BandSolver(self.params, self.settings)

    def _blur_onto(self, omega: Floats) -> Blur:
        return Blur(omega, self.resolution, min(self.settings.eta, self.settings.final_eta))

    def _momenta(self, k: Any) -> tuple[Floats, tuple[int, ...]]:
        """Rows of momenta that fit in memory, and the shape that their results take."""
        points = mesh_momenta(self.settings.k_mesh) if k is None else parse_momenta(k)
        rows, energies = points.reshape(-1, 2), len(self._blur.fine)
        if not len(rows):
            raise InputError("give at least one momentum")
        what = f"G at {len(rows):,} momenta and {energies:,} energies"
        require_memory(32 * len(rows) * energies, what, "ask for fewer of either")
        estimate(self.params, self._hole.settings, rows)
        return rows, points.shape[:-1]

    def _green(self, k: Floats) -> NDArray[np.complex64]:
        return self._hole.dyson(k, self._blur.fine, self._sigma(k))

    def _density(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[..., :: self.axis.sign] / self.axis.t

    def _retarded(self, values: NDArray[np.complex64]) -> NDArray[np.complex64]:
        values = self._blur.pick(values)
        return values if self.axis.sign > 0 else -values[..., ::-1].conj()


def _remembered(function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
    cached = lru_cache(3)(lambda key: function(np.frombuffer(key).reshape(-1, 2)))
    return lambda k: cached(k.tobytes())
