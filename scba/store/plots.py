"""Figures of a store: some of its spectra, and its principal components."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from scba.errors import InputError

from .reader import Store
from .survey import principal_components

MAX_CURVES = 10
MAX_MOMENTA = 8
_SYMBOLS = ("$t'/t$", "$t''/t$", "$J/t$")


def plot_store(store: Store, rows: ArrayLike | None = None) -> Figure:
    """Plot the DOS of `rows`, and their A(k,ω) at the first eight momenta.

    By default it takes five finished rows, the same ones each time.
    """
    if rows is None:
        count = min(5, len(store.rows))
        rows = np.sort(np.random.default_rng(0).choice(store.rows, count, replace=False))
    rows = np.ravel(rows)
    if not len(rows):
        raise InputError(f"{store.path} has no finished row to plot")
    if len(rows) > MAX_CURVES:
        raise InputError(f"a plot holds up to {MAX_CURVES} rows; got {len(rows):,}")
    spectra = store.read(rows)
    panels = [("DOS", spectra.dos)] + [
        (f"$A$ at $k$ = ({kx:g}, {ky:g})π", spectra.spectral_function[:, n])
        for n, (kx, ky) in enumerate(store.k[:MAX_MOMENTA])
    ]
    figure = Figure((9, 1.6 + 2.2 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for panel, (label, curves) in zip(axes, panels, strict=True):
        panel.plot(store.omega, curves.T, linewidth=1.2)
        panel.set(ylabel=label, xlim=(store.omega[0], store.omega[-1]))
    axes[-1].set_xlabel(r"hole energy $\omega/t$")
    labels = [
        f"{row}: {tp:.3g}, {tpp:.3g}, {J:.3g}"
        for row, (tp, tpp, J) in zip(rows, spectra.params, strict=True)
    ]
    title = f"row: {', '.join(_SYMBOLS)}"
    figure.legend(axes[0].lines, labels, title=title, loc="outside right upper", frameon=False)
    return figure


def plot_pca(store: Store) -> Figure:
    """Plot the DOS rows on their two leading principal axes, coloured by each parameter."""
    components = principal_components(store)
    figure = Figure((12, 4.4), layout="constrained")
    axes = figure.subplots(1, 3, sharex=True, sharey=True)
    size = np.clip(20_000 / len(components.params), 2, 30)
    for panel, symbol, values in zip(axes, _SYMBOLS, components.params.T, strict=True):
        dots = panel.scatter(*components.scores.T, c=values, s=size, linewidths=0, rasterized=True)
        figure.colorbar(dots, ax=panel, location="top", label=symbol)
        panel.set_xlabel(f"component 1 ({components.explained[0]:.0%} of the variance)")
    axes[0].set_ylabel(f"component 2 ({components.explained[1]:.0%})")
    return figure
