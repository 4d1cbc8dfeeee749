"""Look for a phonon that is coupled to the moving hole, which no envelope can stand for.

It slows the hole, so a fit without it has t some 10% too large, at a misfit so slight that noise
hides it from a test for any structure. A test for this one shape sees it long before that bias
reaches 4 deviations, whatever the noise, since both scale with the noise alike.
"""

from dataclasses import replace

import numpy as np

from . import terms
from .descent import advance, measure
from .forward import Forward
from .judgement import source_error
from .parameters import Array, Layout
from .sources import Solver

# In units of t. The shape hardly depends on the energy, and grows as the coupling squared.
_ENERGY, _WEAK, _COUPLINGS = 0.15, 0.1, (0.2, 0.3, 0.45, 0.65)
_EVIDENCE = 12.0  # in χ²; noise alone reaches it once in 3,000 fits
_ADVICE = "free it, as by --bound phonon_coupling/t=0:1 --bound phonon_energy/t=0.08:0.3"


def phonon_hint(layout: Layout) -> list[str]:
    """Return what else to try after a poor fit."""
    return [f"if a phonon is coupled to the moving hole, {_ADVICE}"] * _lacks_phonon(layout)


def _lacks_phonon(layout: Layout) -> bool:
    return "envelope" in layout.optional and "phonon_energy" not in layout.optional


def phonon_faults(forward: Forward, solver: Solver, x: Array, scale: float) -> list[str]:
    """Return a reason to call the fit `x` poor, if it lacks the solver's phonon and needs it."""
    if not _lacks_phonon(forward.limits.layout):
        return []
    names = [*terms.reduced_names(solver.names), "phonon_coupling", "phonon_energy"]
    coupled = replace(solver, names=names).source()

    def solve(values: Array, k: Array | None) -> Array:
        return coupled.solve(np.hstack([values, np.tile([_WEAK, _ENERGY], (len(values), 1))]), k)

    shapes = source_error(forward, replace(forward.source, solve=solve), x)

    def least_chi2(coupling: float) -> float:
        at = measure(forward.shifted([-y * (coupling / _WEAK) ** 2 for y in shapes]), x[None])
        return float(at.chi2[0] - advance(at, forward.limits)[1][0])

    gain = (least_chi2(0) - min(map(least_chi2, _COUPLINGS))) / scale
    reason = (
        f"a phonon that is coupled to the moving hole would lower χ² by about {gain:.0f}, and the "
        f"envelope cannot stand for it; {_ADVICE}"
    )
    return [reason] * (gain > _EVIDENCE)
