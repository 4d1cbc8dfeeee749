"""Look over the finished rows of a store: physical checks, and principal components."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba.errors import InputError
from scba.settings import Settings

from .damage import cure, name_rows
from .reader import SOLVER, Store

# Single precision leaves errors near 1e-6 of a peak's height; the solver's faults are far larger.
NEGATIVE_LIMIT = -1e-4
WEIGHT_RANGE = (0.9, 1.05)
SPECTRA = ("dos", "spectral_function", "zone_spectral_function")
PCA_ROWS = 20_000
_PCA_VALUES = 20_000_000


@dataclass(frozen=True)
class Survey:
    """Extremes over the finished rows of a store.

    Attributes
    ----------
    ranges
        The lowest and highest finite value of each parameter, ``dos``, ``spectral_function`` and
        stored quantity, and of ``weight``: the DOS integrated over the store's energies.
    not_finite
        The number of rows whose spectra hold NaN or infinity.
    damaged
        The rows that have changed on disk. They count in nothing else.
    cure
        How they are mended, in words.
    undefined
        For each quantity that some rows have, the number of rows where it is NaN.
    resolved
        Whether the energies are close enough together for that integral to mean anything.
    """

    rows: int
    ranges: dict[str, tuple[float, float]]
    not_finite: int
    resolved: bool
    damaged: NDArray[np.intp]
    undefined: dict[str, int]
    cure: str

    @property
    def lowest(self) -> float:
        """The lowest value of any spectrum."""
        names = self.ranges.keys() & set(SPECTRA)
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
        damage = (
            [f"it is damaged in {name_rows(self.damaged)}; {self.cure}"]
            if len(self.damaged)
            else []
        )
        return damage + [text for text, failed in checks.items() if failed]


@dataclass(frozen=True)
class Components:
    """Spectra projected on their two leading principal axes.

    Attributes
    ----------
    params, scores
        The points (n, D), and their coordinates (n, 2).
    axes, explained
        The unit vectors (2, P), and the fraction of the variance along each.
    """

    params: NDArray[np.float64]
    scores: NDArray[np.float64]
    axes: NDArray[np.float64]
    explained: NDArray[np.float64]


def describe_spectra(settings: Settings) -> str:
    """Say which particle and which broadening the spectra of these settings have."""
    if settings.eta == settings.final_eta:
        return f"the {settings.particle}, with a Lorentzian half-width of {settings.eta:g} t"
    return (
        f"the {settings.particle}, with η = {settings.eta:g} t, and {settings.final_eta:g} t in "
        "the last Dyson step (not a convolution)"
    )


def describe_store(store: Store) -> str:
    """Say the same of a store, with what a prediction added. Nothing is known without settings."""
    if not store.settings:
        return ""
    widths = {"extra_eta": "a Lorentzian half-width", "resolution": "a Gaussian FWHM"}
    further = [
        f"{text} of {w:g} t" for name, text in widths.items() if (w := store.attrs.get(name))
    ]
    return ", then ".join([describe_spectra(store.settings), *further])


def survey_store(store: Store) -> Survey:
    """Read every finished row once, in bounded memory."""
    ranges: dict[str, tuple[float, float]] = {}
    not_finite, undefined = 0, dict.fromkeys(store.quantities, 0)
    damaged = [np.empty(0, np.intp)]
    for rows, arrays, bad in store.scan(store.rows):
        if bad.any():
            damaged.append(rows[bad])
            arrays = {name: values[~bad] for name, values in arrays.items()}
        dos, at_k = arrays["dos"], arrays.get("spectral_function")
        finite = has_dos = np.isfinite(dos).all(axis=1)
        if at_k is not None:
            no_dos = np.isnan(dos).all(axis=1) & (store.source != SOLVER)  # as in a predicted A
            finite = (has_dos | no_dos) & np.isfinite(at_k).all(axis=(1, 2))
        if (in_zone := arrays.get("zone_spectral_function")) is not None:
            finite = finite & np.isfinite(in_zone).all(axis=(1, 2))
        not_finite += int((~finite).sum())
        for name in undefined:
            undefined[name] += int(np.isnan(arrays[name]).sum())
        quantities: dict[str, Any] = dict(zip(store.names, arrays["params"].T, strict=True))
        quantities |= {n: arrays[n] for n in (*store.quantities, *SPECTRA) if n in arrays}
        if store.settings:  # only then is the DOS known to be one
            quantities["weight"] = np.trapezoid(dos[has_dos], store.omega)
        for name, values in quantities.items():
            if (values := values[np.isfinite(values)]).size:
                low, high = ranges.get(name, (math.inf, -math.inf))
                ranges[name] = min(low, float(values.min())), max(high, float(values.max()))
    step = np.abs(np.diff(store.omega)).max(initial=0)
    resolved = store.settings is not None and step <= store.settings.final_eta / 2
    undefined = {name: count for name, count in undefined.items() if name in ranges}
    found = np.concatenate(damaged)
    advice = cure(store.path, store.source == SOLVER, len(found), len(store.rows))
    return Survey(len(store.rows), ranges, not_finite, bool(resolved), found, undefined, advice)


def principal_components(store: Store, seed: int = 0) -> Components:
    """Return the PCA of the finished DOS rows, or of a random 20,000 if there are more.

    A store with no DOS gives that of A at its first momentum.
    """
    from scipy.sparse.linalg import svds

    rows = store.rows
    if min(len(rows), len(store.omega)) < 3:
        raise InputError(f"a PCA needs 3 finished rows and 3 energies; {store.path} has fewer")
    count = min(len(rows), PCA_ROWS, _PCA_VALUES // len(store.omega))
    chosen = np.random.default_rng(seed).choice(rows, count, replace=False)
    spectra = store.read(chosen, spectral_function=False)
    curves = spectra.dos
    if len(store.k) and np.isnan(curves).all():
        curves = store.read(chosen).spectral_function[:, 0]
    centred = curves - curves.mean(axis=0, dtype=float)
    if not 0 < (variance := np.vdot(centred, centred)) < math.inf:
        raise InputError(f"a PCA needs finite spectra that differ; those of {store.path} do not")
    _, lengths, axes = svds(centred, 2, rng=seed)
    order = np.argsort(-lengths)
    axes = axes[order]
    axes *= np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])[:, None]
    return Components(spectra.params, centred @ axes.T, axes, lengths[order] ** 2 / variance)
