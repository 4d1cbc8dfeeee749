"""The momenta that each row of a cut pools, as a few nodes with weights. All are in units of π.

Along the cut a row is spread by its bin and by `k_resolution`, about `k_shift`. Across the cut it
is spread by `k_spread`, about `k_offset`. Each spread is a second difference times its variance,
so the spectrum is linear in that variance near zero. `k_stretch` and `k_angle` act about the middle
of the cut.

On a mirror line the spectrum is even in `k_offset`: its derivative vanishes at zero, and the
curvature of χ² would claim that an offset cannot move the other parameters. But there an offset
is the same as two nodes at ± `k_spread`, whose variance does have a derivative.
"""

from typing import NamedTuple

import numpy as np

from scba.support.constants import FWHM_PER_SIGMA

from .curve import Data, Line
from .parameters import Array, Layout

_LEAST_REACH = 0.01  # keeps a second difference above the solver's rounding
_BIN_KURTOSIS = 1.8


class Stencil(NamedTuple):
    """The nodes (N, S·K, 2) of K rows for N vectors, and their weights (N, S, K).

    `by` has the weights that give the derivative by each kind of entry instead.
    """

    nodes: Array
    weights: Array
    by: dict[str, Array]


def stencil(cut: Data, layout: Layout, x: Array, panel: int) -> Stencil:
    """Return the stencil of an EDC or a cut. If only its bins spread a cut, it is Gauss's rule."""
    assert cut.k is not None
    if (line := cut.line) is None:
        return Stencil(np.tile(cut.k, (len(x), 1, 1)), np.ones((len(x), 1, len(cut.k))), {})
    # Both neighbours along the cut, the centre, and both neighbours across it.
    count = 5 if "k_offset" in layout.optional else 3 if "k_resolution" in layout.optional else 2
    along, across = np.array([[-1, 1, 0, 0, 0], [0, 0, 0, -1, 1]])[:, :count, None]
    centre = 1 - along**2 - across**2

    def entry(kind: str) -> Array:
        return layout.take(x, kind, panel)[:, None, None]

    blur, aside = entry("k_resolution") / FWHM_PER_SIGMA**2, entry("k_spread")
    variance = line.spread**2 + blur
    reach = _reach(line.spread**2, blur) if count > 2 else np.sqrt(variance)
    width = np.sqrt(aside).clip(_LEAST_REACH)
    by_variance = (along**2 / 2 - centre) / reach**2
    by_aside = (across**2 / 2 - centre) / width**2
    weights = centre + variance * by_variance + aside * by_aside
    by_along, by_across = along / (2 * reach), across / (2 * width)
    angle, arm = np.radians(entry("k_angle")), from_middle(cut)
    outwards = arm * (np.cos(angle) * by_along + np.sin(angle) * by_across)
    sideways = arm * (np.cos(angle) * by_across - np.sin(angle) * by_along)
    by = {
        "k_shift": by_along,
        "k_stretch": outwards,
        "k_angle": np.radians(1 + entry("k_stretch")) * sideways,
        "k_resolution": by_variance / FWHM_PER_SIGMA**2,
        "k_offset": by_across,
        "k_spread": by_aside,
    }
    nodes = _moved(aligned(cut, layout, x, panel)[:, None], line, along * reach, across * width)
    by = {kind: np.broadcast_to(d, weights.shape) for kind, d in by.items() if kind in layout.kinds}
    return Stencil(nodes.reshape(len(x), -1, 2), weights, by)


def aligned(cut: Data, layout: Layout, x: Array, panel: int) -> Array:
    """Return where the rows of a cut truly lie, (N, K, 2), according to each of the vectors `x`."""
    assert cut.k is not None and cut.line is not None
    shift, stretch, offset, degrees = (
        layout.take(x, kind, panel)[:, None]
        for kind in ("k_shift", "k_stretch", "k_offset", "k_angle")
    )
    arm = from_middle(cut)
    step = arm * ((1 + stretch) * np.exp(1j * np.radians(degrees)) - 1)
    return _moved(cut.k, cut.line, shift + step.real, offset + step.imag)


def from_middle(cut: Data) -> Array:
    """Return each row's signed distance from the middle of its cut."""
    assert cut.k is not None and cut.line is not None
    distance = cut.k @ cut.line.direction
    return distance - (distance.min() + distance.max()) / 2


def _moved(k: Array, line: Line, along: Array, across: Array) -> Array:
    """Return the momenta `k` moved along their line, and to its left."""
    left = line.direction[::-1] * [-1, 1]
    return k + along[..., None] * line.direction + across[..., None] * left


def _reach(of_bin: Array, of_gaussian: Array) -> Array:
    """Return where the outer two of three nodes match the fourth moment of these variances' sum."""
    variance = of_bin + of_gaussian
    fourth = 3 * variance**2 + (_BIN_KURTOSIS - 3) * of_bin**2
    return np.sqrt(fourth / variance).clip(_LEAST_REACH)
