"""The ``poles`` model for A(k,ω) at every momentum. Momenta are in units of π.

Inside, a row is a point's parameters followed by kx and ky.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import scba
from scba import InputError
from scba.points import as_real
from surrogate.data import Array, Dataset
from surrogate.models.base import View
from surrogate.training.run import Run

from .inputs import ZoneInputs
from .model import Poles
from .poleset import PoleSet

if TYPE_CHECKING:
    import torch

#: Fewer momenta leave gaps, and then validation rows at the same momenta hide the error in those.
MIN_MOMENTA = 150


class ZonePoles(Poles):
    """A network that maps parameters and a momentum to the poles of the Green's function.

    Its methods take the momenta as ``k``: names or pairs as `scba.parse_momenta` reads them, a
    path, or an array (N, K, 2) that gives each point its own. Results gain an axis of length K.
    """

    @dataclass(frozen=True)
    class Options(Poles.Options):
        def sized_for(self, n_spectra: int) -> Poles.Options:
            """Return these options with every None replaced."""
            size = min(n_spectra / 157_248, 4)  # tuned on a sweep of 4,096 points
            width = self.width or 16 * round(10 * size**0.15)
            batch_size = self.batch_size or round(512 * size**0.25)
            steps = 36_800 * size**0.6
            return replace(
                self,
                poles=self.poles or (128 if size > 0.05 else 64),
                width=width,
                batch_size=batch_size,
                epochs=self.epochs or math.ceil(steps / math.ceil(n_spectra / batch_size)),
                learning_rate=self.learning_rate or 0.01 * (128 / max(width, 112)) ** 1.5,
            )

    name = "poles-zone"
    whole_zone = True
    inputs = ZoneInputs

    def predict(self, X: Any, return_std: bool = False, k: Any = None, **view: Any) -> Any:
        """Return float32 spectra (N, K, P), or (K, P) for one point; see `Model.predict`."""
        extrapolate = view.pop("extrapolate", self._given["extrapolate"])
        rows, shape = self._rows(X, k, extrapolate)
        results = self._results(rows, self.view(**view), return_std, extrapolate)
        results = [result.reshape(*shape, result.shape[1]) for result in results]
        return tuple(results) if return_std else results[0]

    def derivatives(self, X: Any, extrapolate: bool = False, k: Any = None, **view: Any) -> Array:
        """Return ∂A by each parameter in float64: (N, K, P, D), or (K, P, D) for one point."""
        rows, shape = self._rows(X, k, extrapolate)
        result = self._derivatives(rows, self.view(**view))
        return result.reshape(*shape, *result.shape[1:])

    def poles(self, X: Any, extrapolate: bool = False, k: Any = None) -> PoleSet:
        """Return the positions and residues, each (N, K, M), or (K, M) for one point."""
        rows, shape = self._rows(X, k, extrapolate)
        poles = self._poles(rows)
        return PoleSet.from_real(poles.reshape(*shape, *poles.shape[1:]))

    def to_torch(self, k: Any = None) -> "torch.nn.Module":
        """Return the prediction as a differentiable module, from (..., D) to (..., K, P)."""
        from .differentiable import ZoneForm

        self.require_fitted()
        return ZoneForm(self.arrays, self.omega, ZoneInputs(self.info), shared_momenta(k))

    def predict_pairs(self, x: Array, /, **view: Any) -> Any:
        """Predict for the inputs that `pairs` gives."""
        results = self.predict(x[:, :-2], k=x[:, None, -2:], **view)
        return tuple(r[:, 0] for r in results) if isinstance(results, tuple) else results[:, 0]

    def trial(self) -> Array:
        """Predict at the centre of the box."""
        return np.array(self.predict(self.info.extent.mean(axis=1), self.has_std, "S"))

    def _rows(self, X: Any, k: Any, extrapolate: bool) -> tuple[Array, tuple[int, ...]]:
        """Return a row for each point and momentum, and the shape that they stand for."""
        x = self.check(X, extrapolate)
        if getattr(k, "ndim", 0) != 3:
            momenta = shared_momenta(k)[None]
        elif (momenta := as_real(k, "the momenta")).shape[::2] != (len(x), 2):
            raise InputError(f"expected momenta of shape (K, 2) or ({len(x)}, K, 2); got {k.shape}")
        rows = np.empty((len(x), momenta.shape[1], x.shape[1] + 2))
        rows[..., :-2], rows[..., -2:] = x[:, None], momenta
        return rows.reshape(-1, rows.shape[2]), rows.shape[bool(self.is_single(X)) : 2]

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        cosines = np.sort(np.cos(np.pi * train.pairs()[0][:, -2:])).round(9)
        if (count := len(np.unique(cosines, axis=0))) < MIN_MOMENTA:
            raise InputError(
                f"the whole zone needs at least {MIN_MOMENTA} momenta that differ under its "
                f"symmetries, and the data have {count}; make them with scba-generate --zone"
            )
        return super()._fit(train, validation, run)

    def _deviations(self, x: Array, mean: Array, std: Array, view: View) -> Array:
        return super()._deviations(x[:, :-2], mean, std, view)


def shared_momenta(k: Any) -> Array:
    """Return the momenta (K, 2) at which to predict for every point."""
    if not len(momenta := scba.parse_momenta(k)):
        raise InputError(
            "this model gives A(k,ω) at any momentum, so say at which, as in k=[(0.5, 0.5)] or "
            'k="G,X"'
        )
    return momenta
