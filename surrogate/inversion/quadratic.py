"""Many small least-squares problems with bounds, solved at once. SciPy takes one at a time."""

import numpy as np

from .parameters import Array

_MOST_ROUNDS = 60


def minimise(curvature: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Return the s within [`low`, `high`] that minimises s·Cs − 2 g·s, for each row.

    This is the primal active-set method: every round lowers the value, so stopping early is safe.
    Each C must be positive definite.
    """
    low, high = (np.broadcast_to(end, gradient.shape) for end in (low, high))
    s = np.clip(np.zeros_like(gradient), low, high)
    pull = gradient - times(curvature, s)
    held = (s == low) & (pull < 0) | (s == high) & (pull > 0) | (low == high)
    rows, identity = np.arange(len(s)), np.eye(s.shape[1])
    for _ in range(_MOST_ROUNDS):
        C, at, free, lo, hi = curvature[rows], s[rows], ~held[rows], low[rows], high[rows]
        pull = gradient[rows] - times(C, at)
        matrix = np.where(free[:, :, None] & free[:, None, :], C, identity)
        step = np.linalg.solve(matrix, (pull * free)[..., None])[..., 0]
        ends = np.where(step > 0, hi, lo)
        room = np.divide(ends - at, step, out=np.full_like(at, np.inf), where=abs(step) > 1e-200)
        length = room.min(axis=1, keepdims=True).clip(max=1)
        blocked = room <= length
        s[rows] = at = np.where(blocked, ends, at + length * step)

        pull = (gradient[rows] - times(C, at)) / np.sqrt(np.einsum("nii->ni", C))
        inward = np.where(at == lo, pull, -pull) * (~free & (lo < hi) & (length == 1))
        released = (inward > 1e-6) & (inward == inward.max(axis=1, keepdims=True))
        held[rows] = (~free | blocked) & ~released
        rows = rows[(blocked | released).any(axis=1)]
        if not rows.size:
            break
    return s


def times(matrices: Array, vectors: Array) -> Array:
    """Return each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def damped_inverse(curvature: Array, damping: float) -> Array:
    """Invert matrices after scaling their diagonal to 1 + `damping`, whatever the units."""
    size = diagonal_size(curvature)
    scale = size[..., :, None] * size[..., None, :]
    return np.linalg.inv(curvature / scale + damping * np.eye(size.shape[-1])) / scale


def diagonal_size(curvature: Array) -> Array:
    """Return the root of each diagonal, with 1 in place of 0."""
    size = np.sqrt(np.abs(np.einsum("...ii->...i", curvature)))
    return np.where(size > 0, size, 1)
