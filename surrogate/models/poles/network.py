"""The trained network in NumPy, for prediction without torch. `module` is its twin for training.

    h = silu(W x + c),   then h += silu(W h + c) in each further layer,
    (e, log(Γ − Γ_min), log a, b/a) = W h + c   for each pole.

The scaling of inputs and outputs is folded into the first and the last layer.
"""

import numpy as np

from surrogate.data import Array

MAX_LOG = 10.0  # keeps widths and amplitudes finite however far outside its box the model is used


class Network:
    """Evaluate the arrays of a model file in the precision `dtype`."""

    def __init__(self, arrays: dict[str, Array], dtype: type = np.float32) -> None:
        self.dtype = dtype
        self.min_width = float(arrays["min_width"])
        count = sum(name.startswith("weight") for name in arrays)
        layers: list[tuple[Array, Array]] = [
            (arrays[f"weight{i}"].T.astype(dtype, order="C"), arrays[f"bias{i}"].astype(dtype))
            for i in range(count)
        ]
        self.hidden, self.head = layers[:-1], layers[-1]

    def features(self, x: Array) -> Array:
        """Return the last hidden layer, (N, H), for parameters (N, D)."""
        h = _silu(affine(x.astype(self.dtype), *self.hidden[0]))
        for layer in self.hidden[1:]:
            h += _silu(affine(h, *layer))
        return h

    def poles(self, features: Array) -> Array:
        """Return the poles in the layout of `sums`, (N, 4, M)."""
        poles = affine(features, *self.head).reshape(len(features), 4, -1)
        poles[:, 1:3] = bounded_exp(poles[:, 1:3])
        poles[:, 1] += self.min_width
        poles[:, 3] *= poles[:, 2]
        return poles

    def poles_and_slopes(self, x: Array, slope: Array) -> tuple[Array, Array]:
        """Return the poles and their changes (N, D, 4, M), for D changes `slope` of the inputs."""
        h = x
        for index, (weight, bias) in enumerate(self.hidden):
            z = affine(h, weight, bias)
            gate = (1 + np.tanh(z / 2)) / 2
            step, step_slope = z * gate, (slope @ weight) * gate * (1 + z * (1 - gate))
            h, slope = (h + step, slope + step_slope) if index else (step, step_slope)
        poles = self.poles(h)
        slopes = (slope @ self.head[0]).reshape(-1, *poles.shape)
        slopes[:, :, 1] *= poles[:, 1] - self.min_width
        slopes[:, :, 3] = slopes[:, :, 3] * poles[:, 2] + slopes[:, :, 2] * poles[:, 3]
        slopes[:, :, 2] *= poles[:, 2]
        return poles, np.ascontiguousarray(slopes.swapaxes(0, 1))


def affine(x: Array, weight: Array, bias: Array) -> Array:
    """Return x @ weight + bias."""
    z = x @ weight
    z += bias
    return z


def bounded_exp(logs: Array) -> Array:
    """Return exp(logs), which cannot overflow."""
    return np.exp(np.minimum(logs, MAX_LOG))


def _silu(z: Array) -> Array:
    """Return z / (1 + exp(−z)) in a form that cannot overflow; `z` is overwritten."""
    z *= 0.5
    gate = np.tanh(z)
    gate += 1
    z *= gate
    return z
