"""Momenta by name or number, and paths through them. All are in units of π."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .points import as_rows

NAMED = {"G": (0.0, 0.0), "X": (1.0, 0.0), "M": (1.0, 1.0), "S": (0.5, 0.5)}
MAX_PATH_LENGTH = 100.0


@dataclass(frozen=True)
class KPath:
    """Momenta along straight lines.

    Attributes
    ----------
    k : (K, 2)
    distance : (K,)
        The length of the path up to each momentum.
    ticks, labels
        The distance and the name of each corner.
    """

    k: NDArray[np.float64]
    distance: NDArray[np.float64]
    ticks: tuple[float, ...]
    labels: tuple[str, ...]


def as_momenta(k: Any) -> NDArray[np.float64]:
    """Return rows of (kx, ky); None gives no rows."""
    return as_rows([] if k is None else k, 2, "momenta (kx, ky)")


def parse_momenta(points: Any) -> NDArray[np.float64]:
    """Return rows of (kx, ky) from a `KPath`, pairs, names, or text such as ``G,(0.5,0),X``."""
    if isinstance(points, KPath):
        return points.k
    if isinstance(points, str):
        return as_momenta(_parse(points))
    if isinstance(points, Sequence) and any(isinstance(point, str) for point in points):
        return np.vstack([parse_momenta(point) for point in points])
    return as_momenta(points)


def mesh_momenta(size: int) -> NDArray[np.float64]:
    """The mesh's momenta, from −1 up to 1, with shape (kx, ky, 2)."""
    axis = np.arange(-size // 2, size // 2) * 2 / size
    return np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)


def label(k: NDArray[np.float64]) -> str:
    """The name of a momentum, with Γ for G, or its coordinates."""
    for name, point in NAMED.items():
        if tuple(k) == point:
            return name.replace("G", "Γ")
    return f"({k[0]:g}, {k[1]:g})π"


def k_path(points: Any, k_mesh: int) -> KPath:
    """Join `points` by straight lines, through the points of the mesh wherever a line has enough.

    Any other line gets a momentum at every mesh spacing.
    """
    corners = parse_momenta(points)
    lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    if len(corners) < 2 or not lengths.all():
        raise InputError("a path needs two or more points, each different from the one before")
    if lengths.sum() > MAX_PATH_LENGTH:
        raise InputError(
            f"a path may be {MAX_PATH_LENGTH:g}π long; got {lengths.sum():g}π "
            "(momenta are in units of π)"
        )
    lines = [corners[:1]]
    for start, end in pairwise(corners):
        spans = np.abs(end - start) * k_mesh / 2
        count = math.gcd(*spans.round().astype(int)) if np.allclose(spans, spans.round()) else 0
        if count < spans.max() / 4:
            count = math.ceil(spans.max())
        lines.append(np.linspace(start, end, count + 1)[1:])
    k = np.vstack(lines)
    distance = np.r_[0, np.linalg.norm(np.diff(k, axis=0), axis=1).cumsum()]
    return KPath(k, distance, (0.0, *lengths.cumsum().tolist()), tuple(map(label, corners)))


def _parse(text: str) -> list[tuple[float, float]]:
    words = iter(re.findall(r"[^\s,;()]+", text.upper().replace("Γ", "G").replace("GAMMA", "G")))
    try:
        return [NAMED.get(word) or (float(word), float(next(words))) for word in words]
    except ValueError, StopIteration:
        raise InputError(
            f"cannot read {text!r} as momenta; use the names {', '.join(NAMED)}, or pairs of "
            "numbers in units of π, with commas between them: G,(0.5,0.25),X"
        ) from None
