"""Where trial spectra come from: the shipped model, or the solver on some mesh.

Every source is a true Lorentzian convolution, in units of t, on an even grid over `WINDOW`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import scba
from surrogate.models.registry import load

from .parameters import BASE_ETA, POLISH_BOX, SEARCH_BOX, Array, Limits

WINDOW = (-8.0, 10.0)
PARTICLE = "holon"


@dataclass(frozen=True)
class Source:
    """A map from (t′, t″, J)/t, of shape (N, 3), to spectra of shape (N, curves, energies).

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

    spectra: Callable[[Array], Array]
    omega: Array
    eta: float
    box: Array
    error: float
    step: float = 1.5e-4


def _grid(step: float) -> Array:
    return np.linspace(*WINDOW, round((WINDOW[1] - WINDOW[0]) / step) + 1)


@cache
def _shipped_model() -> Any:
    return load("lorentzian")


def shipped() -> Source:
    """Return the DOS of the shipped true-Lorentzian model."""
    model, omega = _shipped_model(), _grid(0.04)

    def spectra(ratios: Array) -> Array:
        # A finite difference at the edge of the box steps just outside it.
        return model.predict(ratios, omega=omega, extrapolate=True)[:, None].astype(np.float64)

    return Source(spectra, omega, BASE_ETA, SEARCH_BOX, error=3e-3, step=1e-3)


def solver(
    k: Array | None,
    threads: int,
    *,
    mesh: int = 128,
    eta: float = BASE_ETA,
    refine: float = 1.0,
    box: Array = POLISH_BOX,
    error: float = 0.0,
) -> Source:
    """Return the solver's DOS, or with `k` its A(k,ω) at those momenta; nothing is solved twice."""
    omega = _grid(0.4 * eta)
    settings = scba.Settings(mesh, mesh, eta, eta, *WINDOW, len(omega), refine, particle=PARTICLE)
    solved: dict[tuple[float, ...], Array] = {}

    def solve(ratios: Array) -> np.ndarray:
        result = scba.spectra(ratios, settings, k)
        return result.dos[:, None] if k is None else result.spectral_function

    def spectra(ratios: Array) -> Array:
        keys = list(map(tuple, ratios.tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in solved]:
            with ThreadPoolExecutor(threads) as pool:
                parts = pool.map(solve, np.array_split(new, min(threads, len(new))))
                solved.update(zip(new, np.concatenate(list(parts)), strict=True))
        return np.array([solved[key] for key in keys], dtype=np.float64)

    return Source(spectra, omega, eta, box, error)


def ladder(k: Array | None, limits: Limits, threads: int) -> list[Source]:
    """Return the sources that a fit climbs: the first searches, and the last is converged."""
    box = POLISH_BOX if limits.inside(SEARCH_BOX).empty else SEARCH_BOX
    if k is None and box is SEARCH_BOX:
        return [shipped(), solver(k, threads)]
    return [
        solver(k, threads, mesh=24, eta=0.1, box=box, error=2e-2),
        solver(k, threads, mesh=48, error=3e-3),
        solver(k, threads),
    ]


def cross_check(k: Array | None, threads: int) -> Source:
    """Return the solver with another mesh and step, whose difference measures its error."""
    return solver(k, threads, mesh=96, refine=1.3)
