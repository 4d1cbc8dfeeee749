"""Where trial spectra come from: a shipped model, or the solver on some mesh.

Every source is a true Lorentzian convolution, in units of t, on an even grid over `WINDOW`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

import scba
from scba.hamiltonian import PAPERS
from scba.settings import PARTICLES
from scba.support.resources import core_count
from surrogate.models.registry import load

from . import terms
from .limits import Limits
from .parameters import BASE_ETA, POLISH_BOX, RATIOS, SEARCH_BOX, Array

WINDOW = (-8.0, 10.0)
ACCURATE, SHIPPED_ERROR = 5e-3, 1e-2
_REMEMBERED, _BATCH = 64, 16


@dataclass(frozen=True)
class Source:
    """A map from Hamiltonians (N, names) and momenta (N, K, 2) to spectra (N, K, energies).

    Without momenta it gives the DOS, and if asked to, the DOS that a tip sees as a second row.

    Attributes
    ----------
    eta
        The half-width that its spectra already have.
    box
        The range of (t′, t″, J)/t in which it is used.
    error
        A generous guess at its RMS error over a spectrum's peak height. It only decides which
        minima are handed on to a better source.
    step
        The finite difference that best balances its rounding against its curvature.
    """

    solve: Callable[[Array, Array | None], Array]
    omega: Array
    eta: float
    box: Array
    error: float
    step: float = 1.5e-4
    names: Sequence[str] = PAPERS

    def spectra(self, values: Array, k: Array | None) -> Array:
        """Return the spectra. One set of momenta (K, 2) may serve all Hamiltonians."""
        momenta = None if k is None else np.broadcast_to(k, (len(values), *k.shape[-2:]))
        return self.solve(terms.reduce(self.names, values), momenta)

    def with_slopes(self, values: Array, k: Array | None) -> Array:
        """Return the spectra and then their derivatives by each name: (N, 1 + names, K, ·)."""
        points, steps = terms.neighbours(terms.reduce(self.names, values), self.step)
        count, size = steps.shape
        if k is not None:
            k = np.repeat(np.broadcast_to(k, (count, *k.shape[-2:])), size + 1, axis=0)
        spectra = self.solve(points.reshape(-1, size), k)
        spectra = spectra.reshape(count, size + 1, *spectra.shape[1:])
        changes = (spectra[:, 1:] - spectra[:, :1]).reshape(count, size, -1)
        slopes = (terms.slopes(self.names, values) / steps[:, None]) @ changes
        return np.hstack([spectra[:, :1], slopes.reshape(count, -1, *spectra.shape[2:])])


@dataclass(frozen=True)
class Solver:
    """What to solve, whatever the mesh. With `tip`, a DOS has its second row."""

    particle: str
    names: Sequence[str] = PAPERS
    tip: bool = False
    threads: int = 1

    @classmethod
    def of(cls, limits: Limits, particle: str | None, axis: str, threads: int | None) -> Solver:
        """Check the user's choices, and fill in the defaults."""
        particle = particle or ("holon" if axis == "hole" else "electron")
        if particle not in PARTICLES:
            raise scba.InputError(f"particle must be {' or '.join(PARTICLES)}; got {particle!r}")
        if threads is not None and threads < 1:
            raise scba.InputError(f"threads must be at least 1; got {threads}")
        layout, threads = limits.layout, threads or min(core_count(), 8)
        return cls(particle, tuple(layout.terms), "tip" in layout.optional, threads)

    def source(
        self,
        mesh: int = 128,
        eta: float = BASE_ETA,
        *,
        refine: float = 1.0,
        box: Array = POLISH_BOX,
        error: float = 0.0,
    ) -> Source:
        """Return the solver on one mesh. A Hamiltonian that it refuses has no spectrum."""
        omega, names = _grid(0.4 * eta), terms.reduced_names(self.names)
        settings = scba.Settings(mesh, mesh, eta, eta, *WINDOW, len(omega), refine, self.particle)

        @lru_cache(_REMEMBERED)
        def job(values: bytes, momenta: bytes | None) -> np.ndarray:
            k = None if momenta is None else np.frombuffer(momenta).reshape(-1, 2)
            columns = np.frombuffer(values).reshape(-1, len(names)).T
            try:
                points = scba.Hamiltonian.points(dict(zip(names, columns, strict=True)))
            except scba.InputError:
                return np.zeros((1, 1 + self.tip if k is None else len(k), len(omega)))
            return self._spectra(points, settings, k, is_rough=error > ACCURATE)

        def solve(values: Array, k: Array | None) -> Array:
            # Rough solves are so quick that a call's own cost counts, so they go in batches.
            shared = (
                error > ACCURATE and tuple(names) == PAPERS and (k is None or (k == k[0]).all())
            )
            size = min(-(-len(values) // self.threads), _BATCH) if shared else 1
            starts = range(0, len(values), size)
            parts = (values[n : n + size].tobytes() for n in starts)
            momenta = (None if k is None else k[n].tobytes() for n in starts)
            with ThreadPoolExecutor(self.threads) as pool:
                return np.concatenate(list(pool.map(job, parts, momenta)), dtype=float)

        return Source(solve, omega, eta, box, error, names=self.names)

    def _spectra(
        self, points: scba.Points, settings: scba.Settings, k: Array | None, is_rough: bool
    ) -> np.ndarray:
        if k is not None and is_rough:  # where each momentum off the mesh would cost a solve
            corners, shares = _bilinear(k, settings.k_mesh)
            return shares @ scba.spectra(points, settings, corners).spectral_function
        if k is not None:
            return scba.spectra(points, settings, k).spectral_function
        if not self.tip:
            return scba.spectra(points, settings).dos[:, None]
        zone, weights = _zone(settings.k_mesh // 2)
        result = scba.spectra(points, settings, zone)
        return np.stack([result.dos, weights[1] @ result.spectral_function], axis=1)

    def ladder(self, limits: Limits, *, dos: bool) -> list[Source]:
        """Return the sources that a fit climbs: the first searches, and the last is converged."""
        box = POLISH_BOX if limits.likely().inside(SEARCH_BOX).empty else SEARCH_BOX
        is_shipped = box is SEARCH_BOX and tuple(self.names) == PAPERS
        if dos and is_shipped and self.particle == "holon" and not self.tip:
            return [shipped_dos(), self.source()]
        first = self.source(24, 0.1, box=box, error=2e-2)
        # With a smaller η, the solver could not interpolate momenta from the 64 mesh. Even so it
        # turns to a finer one if many are doubtful, as among the five to each row of a cut.
        mesh = 96 if "k_offset" in limits.layout.optional else 64
        second = self.source(48, error=3e-3) if dos else self.source(mesh, 0.08, error=3e-3)
        if is_shipped and self.particle == "electron":
            first = shipped_electron(dos, self.tip)
        elif is_shipped and not dos:
            first = _nearly_holon()
        return [first, second, self.source()]

    def cross_check(self) -> Source:
        """Return the solver with another mesh and step, whose difference measures its error."""
        return self.source(96, refine=1.3)


def probe(ladder: Sequence[Source], x: Array, margin: Any = 0.1, error: float = ACCURATE) -> Source:
    """Return the cheapest source within `error` that reaches `margin` beyond the ratios of `x`."""
    ratios = x[RATIOS]
    for source in ladder:
        if (
            source.error <= error
            and (abs(np.clip(ratios, *source.box) - source.box) > margin).all()
        ):
            return source
    return ladder[-1]


def _grid(step: float) -> Array:
    return np.linspace(*WINDOW, round((WINDOW[1] - WINDOW[0]) / step) + 1)


def _bilinear(k: Array, mesh: int) -> tuple[Array, Array]:
    """Return the mesh points around the momenta `k`, and each one's share in each momentum."""
    steps = k[:, None] * mesh / 2
    corners = np.unique((np.floor(steps) + [(0, 0), (0, 1), (1, 0), (1, 1)]).reshape(-1, 2), axis=0)
    return corners * 2 / mesh, (1 - abs(steps - corners)).clip(0).prod(axis=-1)


def _zone(size: int) -> tuple[Array, Array]:
    """Return an eighth of a mesh shifted by half a step, and the weights of both kinds of DOS."""
    i, j = np.tril_indices(size // 2)
    k = (1 + 2 * np.column_stack([i, j])) / size
    weights = np.array([1 + (i != j), (np.cos(np.pi * k[:, 0]) - np.cos(np.pi * k[:, 1])) ** 2])
    return k, weights / weights.sum(axis=1, keepdims=True)


@cache
def _shipped(name: str) -> Any:
    return load(name)


def shipped_dos() -> Source:
    """Return the holon's DOS from the shipped true-Lorentzian model."""
    model, omega = _shipped("lorentzian"), _grid(0.04)

    def solve(ratios: Array, _: Array | None) -> Array:
        # A finite difference at the edge of the box steps just outside it.
        return model.predict(ratios, omega=omega, extrapolate=True)[:, None].astype(np.float64)

    return Source(solve, omega, BASE_ETA, SEARCH_BOX, error=3e-3, step=1e-3)


def shipped_electron(dos: bool, tip: bool) -> Source:
    """Return the electron's A from the shipped model, or a rough DOS from its mean over k."""
    model, omega, eta = _shipped("arpes"), _grid(0.04), BASE_ETA * (1 + dos)
    zone, weights = _zone(20)
    view = {"omega": omega, "extra_eta": eta - BASE_ETA, "extrapolate": True}

    def solve(ratios: Array, k: Array | None) -> Array:
        if k is None:
            return weights[: 1 + tip] @ model.predict(ratios, k=zone, **view)
        return model.predict(ratios, k=k, **view).astype(np.float64)

    return Source(solve, omega, eta, SEARCH_BOX, error=2e-2 if dos else SHIPPED_ERROR, step=1e-3)


def _nearly_holon() -> Source:
    """Return the mean of the electron's A at k and k + (π,π), which has the holon's peaks."""
    electron = shipped_electron(dos=False, tip=False)

    def solve(ratios: Array, k: Any) -> Array:
        return (electron.solve(ratios, k) + electron.solve(ratios, k + 1)) / 2

    return replace(electron, solve=solve, error=3e-2)
