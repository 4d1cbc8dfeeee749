"""Look over the finished rows of a store: physical checks, and principal components."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba.errors import InputError

from .reader import Store

# Single precision leaves errors near 1e-6 of a peak's height; the solver's faults are far larger.
NEGATIVE_LIMIT = -1e-4
WEIGHT_RANGE = (0.9, 1.05)
PCA_ROWS = 20_000
_PCA_VALUES = 20_000_000


@dataclass(frozen=True)
class Survey:
    """Extremes over the finished rows of a store.

    Attributes
    ----------
    ranges
        The lowest and highest finite value of each parameter, ``dos``, ``spectral_function`` and
        quasiparticle quantity, and of ``weight``: the DOS integrated over the store's energies.
    not_finite
        The number of rows whose spectra hold NaN or infinity.
    resolved
        Whether the energies are close enough together for that integral to mean anything.
    """

    rows: int
    ranges: dict[str, tuple[float, float]]
    not_finite: int
    resolved: bool

    @property
    def lowest(self) -> float:
        """The lowest value of any spectrum."""
        names = self.ranges.keys() & {"dos", "spectral_function"}
        return min((self.ranges[name][0] for name in names), default=math.nan)

    @property
    def weight_note(self) -> str:
        """A remark in brackets, if the weight is not a fair test of the sum rule."""
        if not self.resolved:
            return " (rough: the energies may not resolve the peaks)"
        return " (some lies outside the window)" * (self.ranges["weight"][0] < WEIGHT_RANGE[0])

    @property
    def problems(self) -> list[str]:
        """The checks that fail. Weight below 1 is not one: it may lie outside the window."""
        weight = self.ranges.get("weight", (0, 0))[1]
        checks = {
            f"{self.not_finite:,} finished rows are not finite": self.not_finite > 0,
            f"a spectrum falls to {self.lowest:.3g}": self.lowest < NEGATIVE_LIMIT,
            f"a DOS integrates to {weight:.3g}": self.resolved and weight > WEIGHT_RANGE[1],
        }
        return [text for text, failed in checks.items() if failed]


@dataclass(frozen=True)
class Components:
    """Spectra projected on their two leading principal axes.

    Attributes
    ----------
    params, scores
        The points (n, 3), and their coordinates (n, 2).
    axes, explained
        The unit vectors (2, P), and the fraction of the variance along each.
    """

    params: NDArray[np.float64]
    scores: NDArray[np.float64]
    axes: NDArray[np.float64]
    explained: NDArray[np.float64]


def survey_store(store: Store) -> Survey:
    """Read every finished row once, in bounded memory."""
    ranges: dict[str, tuple[float, float]] = {}
    rows = not_finite = 0
    for chunk in store.chunks():
        finite = np.isfinite(chunk.dos).all(axis=1)
        finite &= np.isfinite(chunk.spectral_function).all(axis=(1, 2))
        rows, not_finite = rows + len(chunk.dos), not_finite + int((~finite).sum())
        quantities: dict[str, Any] = {
            "tp": chunk.params[:, 0],
            "tpp": chunk.params[:, 1],
            "J": chunk.params[:, 2],
            "qp_energy": chunk.qp_energy,
            "qp_weight": chunk.qp_weight,
            "qp_damping": chunk.qp_damping,
            "dos": chunk.dos,
            "spectral_function": chunk.spectral_function,
            "weight": np.trapezoid(chunk.dos[finite], store.omega),
        }
        for name, values in quantities.items():
            if (values := values[np.isfinite(values)]).size:
                low, high = ranges.get(name, (math.inf, -math.inf))
                ranges[name] = min(low, float(values.min())), max(high, float(values.max()))
    step = np.abs(np.diff(store.omega)).max(initial=0)
    resolved = store.settings is not None and step <= store.settings.final_eta / 2
    return Survey(rows, ranges, not_finite, bool(resolved))


def principal_components(store: Store, seed: int = 0) -> Components:
    """Return the PCA of the finished DOS rows, or of a random 20,000 if there are more."""
    from scipy.sparse.linalg import svds

    rows = store.rows
    if min(len(rows), len(store.omega)) < 3:
        raise InputError(f"a PCA needs 3 finished rows and 3 energies; {store.path} has fewer")
    count = min(len(rows), PCA_ROWS, _PCA_VALUES // len(store.omega))
    chosen = np.random.default_rng(seed).choice(rows, count, replace=False)
    spectra = store.read(chosen, spectral_function=False)
    centred = spectra.dos - spectra.dos.mean(axis=0, dtype=float)
    if not 0 < (variance := np.vdot(centred, centred)) < math.inf:
        raise InputError(f"a PCA needs finite spectra that differ; those of {store.path} do not")
    _, lengths, axes = svds(centred, 2, rng=seed)
    order = np.argsort(-lengths)
    axes = axes[order]
    axes *= np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])[:, None]
    return Components(spectra.params, centred @ axes.T, axes, lengths[order] ** 2 / variance)
