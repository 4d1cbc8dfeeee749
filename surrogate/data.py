"""Spectra with their parameters, and the split into three parts.

``params`` is (N, D), holding the parameters ``names``, and ``spectra`` is (N, P) on the energies
``omega``; over the whole zone it is (N, K, P), at the ``momenta`` (N, K, 2). A ``box`` is (D, 2):
the lowest and highest value of each parameter. For the Hamiltonian's spectra, all energies are in
units of t and ``omega`` is the hole's.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Final, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba import InputError, Settings
from scba.hamiltonian import DEFAULTS, PAPERS
from scba.points import Points, as_real, as_rows
from scba.support.resources import require_memory

from .keys import needs_fine_keys, row_keys, shuffle
from .space import is_hamiltonian, named_columns, standard_order

Array = NDArray[Any]
Where = tuple[float, float] | Literal["zone"] | None

ZONE: Final = "zone"
MIN_ROWS = 20
MIN_TRAINING_ROWS = 10
_BY_ROW = ("params", "spectra", "qp_energy", "momenta")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Spectra to learn from or to test on. `Dataset.from_arrays` checks and completes them.

    Attributes
    ----------
    box, extent
        The region that the points were drawn from. Where that is not known, ``extent`` is the
        range of the points, and ``box`` is a little wider.
    settings
        The solver's settings, with the particle and the broadening, where the data state them.
    k
        The momentum of A(k,ω) in units of π, ``"zone"`` for any momentum, or None for the DOS.
    qp_energy
        E(π/2,π/2) of each row, where the data hold it; NaN for a row with no quasiparticle.
    names, fixed
        The columns of ``params``, and the values of parameters that are the same in every row.
    fine_keys
        Whether rows are told apart by seven digits of each value, and not by six decimals.
    momenta
        Over the whole zone, each row's own momenta in units of π.
    """

    params: Array
    spectra: Array
    omega: Array
    box: Array
    extent: Array
    settings: Settings | None = None
    k: Where = None
    qp_energy: Array | None = None
    names: tuple[str, ...] = PAPERS
    fixed: Mapping[str, float] = field(default_factory=dict)
    fine_keys: bool = False
    momenta: Array | None = None

    @classmethod
    def from_arrays(
        cls,
        params: Any,
        spectra: ArrayLike,
        omega: ArrayLike | None = None,
        *,
        names: Iterable[str] | None = None,
        fixed: Mapping[str, float] | None = None,
        box: ArrayLike | None = None,
        settings: Settings | None = None,
        k: tuple[float, float] | None = None,
        qp_energy: ArrayLike | None = None,
    ) -> Dataset:
        """Check the arrays. ``omega`` defaults to that of `settings`, or to the papers' window.

        `params` is a table with named columns, or rows. Without `names`, three columns are
        (t′, t″, J), and any other number x1, x2, … The `box` defaults to `infer_box`.
        """
        given = named_columns(params, names)
        names, order = standard_order(given.names)
        x = np.ascontiguousarray(given.values[:, order])
        y = _checked_spectra(spectra, len(x))
        points = Points(x, names, _checked_fixed(fixed or {}, names))
        if omega is None:
            omega = settings.omega if settings else np.linspace(-6, 6, y.shape[1])
        energy = None if qp_energy is None else as_real(qp_energy, "qp_energy", finite=False)
        if energy is not None and energy.shape != (len(x),):
            raise InputError(f"qp_energy must have shape ({len(x)},); got {energy.shape}")
        if box is None:
            box, extent = infer_box(x), np.stack([x.min(axis=0), x.max(axis=0)], axis=1)
        else:
            box = extent = _checked_box(box, given.names)[order]
        space = names, points.fixed, needs_fine_keys(points, solved=settings is not None)
        return cls(x, y, _checked_axis(omega, y.shape[1]), box, extent, settings, k, energy, *space)

    @classmethod
    def joined(cls, parts: Sequence[Dataset]) -> Dataset:
        """Return the rows of all the `parts`, in the smallest box that holds theirs."""
        first = parts[0]
        changes: dict[str, Any] = {}
        for part in parts[1:]:
            first.require_like(part, "the data to be joined")
        for name in _BY_ROW:
            arrays = [getattr(part, name) for part in parts]
            changes[name] = None if any(a is None for a in arrays) else np.concatenate(arrays)
        for name in ("box", "extent"):
            ends = np.hstack([getattr(part, name) for part in parts])
            changes[name] = np.stack([ends.min(axis=1), ends.max(axis=1)], axis=1)
        return replace(first, **changes, fine_keys=any(part.fine_keys for part in parts))

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self, rows: Array | slice) -> Dataset:
        arrays = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{n: a[rows] for n, a in arrays.items() if a is not None})

    def flat(self) -> Dataset:
        """Return one row for each spectrum, with ``momenta`` (N, 2) if there are any."""
        if self.momenta is None or self.momenta.ndim == 2:
            return self
        return replace(
            self,
            params=self.params.repeat(self.momenta.shape[1], axis=0),
            spectra=self.spectra.reshape(-1, len(self.omega)),
            qp_energy=None,
            momenta=self.momenta.reshape(-1, 2),
        )

    def pairs(self) -> tuple[Array, Array]:
        """Return each spectrum's parameters, with kx and ky if they vary, and the spectra."""
        flat = self.flat()
        x = flat.params if flat.momenta is None else np.hstack([flat.params, flat.momenta])
        return x, flat.spectra

    @property
    def points(self) -> Points:
        """The parameters with their names, as `scba.spectra` and any model take them."""
        return Points(self.params, self.names, self.fixed)

    @cached_property
    def keys(self) -> Array:
        """The identity of each row, which is the same in whichever file holds that point."""
        return row_keys(self.points, self.fine_keys)

    @property
    def digest(self) -> str:
        """The identity of the whole set of points."""
        return hashlib.sha256(np.unique(self.keys).tobytes()).hexdigest()[:16]

    def split(self, seed: int = 0, train_fraction: float = 1.0) -> Split:
        """Split 80/10/10 at random; keep ``train_fraction`` of the training and validation parts.

        The result depends on the set of points and not on their order. A repeated point counts
        once. Smaller fractions are subsets of larger ones, with the same test rows.
        """
        if not 0 < train_fraction <= 1:
            raise InputError(f"the train fraction must be in (0, 1]; got {train_fraction}")
        rows = self.shuffled_rows(seed)
        n_pool, n_seen = len(rows) * 8 // 10, len(rows) * 9 // 10
        n_train = int(n_pool * train_fraction + 1e-9)
        if n_train < MIN_TRAINING_ROWS:
            raise InputError(
                f"a train fraction of {train_fraction} leaves {n_train} of {n_pool:,} training "
                f"spectra; at least {MIN_TRAINING_ROWS} are needed"
            )
        n_validation = math.ceil((n_seen - n_pool) * train_fraction - 1e-9)
        copied = self.spectra.nbytes * (0.1 + 0.9 * train_fraction)
        require_memory(copied, "splitting these spectra", "use a smaller train fraction")
        return Split(self[rows[:n_train]], self[rows[n_pool:][:n_validation]], self[rows[n_seen:]])

    def shuffled_rows(self, seed: int) -> Array:
        """Return the row of each distinct point, in an order that later versions must keep."""
        if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
            raise InputError(f"the seed of the split must be from 0 to 2³² − 1; got {seed}")
        keys, rows = np.unique(self.keys, return_index=True)
        if len(rows) < MIN_ROWS:
            raise InputError(
                f"too few spectra: {len(rows)} distinct points, and at least {MIN_ROWS} are needed"
            )
        return rows[shuffle(keys, seed)]

    def require_like(self, other: Dataset, what: str) -> None:
        """Refuse spectra that cannot be learned together with these; `what` names the two."""
        aspects: dict[str, tuple[Any, Any]] = {
            "parameters": (self.names, other.names),
            "fixed parameters": (dict(self.fixed), dict(other.fixed)),
            "momenta": (self.k, other.k),
            "momenta a point": (self.spectra.shape[1:-1], other.spectra.shape[1:-1]),
        }
        if self.settings and other.settings:
            aspects |= {n: (v, vars(other.settings)[n]) for n, v in vars(self.settings).items()}
        for aspect, (ours, theirs) in aspects.items():
            if ours != theirs:
                raise InputError(f"{what} differ in their {aspect}: {ours} and {theirs}")
        if not np.array_equal(self.omega, other.omega):
            raise InputError(f"{what} have different energy grids")


class Split(NamedTuple):
    """Rows to learn from, rows to tune, stop and calibrate on, and rows for the final score."""

    train: Dataset
    validation: Dataset
    test: Dataset


def infer_box(params: Array) -> Array:
    """Return the range of the points, widened on each side by their typical spacing.

    Along an axis that is the median gap between distinct values for points on a grid, and the
    range over the number of points along one side for scattered ones, as if in at most three
    dimensions: in more, that spacing would be most of the range.
    """
    low, high = params.min(axis=0), params.max(axis=0)
    span = high - low
    spacing = span / len(params) ** (1 / np.clip(np.count_nonzero(span), 1, 3))
    for axis in np.flatnonzero(span):
        values = np.unique(((params[:, axis] - low[axis]) / span[axis]).round(6))
        if len(values) <= len(params) / 2:
            spacing[axis] = span[axis] * np.median(np.diff(values))
    return np.stack([low - spacing, high + spacing], axis=1)


def _checked_spectra(spectra: ArrayLike, count: int) -> Array:
    with np.errstate(over="ignore"):  # beyond float32 is refused as infinite
        y = as_real(spectra, "the spectra", np.float32)
    if y.ndim != 2 or len(y) != count or y.shape[1] < 2:
        raise InputError(
            f"expected one spectrum for each of the {count:,} rows of params; "
            f"the spectra have shape {y.shape}"
        )
    if count == 0:
        raise InputError("the data hold no finished spectra")
    return y


def _checked_axis(omega: ArrayLike, size: int) -> Array:
    w = as_real(omega, "the energy grid")
    if w.shape != (size,) or not np.all(np.diff(w) > 0):
        raise InputError(
            f"the energy grid must be {size} increasing values, one for each column of "
            f"the spectra; it has shape {w.shape}, from {w.flat[:1]} to {w.flat[-1:]}"
        )
    return w


def _checked_box(box: ArrayLike, names: tuple[str, ...]) -> Array:
    ends = as_rows(box, 2, "box")
    if len(ends) != len(names) or (ends[:, 0] > ends[:, 1]).any():
        raise InputError(f"box must hold (low, high) for {', '.join(names)}; got {ends.tolist()}")
    return ends


def _checked_fixed(fixed: Mapping[str, float], names: tuple[str, ...]) -> dict[str, float]:
    defaults = DEFAULTS if is_hamiltonian(names) else {}
    for name, value in fixed.items():
        if name in names or (defaults and name not in defaults) or as_real(value, name).ndim:
            raise InputError(f"fixed takes one number for each further parameter; got {name!r}")
    return {name: float(value) for name, value in fixed.items() if value != defaults.get(name)}
