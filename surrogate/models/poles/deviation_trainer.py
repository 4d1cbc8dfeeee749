"""Fit the arrays of `deviation` to the residuals of a trained network."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from scba.support.resources import require_memory
from surrogate.data import Array, Dataset
from surrogate.training.devices import memory_explained, one_thread, pick_device, tensor
from surrogate.training.products import Linear
from surrogate.training.run import Run

from . import sums
from .autograd import pole_sum
from .deviation import drawn_in, envelope_poles, leverage
from .network import MAX_LOG, Network
from .trainer import minimise

_MAX_ROWS = 32_768
_STEPS = 1500
_MAX_EPOCHS = 150
_BATCH_SIZE = 128
_RIDGE, _MAX_RIDGE = 1e-4, 1e-2  # in units of the mean variance of a feature
_GAINS = np.logspace(-2, 2, 17)


@memory_explained()
@one_thread()
def fit_deviation(
    network: Network, data: Dataset, validation: Dataset, epochs: int, run: Run
) -> dict[str, Array]:
    """Fit the envelope on `data`; stop it, and choose the gain, on `validation`."""
    rows = min(len(data), _MAX_ROWS) + min(len(validation), _MAX_ROWS)
    require_memory(4 * rows * data.spectra[0].nbytes, "fitting the intervals", "ask for more")
    rng = np.random.default_rng(run.seed)
    seen, unseen = (
        _Residuals(network, part[rng.permutation(len(part))[:_MAX_ROWS]])
        for part in (data, validation)
    )
    arrays = _whitening(seen.features)
    arrays["max_leverage"] = np.array(max(leverage(seen.white(arrays)).max(), _RIDGE))
    epochs = min(epochs, _MAX_EPOCHS, math.ceil(_STEPS / math.ceil(len(seen.sizes) / _BATCH_SIZE)))
    arrays |= _fit_envelope(seen, unseen, arrays, epochs, run)
    return arrays | {"gain": np.array(_best_gain(unseen, arrays))}


class _Residuals:
    """The network's features and poles on a data set, and the sizes of its errors there."""

    def __init__(self, network: Network, data: Dataset) -> None:
        self.omega = data.omega.astype(np.float32)
        self.features = network.features(data.params)
        self.poles = network.poles(self.features)
        self.sizes = np.abs(sums.pole_sum(self.poles, self.omega).clip(0) - data.spectra)

    def white(self, arrays: dict[str, Array]) -> Array:
        return self.features @ arrays["whitening"] + arrays["whitening_bias"]

    def head_input(self, arrays: dict[str, Array]) -> Array:
        white = self.white(arrays)
        return drawn_in(white, leverage(white), arrays)


def _whitening(features: Array) -> dict[str, Array]:
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))
    # Few rows leave directions unexplored, along which any new point would seem very far away.
    ridge = np.clip(_RIDGE * (1000 / len(features)) ** 2, _RIDGE, _MAX_RIDGE)
    matrix = axes / np.sqrt(variance.clip(0) + ridge * variance.mean() + 1e-12)
    bias = -features.mean(axis=0, dtype=np.float64) @ matrix
    return {"whitening": matrix.astype(np.float32), "whitening_bias": bias.astype(np.float32)}


def _fit_envelope(
    seen: _Residuals, unseen: _Residuals, arrays: dict[str, Array], epochs: int, run: Run
) -> dict[str, Array]:
    device = pick_device(run.device)
    omega, n_poles = tensor(seen.omega, device), seen.poles.shape[2]
    head = nn.utils.skip_init(Linear, seen.features.shape[1], 2 * n_poles, device=device)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    start = tensor(np.repeat([0, math.log(seen.sizes.mean() / 4 + 1e-12)], n_poles), device)

    def row_loss(white: Tensor, poles: Tensor, sizes: Tensor) -> Tensor:
        logs = (head(white) + start).clamp(max=MAX_LOG)
        stretch, height = logs.exp().view(len(poles), 2, -1).unbind(1)
        width = poles[:, 1] * stretch
        scale = pole_sum(torch.stack([poles[:, 0], width, height * width, 0 * width], 1), omega)
        return (sizes / scale + scale.log()).mean(1)  # Laplace: the residuals have heavy tails

    # Unseen errors are larger, which the calibration mends. Only their shape may stop the training.
    shrink = (seen.sizes.mean() + 1e-12) / (unseen.sizes.mean() + 1e-12)
    data, validation = (
        tuple(tensor(a, device) for a in (r.head_input(arrays), r.poles, r.sizes * factor))
        for r, factor in ((seen, 1), (unseen, shrink))
    )
    minimise(
        head,
        row_loss,
        data,
        validation,
        run,
        epochs=epochs,
        batch_size=_BATCH_SIZE,
        rate=2e-2,
        momentum=0.9,
        stage="deviation",
        share=0.05,
    )
    weight, bias = head.weight.T.numpy(force=True), (head.bias + start).numpy(force=True)
    return {"envelope_weight": weight, "envelope_bias": bias}


def _best_gain(unseen: _Residuals, arrays: dict[str, Array]) -> float:
    """Return the gain of the highest likelihood, with the overall scale left free."""
    poles = envelope_poles(arrays | {"gain": np.array(0)}, unseen.features, unseen.poles)
    ratio = (unseen.sizes / sums.pole_sum(poles, unseen.omega)).mean(axis=1)
    growth = np.sqrt(1 + _GAINS[:, None] * leverage(unseen.white(arrays)))
    cost = (ratio / growth).mean(axis=1) * np.exp(np.log(growth).mean(axis=1))
    return float(_GAINS[cost.argmin()])
