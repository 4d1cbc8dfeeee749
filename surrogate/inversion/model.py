"""The fit's forward model as a plain function, for other fitters and samplers."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import scba
from scba import InputError
from scba.hamiltonian import PAPERS
from scba.settings import PARTICLES

from . import terms
from .curve import Data, axis_sign, numbers
from .forward import Forward
from .limits import Limits
from .parameters import ENTRIES, FURTHER, Array, Layout
from .sources import Solver, Source


def photoemission(
    energy: ArrayLike,
    t: float,
    tp: float,
    tpp: float,
    J: float,
    offset: float = 0.0,
    broadening: float = 0.0,
    resolution: float = 0.0,
    envelope: float = 0.0,
    skew: float = 0.0,
    tip: float = 0.0,
    shirley: float = 0.0,
    intensity: float = 1.0,
    background: float = 0.0,
    slope: float = 0.0,
    foot: float = 0.0,
    foot_slope: float = 10.0,
    foot_bend: float = 20.0,
    tilt: float = 0.0,
    *,
    axis: str,
    k: Any = None,
    particle: str | None = None,
    **further: float,
) -> Array:
    """Return what an instrument records at each `energy`, by the model that `invert` fits.

    The parameters have the names and the units of `Inversion.parameters`; a curve's ``shift`` adds
    to the `offset`. The slope, the tilt and the foot refer to the range of `energy`. Each call with
    a new Hamiltonian solves it on the 128 mesh.

    Parameters
    ----------
    axis, particle
        As in `invert`.
    k
        One momentum, in units of π or by name, for an EDC (P,); or several, for a cut (K, P).
        Without it the result is the DOS.
    **further
        Any other parameter of `scba.Hamiltonian`.
    """
    given = {name: value for name, value in locals().items() if name in ENTRIES} | further
    if unknown := [name for name in further if name not in FURTHER]:
        raise InputError(f"unknown parameter {unknown[0]!r}; the further ones are {FURTHER}")
    sign, energies = axis_sign(axis), numbers(energy, "energy")
    if energies.ndim != 1 or not energies.size or not np.isfinite(energies).all():
        raise InputError(f"energy must be finite and one-dimensional; got shape {energies.shape}")
    if particle not in (None, *PARTICLES):
        raise InputError(f"particle must be {' or '.join(PARTICLES)}; got {particle!r}")
    if tip and k is not None:
        raise InputError("a tip weights the DOS, so it cannot be given with k")

    layout = Layout(1, {"envelope", "shirley", "foot", "tilt", *further, *["tip"] * bool(tip)})
    x = _vector(layout, given)
    terms.valid(list(layout.terms), x[None, list(layout.terms.values())])
    particle = particle or ("holon" if axis == "hole" else "electron")
    source = _source(Solver(particle, tuple(layout.terms), bool(tip)))
    momenta = None if k is None else scba.parse_momenta(k)
    low, high, ones = energies.min(), energies.max(), np.ones_like(energies)
    grid = Data(
        energies, ones, ones, True, sign, (low + high) / 2, high - low or 1, 0, "", k=momenta
    )
    fixed = Limits(layout, np.array([x, x]), np.empty(0))
    (panel,) = Forward(source, [grid], fixed).panels(x[None], slopes=False)
    is_one = momenta is None or (len(momenta) == 1 and np.ndim(k) < 2)
    return panel.values[0, 0] if is_one else panel.values[0]


def _vector(layout: Layout, given: dict[str, Any]) -> Array:
    x = numbers([given[name] for name in layout.names], "each parameter")
    for name, value in zip(layout.names, x.tolist(), strict=True):
        is_signed = name in (*PAPERS, *FURTHER) or layout.linear[layout.names.index(name)]
        if not np.isfinite(value) or (value < 0 <= ENTRIES[name].low and not is_signed):
            raise InputError(f"{name} cannot be {value:g}")
    if not given["t"]:
        raise InputError("t must be positive")
    return np.where(layout.over_t, x / given["t"], x ** np.where(layout.column("squared"), 2, 1))


@lru_cache(4)
def _source(solver: Solver) -> Source:
    return solver.source()
