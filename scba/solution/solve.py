"""One Hamiltonian, solved once and read in the user's units at any momentum."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scba import settings as presets
from scba.errors import InputError
from scba.hamiltonian import PAPERS, PARAMETERS, Hamiltonian
from scba.momenta import KPath, k_path, mesh_momenta, parse_momenta
from scba.points import Floats, as_real
from scba.settings import MAX_ENERGIES, Settings
from scba.solver.band import Band, BandSolver, band_mesh
from scba.solver.band_minimum import BandMinimum
from scba.solver.cost import estimate
from scba.solver.hole import Hole
from scba.support.resources import require_memory

from .accuracy import NumericalError, Observed, numerical_error
from .energies import Blur, EnergyAxis
from .labelled import labelled

if TYPE_CHECKING:
    import xarray

PHYSICAL = Settings(q_mesh=128, eta=0.05, final_eta=0.05)
MAX_RESOLUTION, MAX_ENERGY = 20.0, 1e4  # in units of t
_ENERGY_FIELDS = ("eta", "final_eta")
_SETTINGS = tuple(f.name for f in fields(Settings) if f.name not in ("omega_min", "omega_max"))


def solve(
    tp: float | Hamiltonian | None = None,
    tpp: float | None = None,
    J: float | None = None,
    *,
    t: float | None = None,
    unit: str = "t",
    axis: str = "hole",
    particle: str | None = None,
    resolution: float = 0.0,
    preset: str | None = None,
    window: tuple[float, float] | None = None,
    **keywords: Any,
) -> Solution:
    """Solve the SCBA equations for one hole in the t-t′-t″-J model.

    Every energy, given or returned, is in `unit`.

    Parameters
    ----------
    tp, tpp, J
        The hoppings t′ and t″, which default to 0, and the exchange. Or a `Hamiltonian` alone.
    t, unit
        Give both, with ``"eV"`` or ``"meV"``, to leave units of t.
    axis
        ``"hole"``, or from the top of the valence band ``"e-ef"`` or ``"binding"``.
    particle
        Whose G, A and DOS: by default the ``"holon"``'s on the ``hole`` axis, and otherwise the
        ``"electron"``'s. Σ and the band are always the holon's.
    resolution
        The FWHM of a Gaussian that broadens A and the DOS.
    preset
        ``"paper"`` or ``"lorentzian"``, with its window. By default both meshes are 128, η is
        0.05 t throughout, and the window holds the whole spectrum.
    window
        The lowest and the highest energy on `axis`.
    **keywords
        Any other parameter of `Hamiltonian`; and ``k_mesh``, ``q_mesh``, ``eta``, ``final_eta``,
        ``n_omega`` or ``refine`` of `Settings`.
    """
    if unknown := [name for name in keywords if name not in (*PARAMETERS, *_SETTINGS)]:
        known = ", ".join([*PARAMETERS, *_SETTINGS, "window, t, unit, axis, resolution, preset"])
        raise InputError(f"solve has no keyword {unknown[0]!r}; choose from {known}")
    if t is None and unit != "t":
        raise InputError(f"energies in {unit} need the value of t in {unit}")
    scale = EnergyAxis(axis, unit, 1.0 if t is None else t)
    terms = {name: keywords.pop(name) for name in PARAMETERS if name in keywords}
    hamiltonian = _hamiltonian(terms | dict(zip(PAPERS, (tp, tpp, J), strict=True)), scale)
    if not 0 <= resolution <= MAX_RESOLUTION * scale.t:
        raise InputError(f"the resolution must be from 0 to {MAX_RESOLUTION:g} t; got {resolution}")
    for name in _ENERGY_FIELDS:
        if keywords.get(name) is not None:
            keywords[name] /= scale.t
    keywords["particle"] = particle or ("holon" if axis == "hole" else "electron")
    settings = (presets.preset(preset) if preset else PHYSICAL).updated(**keywords)
    if window is not None:
        replace(settings, omega_min=window[0], omega_max=window[1])  # checks the two energies
        if max(map(abs, window)) > MAX_ENERGY * scale.t:
            raise InputError(f"the window must lie within ±{MAX_ENERGY:,g} t; got {window}")

    bands = _band_solver(hamiltonian, settings) if axis != "hole" else None
    if bands:
        scale = replace(scale, zero=bands.minimum.energy)
    if window is not None or not preset:
        count = keywords.get("n_omega")
        settings = _with_window(settings, hamiltonian, scale, window, count, resolution / scale.t)
    return Solution(hamiltonian, settings, scale, resolution / scale.t, bands)


def _hamiltonian(given: dict[str, Any], scale: EnergyAxis) -> Hamiltonian:
    """The checked Hamiltonian, in units of t, of the values that are not None."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(whole := given.get(PAPERS[0]), Hamiltonian):
        if len(given) > 1:
            raise InputError("give either a Hamiltonian or its parameters")
        given = {name: getattr(whole, name) for name in PARAMETERS}
    values = {name: as_real(value, name) for name, value in given.items()}
    if many := [name for name, value in values.items() if value.ndim]:
        raise InputError(f"{many[0]} must be one number; scba.spectra solves many Hamiltonians")
    if missing := [name for name, p in PARAMETERS.items() if p.required and name not in values]:
        raise InputError(f"{missing[0]} must be given")
    hamiltonian = Hamiltonian(**{name: float(v) for name, v in values.items()}).scaled(1 / scale.t)
    try:
        hamiltonian.check()
    except InputError as error:
        raise InputError(f"{error} (in units of t)") from None
    return hamiltonian


def _band_solver(hamiltonian: Hamiltonian, settings: Settings, factor: float = 1) -> BandSolver:
    """The band's solver, on a mesh `factor` times its usual one. A finer mesh takes less η too."""
    size = int(factor * band_mesh(settings.k_mesh)) // 2 * 2
    estimate(hamiltonian, Settings(size, size, 1, 1, n_omega=2, refine=settings.refine), band=True)
    return BandSolver(hamiltonian, size, settings.refine, max(factor, 1))


def _with_window(
    settings: Settings,
    hamiltonian: Hamiltonian,
    scale: EnergyAxis,
    window: tuple[float, float] | None,
    count: int | None,
    resolution: float,
) -> Settings:
    """Set the window, or one that holds the spectrum, with a round spacing that resolves it."""
    width = scale.t * min(settings.eta * 4, settings.final_eta) / 2.5
    decade = 10.0 ** math.floor(math.log10(width) + 1e-9)
    spacing = decade * max(n for n in (1, 2, 5) if n * decade <= width * (1 + 1e-9))
    if window is None:
        (bottom, top), g = hamiltonian.bounds, hamiltonian.phonon_coupling
        bottom -= g * min(hamiltonian.phonon_ratio, 4)
        top += 2 * hamiltonian.magnon_top + 4 * g + hamiltonian.phonon_energy * (g > 0)
        margin = max(0.5, 8 / settings.q_mesh) + 5 * settings.final_eta + 2 * resolution
        ends = np.sort(scale.shown(np.array([bottom - margin, top + margin])))
        window = math.floor(ends[0] / spacing) * spacing, math.ceil(ends[1] / spacing) * spacing
    if count is None:
        count = min(math.ceil(min((window[1] - window[0]) / spacing, 1e9) - 1e-9) + 1, MAX_ENERGIES)
    low, high = sorted(scale.omega(end) for end in window)
    return replace(settings, omega_min=low, omega_max=high, n_omega=count)


class Solution:
    """The result of `solve`.

    Methods take `k` in units of π: pairs, names (G, X, M, S) or a `path`. They return arrays of
    shape (momenta, energies), or (kx, ky, energies) on the whole mesh if `k` is left out. On the
    ``e-ef`` axis, G and Σ are mirrored and conjugated, so that A = −Im G/π on every axis.

    Attributes
    ----------
    hamiltonian, settings, resolution
        The `Hamiltonian`, the `Settings` used and the FWHM, all in units of t.
    axis
        The name and the unit of the energy axis, and t.
    energy
        The ascending energies of all results.
    """

    def __init__(
        self,
        hamiltonian: Hamiltonian,
        settings: Settings,
        axis: EnergyAxis,
        resolution: float,
        bands: BandSolver | None,
    ) -> None:
        self.hamiltonian, self.settings = hamiltonian, settings
        self.axis, self.resolution = axis, resolution
        self.energy = axis.shown(settings.omega)[:: axis.sign].round(12) + 0.0
        self._known_bands = bands
        self._blur = self._blur_onto(settings.omega)
        low, high = self._blur.fine[[0, -1]]
        wide = replace(settings, omega_min=low, omega_max=high)
        estimate(hamiltonian, wide)
        self._hole = Hole(hamiltonian, wide)
        # Momenta off the mesh may cost a solve each, so keep the last few answers.
        self._functions = _remembered(lambda k: self._hole.functions(k, self._blur.fine))
        self._band = _remembered(lambda k: self._bands.at(k))

    @property
    def params(self) -> Floats:
        """(t′, t″, J) in units of t."""
        return np.array([getattr(self.hamiltonian, name) for name in PAPERS])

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
        """The holon's Σ, with the phonon's part."""
        rows, shape = self._momenta(k)
        return self._retarded(self._functions(rows)[0]).reshape(*shape, -1) * self.axis.t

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
        require_memory(32 * k.size * len(blur.fine), "the map", "use a smaller mesh")
        values = blur(-self._hole.green(k.reshape(-1, 2), blur.fine).imag / np.pi)
        return values.reshape(k.shape[:2]) / self.axis.t

    def band(self, k: Any = None) -> Band:
        """The lowest peak of the holon's A as η → 0, whatever the spectra's η is."""
        every = slice(None, None, len(self._bands.on_mesh.k) // self.settings.k_mesh)
        band = self._bands.on_mesh[every, every] if k is None else self._band(self._momenta(k)[0])
        return replace(self._on_axis(band), damping=band.damping * self.axis.t)

    @cached_property
    def band_minimum(self) -> BandMinimum:
        """The bottom of the band, anywhere in the zone, with its effective masses."""
        return self._on_axis(self._bands.minimum)

    @property
    def bandwidth(self) -> float:
        """From the minimum to the farthest pole or resonance: a lower bound if the band fades."""
        return self._bands.width * self.axis.t

    @property
    def band_shares(self) -> tuple[float, float]:
        """The shares of the zone in which the band is a true pole, and in which it has faded."""
        band = self._bands.on_mesh
        return float(band.well_defined.mean()), float(band.faded.mean())

    @property
    def ground_state(self) -> float:
        """The lowest energy of all: the band's minimum, unless a strong phonon traps the hole."""
        lowest = self._bands.ground_state
        return self.band_minimum.energy if lowest is None else float(self.axis.shown(lowest))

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

        def observe(settings: Settings, factor: float) -> Observed:
            other = self
            if settings != self.settings:
                bands = _band_solver(self.hamiltonian, self.settings, factor)
                other = Solution(self.hamiltonian, settings, self.axis, self.resolution, bands)
            lowest, spectra = other.band_minimum, other.spectral_function("G,X,S")
            return other.dos, spectra, lowest.energy, lowest.weight, lowest.masses, other.bandwidth

        lowest, of_width = self.band_minimum, self._bands.width_error * self.axis.t
        of_eta = 0, 0, lowest.energy_error, lowest.weight_error, lowest.mass_errors, of_width
        return numerical_error(observe, of_eta, self.settings, measure)

    def to_xarray(self, k: Any = None) -> "xarray.Dataset":
        """All results, with labelled axes."""
        import xarray

        return xarray.Dataset(*labelled(self, k))

    @cached_property
    def _bands(self) -> BandSolver:
        return self._known_bands or _band_solver(self.hamiltonian, self.settings)

    def _on_axis(self, band: Any) -> Any:
        error = band.energy_error * self.axis.t
        return replace(band, energy=self.axis.shown(band.energy), energy_error=error)

    def _blur_onto(self, omega: Floats) -> Blur:
        return Blur(omega, self.resolution, min(self.settings.eta, self.settings.final_eta))

    def _momenta(self, k: Any) -> tuple[Floats, tuple[int, ...]]:
        """Rows of momenta that fit in memory, and the shape that their results take."""
        points = mesh_momenta(self.settings.k_mesh) if k is None else parse_momenta(k)
        rows, energies = points.reshape(-1, 2), len(self._blur.fine)
        if not len(rows):
            raise InputError("give at least one momentum")
        what = f"G at {len(rows):,} momenta and {energies:,} energies"
        functions = len(self._hole.on_mesh.functions)
        require_memory(
            (16 + 16 * functions) * len(rows) * energies, what, "ask for fewer of either"
        )
        estimate(self.hamiltonian, self._hole.settings, rows)
        return rows, points.shape[:-1]

    def _green(self, k: Floats) -> NDArray[np.complex64]:
        return self._hole.dyson(k, self._blur.fine, self._functions(k))

    def _density(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[..., :: self.axis.sign] / self.axis.t

    def _retarded(self, values: NDArray[np.complex64]) -> NDArray[np.complex64]:
        values = self._blur.pick(values)
        return values if self.axis.sign > 0 else -values[..., ::-1].conj()


def _remembered(function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
    cached = lru_cache(3)(lambda key: function(np.frombuffer(key).reshape(-1, 2)))
    return lambda k: cached(k.tobytes())
