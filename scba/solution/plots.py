"""Plots of one solution. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from scba.hamiltonian import PARAMETERS
from scba.momenta import KPath, label, parse_momenta

from .energies import EnergyAxis
from .solve import Solution

MAX_STACK = 49
_TERMS_IN_A_LINE = 4
_SPECTRUM = r"A(\mathbf{k}, \omega)"
_ZONE_TICKS = (-1, -0.5, 0, 0.5, 1)


def plot_path(solution: Solution, path: Any = "G,M,X,G", ax: Axes | None = None) -> Axes:
    """Plot A(k, ω) along a path, with the band: dashed for poles, and dotted for resonances."""
    ax = _axes(solution, ax)
    path = path if isinstance(path, KPath) else solution.path(path)
    values, band = solution.spectral_function(path), solution.band(path)
    _image(ax, path.distance, solution.energy, values, solution)
    for tick in path.ticks[1:-1]:
        ax.axvline(tick, color="white", linewidth=0.5, alpha=0.5)
    beside_resonance = np.convolve(~band.well_defined, [1, 1, 1])[1:-1] > 0  # joins the two lines
    for shown, dashes in ((beside_resonance, (1, 1.5)), (band.well_defined, (3, 2))):
        energy = np.where(shown, band.energy, np.nan)
        ax.plot(path.distance, energy, color="#00b8e6", linewidth=1, dashes=dashes)
    ax.set_xticks(path.ticks, path.labels)
    ax.set(xlim=(0, path.ticks[-1]), ylim=_occupied(solution), ylabel=_energy_label(solution.axis))
    return ax


def plot_edcs(solution: Solution, k: Any, ax: Axes | None = None) -> Axes:
    """Plot A against energy at each momentum: up to eight with a legend, more as a stack.

    A stack shows at most `MAX_STACK` of the curves, evenly spread.
    """
    ax = _axes(solution, ax)
    points, values = parse_momenta(k), solution.spectral_function(k)
    if len(points) <= 8:
        ax.plot(solution.energy, values.T, linewidth=1.2, label=[label(p) for p in points])
        ax.legend(frameon=False)
        ax.set(ylabel=_density_label(_SPECTRUM, solution), ylim=(0, None))
    else:
        offsets = np.linspace(0, 3 * values.max(), len(points))
        shown = slice(None, None, -(-len(points) // MAX_STACK))
        ax.plot(solution.energy, (values.T + offsets)[:, shown], color="black", linewidth=0.5)
        if isinstance(k, KPath):
            ax.set_yticks(np.interp(k.ticks, k.distance, offsets), k.labels)
        else:
            ax.set_yticks(offsets[[0, -1]], [label(points[0]), label(points[-1])])
        ax.set_ylabel(f"{solution.settings.particle.capitalize()} ${_SPECTRUM}$, offset")
    ax.set(xlim=_occupied(solution), xlabel=_energy_label(solution.axis))
    return ax


def plot_dos(solution: Solution, ax: Axes | None = None) -> Axes:
    """Plot the density of states."""
    ax = _axes(solution, ax)
    (line,) = ax.plot(solution.energy, solution.dos, linewidth=1.2)
    ax.fill_between(solution.energy, solution.dos, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set(xlim=_occupied(solution), xlabel=_energy_label(solution.axis))
    ax.set(ylim=(0, None), ylabel=_density_label(r"\mathrm{DOS}", solution))
    return ax


def plot_constant_energy(solution: Solution, energy: float, ax: Axes | None = None) -> Axes:
    """Plot A over the Brillouin zone at one energy, with the magnetic zone's boundary."""
    ax = _axes(solution, ax)
    k = np.r_[solution.k_axis, 1]
    _image(ax, k, k, np.pad(solution.constant_energy(energy), (0, 1), "wrap"), solution)
    ax.plot([1, 0, -1, 0, 1], [0, 1, 0, -1, 0], "--", color="white", linewidth=0.6, alpha=0.6)
    ax.set(xlim=(-1, 1), xticks=_ZONE_TICKS, xlabel=r"$k_x/\pi$", aspect="equal")
    ax.set(ylim=(-1, 1), yticks=_ZONE_TICKS, ylabel=r"$k_y/\pi$")
    text = f"${_symbol(solution.axis)} = {energy:.4g}${_unit(solution.axis)}"
    ax.text(0.03, 0.97, text, color="white", va="top", transform=ax.transAxes)
    return ax


def _axes(solution: Solution, ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    axis, terms = solution.axis, []
    if axis.unit != "t":
        terms.append(f"$t = {axis.t:g}$")
    for name, value in solution.hamiltonian.scaled(axis.t).shown().items():
        declared = PARAMETERS[name]
        symbol = declared.label.strip("$") if axis.unit == "t" else declared.latex
        terms.append(f"${symbol} = {value:g}$")
    each = math.ceil(len(terms) / math.ceil(len(terms) / _TERMS_IN_A_LINE))
    title = ",\n".join(", ".join(terms[n : n + each]) for n in range(0, len(terms), each))
    ax.set_title(title + f" ({axis.unit})" * (axis.unit != "t"), fontsize="medium")
    return ax


def _image(ax: Axes, x: Any, y: Any, values: Any, solution: Solution) -> None:
    """The square root of the intensity shows the weak continuum beside the sharp peak."""
    even = np.linspace(x[0], x[-1], 4 * len(x))
    pixels = np.array([np.interp(even, x, row) for row in values.T])
    dx, dy = (even[1] - even[0]) / 2, (y[1] - y[0]) / 2
    image = ax.imshow(
        pixels,
        "magma",
        PowerNorm(0.5, vmin=0),
        aspect="auto",
        interpolation="bilinear",
        origin="lower",
        extent=(x[0] - dx, x[-1] + dx, y[0] - dy, y[-1] + dy),
    )
    ax.figure.colorbar(image, ax=ax, label=_density_label(_SPECTRUM, solution))


def _occupied(solution: Solution) -> tuple[float, float]:
    """The part of the window that holds more than the far tails."""
    low, high = solution.energy[solution.dos > 0.015 * solution.dos.max()][[0, -1]]
    margin = 0.05 * np.ptp(solution.energy)
    return max(low - margin, solution.energy[0]), min(high + margin, solution.energy[-1])


def _symbol(axis: EnergyAxis) -> str:
    return {"hole": r"\omega", "binding": r"E_\mathrm{B}", "e-ef": r"E - E_\mathrm{F}"}[axis.name]


def _unit(axis: EnergyAxis) -> str:
    return " $t$" if axis.unit == "t" else f" {axis.unit}"


def _energy_label(axis: EnergyAxis) -> str:
    name = {"hole": "Hole energy ", "binding": "Binding energy ", "e-ef": ""}[axis.name]
    return f"{name}${_symbol(axis)}$ ({_unit(axis).strip()})"


def _density_label(symbol: str, solution: Solution) -> str:
    particle = solution.settings.particle.capitalize()
    return f"{particle} ${symbol}$ (1/{_unit(solution.axis).strip()})"
