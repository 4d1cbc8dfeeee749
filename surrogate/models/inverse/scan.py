"""Find the energy scale t of a clean spectrum, with an inverse model: the scan of Lee et al.

For each guess of t the curve is rescaled to t = 1, and the model names the parameters. The paper
scores a guess against the true parameters. Here it is scored by how well the solver's spectrum at
those parameters rebuilds the curve, so that nothing of the answer is needed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

import scba
from scba import InputError
from scba.points import Points, as_real
from surrogate.data import Array, Dataset

from .models import InverseModel, resample

TRIAL_T = (0.25, 0.5)  # the range of true t in `try_scans`, which is that of the cuprates in eV
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Scan:
    """The best t with the model's parameters in units of t, and the misfit of every guess.

    The misfit is the mean squared difference from the curve, over the curve's mean square. It
    falls by orders of magnitude at the true t; if it does not, t is not in the range.
    """

    t: float
    params: Array
    guesses: Array
    misfit: Array


def scan_t(
    model: InverseModel,
    energy: ArrayLike,
    intensity: ArrayLike,
    t_range: tuple[float, float] = (0.15, 0.8),
    n_guesses: int = 41,
) -> Scan:
    """Scan t over a range, and refine the best guess.

    Parameters
    ----------
    energy
        Increasing hole energies measured from E(π/2,π/2), in the unit of `t_range`.
    intensity
        The spectrum in the inverse of that unit: A(energy / t) / t.
    """
    if not isinstance(model, InverseModel):
        raise InputError("the scan over t needs a model fitted with --inverse")
    energy, curve = as_real(energy, "the energies"), as_real(intensity, "the intensities")
    if not (energy.ndim == 1 and energy.shape == curve.shape and len(energy) >= 4 and curve.any()):
        raise InputError("expected four or more energies, with one intensity each, not all zero")
    if not np.all(np.diff(energy) > 0):
        raise InputError("the energies must increase")
    if not (0 < t_range[0] < t_range[1] < np.inf and n_guesses >= 3):
        raise InputError(
            f"expected 0 < low < high and 3 or more guesses; got {t_range}, {n_guesses}"
        )
    tried: dict[float, tuple[float, Array]] = {}

    def misfit(t: float) -> float:
        tried[t] = _try(model, energy, curve, t)
        return tried[t][0]

    coarse = np.geomspace(*t_range, n_guesses)
    best = int(np.argmin([misfit(t) for t in coarse]))
    bracket = coarse[max(best - 1, 0)], coarse[min(best + 1, n_guesses - 1)]
    minimize_scalar(misfit, bounds=bracket, options={"xatol": _TOLERANCE * coarse[best]})
    guesses = np.array(sorted(tried))
    misfits = np.array([tried[t][0] for t in guesses])
    t = guesses[misfits.argmin()]
    return Scan(float(t), tried[t][1], guesses, misfits)


def _try(model: InverseModel, energy: Array, curve: Array, t: float) -> tuple[float, Array]:
    rescaled = t * resample(curve[None], energy, t * model.energies[None])
    params = np.clip(model.predict(rescaled)[0], *model.limits.T)
    k = model.info.k
    point = Points(params[None].astype(float), model.names, model.fixed)
    solved = scba.spectra(point, model.info.settings or scba.Settings(), k and [k])
    if np.isnan(solved.qp_energy[0]):
        return 1.0, params  # no quasiparticle to align: the misfit of an empty curve
    spectrum = solved.spectral_function[:, 0] if k else solved.dos
    rebuilt = resample(spectrum, solved.omega, energy / t + solved.qp_energy[:, None])[0] / t
    return float(np.mean((rebuilt - curve) ** 2) / np.mean(curve**2)), params


def try_scans(model: InverseModel, data: Dataset) -> tuple[list[Scan], dict[str, object]]:
    """Give each spectrum an energy scale, and see whether the scan finds it again."""
    assert data.qp_energy is not None
    truth = np.random.default_rng(0).uniform(*TRIAL_T, len(data))
    scans = [
        scan_t(model, t * (data.omega - shift), spectrum / t)
        for t, shift, spectrum in zip(truth, data.qp_energy, data.spectra, strict=True)
    ]
    found = np.array([scan.t for scan in scans])
    error = np.abs(found / truth - 1)
    return scans, {
        "true_t": truth.tolist(),
        "found_t": found.tolist(),
        "median_error": float(np.median(error)),
        "worst_error": float(error.max()),
    }
