"""The momenta of a sweep over the whole Brillouin zone, in units of π.

Each point has momenta of its own. Together they fill the zone, so that a few for each point
are enough to learn from, and other points test a model at momenta that it has not seen.
"""

import math

import numpy as np

from scba.points import Floats
from scba.support.hashing import splitmix

MOMENTA = 48
#: The datasets of such a store, with the dimensions of one row.
DATASETS = {"zone_k": ("zone", "component"), "zone_spectral_function": ("zone", "omega")}

_LEAST_MESH = 64
_PLASTIC = 1.324717957244746  # x³ = x + 1; steps of 1/x and 1/x² fill a square evenly


def own_momenta(params: Floats, k_mesh: int) -> Floats:
    """Return (N, `MOMENTA`, 2) momenta with 0 ≤ ky ≤ kx ≤ 1, from each row of `params` alone.

    They lie on the k mesh, where they need no further solve, or on a multiple of a coarse one.
    """
    state = np.zeros(len(params), np.uint64)
    for column in np.array(params.T, np.float64).view(np.uint64):
        state = splitmix(state ^ column)
    starts = np.stack([state, splitmix(state)], axis=1) / 2.0**64
    spread = (starts[:, None] + np.arange(MOMENTA)[:, None] / [_PLASTIC, _PLASTIC**2]) % 1
    steps = k_mesh * math.ceil(_LEAST_MESH / k_mesh) // 2
    return np.sort(np.floor(spread * (steps + 1)) / steps)[..., ::-1]
