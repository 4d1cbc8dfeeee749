"""The inverse models of Lee, Carbone and Yin: from a simulated spectrum to its parameters.

They use the hole-doped quadrant, t' < 0 < t''. Each spectrum is shifted to put E(π/2,π/2) at
zero, resampled on 354 energies, and padded with zeros. For a measured curve use
`surrogate.invert`: these models know nothing of noise, background or resolution.

The inputs share one scale: standardising each would magnify the edges of the padding.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from scba import InputError
from scba.points import as_rows
from surrogate.data import MIN_ROWS, Array, Dataset
from surrogate.models.estimator import Estimator
from surrogate.models.ffnn import FeedForward
from surrogate.models.knn import Neighbours
from surrogate.space import is_hamiltonian
from surrogate.training.run import Run

N_ENERGIES = 354
_ZERO = 1e-6  # a grid's zero may carry a rounding error of either sign
_SPLINE_ROWS = 1024


class InverseModel(Estimator):
    """A map from a shifted spectrum to the parameters `names`."""

    def predict(self, X: ArrayLike) -> Array:
        """Return (N, D) parameters for spectra (N, 354) such as `shifted` makes, or one row."""
        self.require_fitted()
        x = as_rows(X, len(self.energies), "the shifted spectra", np.float32)
        result = np.empty((len(x), len(self.names)), np.float32)
        for start in range(0, len(x), self.block_rows):
            rows = slice(start, start + self.block_rows)
            result[rows] = self._regress(x[rows])
        return result[0] if np.ndim(X) == 1 else result

    predict_anywhere = predict

    @property
    def energies(self) -> Array:
        """The energies of the input, measured from E(π/2,π/2), in units of t."""
        return self.arrays["energies"]

    @property
    def limits(self) -> Array:
        """The (D, 2) range of the training parameters."""
        return self.arrays["limits"]

    @classmethod
    def select(cls, data: Dataset) -> Dataset:
        """Keep the rows of the quadrant t' < 0 < t'' that have a quasiparticle."""
        chosen = data[_in_quadrant(data) & np.isfinite(_qp_energy(data))]
        if len(chosen) < min(MIN_ROWS, len(data)):
            raise InputError(
                f"inverse models use the spectra with t' < 0 < t'' that have a quasiparticle, and "
                f"need {MIN_ROWS}; the data hold {len(chosen)}"
            )
        return chosen

    @classmethod
    def left_out(cls, data: Dataset) -> list[str]:
        """Count the rows outside the quadrant, and those inside that have no quasiparticle."""
        inside = _in_quadrant(data)
        reasons = {
            "lie outside t′ < 0 < t″": ~inside,
            "have no quasiparticle (qp_energy is NaN)": inside & ~np.isfinite(_qp_energy(data)),
        }
        return [
            f"{rows.sum():,} of {len(data):,} spectra {reason}, and are left out."
            for reason, rows in reasons.items()
            if rows.any()
        ]

    def shifted(self, data: Dataset) -> Array:
        """Return the spectra of `data` as this model's input."""
        if missing := np.count_nonzero(~np.isfinite(energy := _qp_energy(data))):
            raise InputError(f"{missing:,} spectra have no quasiparticle; model.select drops them")
        return resample(data.spectra, data.omega, self.energies + energy[:, None])

    def trial(self) -> Array:
        """Predict from a flat spectrum."""
        return self.predict(np.full(N_ENERGIES, 0.1))

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        # Whole steps that hold every shifted window: −4.36 to 9.76 for the papers' data.
        energy, step = _qp_energy(train), np.median(np.diff(train.omega))
        low = step * np.floor((train.omega[0] - energy.max()) / step)
        high = step * np.ceil((train.omega[-1] - energy.min()) / step)
        limits = np.stack([train.params.min(axis=0), train.params.max(axis=0)], axis=1)
        self.arrays = {"energies": np.linspace(low, high, N_ENERGIES), "limits": limits}
        return self.arrays | super()._fit(train, validation, run)

    def pairs(self, data: Dataset) -> tuple[Array, Array]:
        """Return the shifted spectra and their parameters."""
        return self.shifted(data), data.params


class InverseFfnn(InverseModel, FeedForward):
    """The network 354-256-128-64-32-3."""

    @dataclass(frozen=True)
    class Options(FeedForward.Options):
        hidden: tuple[int, ...] = (256, 128, 64, 32)
        learning_rate: float = 2e-3
        steps: int = 60_000
        standardise: bool = False

    name = "inverse-ffnn"
    tuning_grid = {"batch_size": (64, 128), "learning_rate": (1e-3, 2e-3, 4e-3)}


class InverseKnn(InverseModel, Neighbours):
    """Nine neighbours, with weights d⁻³."""

    @dataclass(frozen=True)
    class Options(Neighbours.Options):
        neighbours: int = 9
        standardise: bool = False

    name = "inverse-knn"
    tuning_grid = {"neighbours": (6, 9, 12), "power": (2.0, 3.0), "standardise": (False, True)}


def resample(spectra: Array, omega: Array, energies: Array) -> Array:
    """Evaluate each row's cubic spline at its own row of `energies`; zero outside `omega`."""
    result = np.empty(energies.shape, np.float32)
    for start in range(0, len(spectra), _SPLINE_ROWS):
        block = slice(start, start + _SPLINE_ROWS)
        at, coefficients = energies[block], CubicSpline(omega, spectra[block].T).c
        piece = np.searchsorted(omega[1:-1], at)
        c, dx = coefficients[:, piece, np.arange(len(at))[:, None]], at - omega[piece]
        inside = (at >= omega[0]) & (at <= omega[-1])
        result[block] = np.where(inside, ((c[0] * dx + c[1]) * dx + c[2]) * dx + c[3], 0)
    return result


def _in_quadrant(data: Dataset) -> Array:
    if not is_hamiltonian(data.names):
        raise InputError(f"inverse models need tp, tpp and J; got {', '.join(data.names)}")
    return (data.params[:, 0] < -_ZERO) & (data.params[:, 1] > _ZERO)


def _qp_energy(data: Dataset) -> Array:
    if data.qp_energy is None:
        raise InputError(
            "inverse models shift each spectrum by E(π/2,π/2), which these data lack; "
            "use a store from scba-generate, or add qp_energy to the NPZ file"
        )
    return data.qp_energy
