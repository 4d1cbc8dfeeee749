"""Figures of a store: some of its spectra, and its principal components."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from scba.errors import InputError
from scba.hamiltonian import PARAMETERS

from .reader import Store
from .survey import describe_store, principal_components

MAX_CURVES = 10
MAX_MOMENTA = 8


def parameter_label(name: str) -> str:
    """The label of any parameter; a name of the user's is shown as it is written."""
    return PARAMETERS[name].label if name in PARAMETERS else name.replace("$", r"\$")


def parameter_values(values: Mapping[str, float]) -> str:
    """The values of parameters, for a title."""
    return ", ".join(f"{parameter_label(name)} = {value:.4g}" for name, value in values.items())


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
    panels = [("DOS", spectra.dos)] * (not (len(store.k) and np.isnan(spectra.dos).all())) + [
        (f"$A$ at $k$ = ({kx:g}, {ky:g})π", spectra.spectral_function[:, n])
        for n, (kx, ky) in enumerate(store.k[:MAX_MOMENTA])
    ]
    figure = Figure((7.2 + 0.6 * len(store.names), 1.6 + 2.2 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for panel, (label, curves) in zip(axes, panels, strict=True):
        panel.plot(store.omega, curves.T, linewidth=1.2)
        panel.set(ylabel=label, xlim=(store.omega[0], store.omega[-1]))
    axes[-1].set_xlabel(r"hole energy $\omega/t$" if store.settings else "energy")
    title = "\n".join(filter(None, [describe_store(store), parameter_values(store.fixed)]))
    axes[0].set_title(title, fontsize="medium")
    labels = [
        f"{row}: {', '.join(f'{value:.3g}' for value in point)}"
        for row, point in zip(rows, spectra.params, strict=True)
    ]
    title = f"row: {', '.join(map(parameter_label, store.names))}"
    figure.legend(axes[0].lines, labels, title=title, loc="outside right upper", frameon=False)
    return figure


def plot_pca(store: Store) -> Figure:
    """Plot the DOS rows on their two leading principal axes, coloured by each parameter."""
    components = principal_components(store)
    rows = -(-len(store.names) // 4)
    columns = -(-len(store.names) // rows)
    figure = Figure((max(4 * columns, 7), 4.4 * rows + 0.3), layout="constrained")
    figure.suptitle(describe_store(store), fontsize="medium")
    x, y = components.scores.T
    size = np.clip(20_000 / len(components.params), 2, 30)
    for n, (name, values) in enumerate(zip(store.names, components.params.T, strict=True)):
        panel = figure.add_subplot(rows, columns, n + 1)
        dots = panel.scatter(x, y, c=values, s=size, linewidths=0, rasterized=True)
        figure.colorbar(dots, ax=panel, location="top", label=parameter_label(name))
        panel.set_xlabel(f"component 1 ({components.explained[0]:.0%} of the variance)")
        if n % columns == 0:
            panel.set_ylabel(f"component 2 ({components.explained[1]:.0%})")
    return figure
