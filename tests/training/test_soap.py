"""The optimiser and the matrix products, against plain forms."""

import copy

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info
from torch import nn

from surrogate.training.devices import one_thread
from surrogate.training.products import Linear
from surrogate.training.soap import Soap

RATE = 0.01


def plain_soap(gradients, momentum=0.97, memory=0.95):
    """Return the summed steps on one matrix. The mean stays unrotated here, as in the paper."""
    first, *rest = gradients
    bases = [np.linalg.eigh(g @ g.T)[1][:, ::-1] for g in (first, first.T)]
    covariances, mean, squares, total = [0.0, 0.0], 0.0, 0.0, 0.0
    for step, gradient in enumerate(rest, 1):
        left, right = bases
        mean = momentum * mean + (1 - momentum) * gradient
        squares = 0.99 * squares + 0.01 * (left.T @ gradient @ right) ** 2
        ahead = left.T @ (0.95 * mean + 0.05 * gradient) @ right / (1 - 0.95 * momentum**step)
        rate = RATE * min(1, step / 50)
        total -= rate * left @ (ahead / np.sqrt(squares / (1 - 0.99**step))) @ right.T
        for axis, g in enumerate((gradient, gradient.T)):
            if step < 60 or step % 2 == 0:
                covariances[axis] = memory * covariances[axis] + (1 - memory) * g @ g.T
            if step % (5 if step < 60 else 30) == 0:
                order = np.argsort(-np.diag(bases[axis].T @ covariances[axis] @ bases[axis]))
                bases[axis] = np.linalg.qr(covariances[axis] @ bases[axis][:, order])[0]
                squares = squares.take(order, axis)
    return total


def zero_layer(rows, columns):
    layer = nn.Linear(columns - 1, rows, dtype=torch.float64)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def moved(layer, soap, gradients):
    soap.param_groups[0]["lr"] = RATE
    for gradient in torch.from_numpy(gradients):
        layer.weight.grad, layer.bias.grad = gradient[:, :-1], gradient[:, -1]
        soap.step()
    return torch.cat([layer.weight, layer.bias[:, None]], 1).detach().numpy()


@pytest.mark.parametrize(("blocks", "size", "steps"), [(1, 6, 130), (2, 128, 12)])
def test_each_block_takes_the_steps_of_plain_soap(blocks, size, steps):
    gradients = np.random.default_rng(0).normal(size=(steps, blocks * size, size))
    layer = zero_layer(blocks * size, size)
    expected = np.concatenate([plain_soap(block) for block in np.split(gradients, blocks, 1)])
    assert moved(layer, Soap([layer]), gradients) == pytest.approx(expected, abs=1e-6)


def test_a_restored_state_goes_on_alike():
    gradients = np.random.default_rng(1).normal(size=(20, 7, 4))
    layer = zero_layer(7, 4)
    moved(layer, soap := Soap([layer]), gradients[:8])
    restored = Soap([twin := copy.deepcopy(layer)])
    restored.load_state_dict(copy.deepcopy(soap.state_dict()))
    assert (moved(twin, restored, gradients[8:]) == moved(layer, soap, gradients[8:])).all()


def test_other_parameters_move_at_their_own_rate_and_only_layers_decay():
    layer, other, frozen = zero_layer(2, 2), torch.ones(3).double(), torch.ones(3)
    nn.init.ones_(layer.weight)
    soap = Soap([layer], [other, frozen], weight_decay=2.0)
    soap.param_groups[1]["lr"], other.grad = 0.1, torch.tensor([5.0, -1e-3, 0]).double()
    weights = moved(layer, soap, np.zeros((2, 2, 2)))[:, 0]
    assert weights == pytest.approx(1 - 2 * RATE)
    assert other.numpy() == pytest.approx([0.998, 1.002, 1])
    assert (frozen == 1).all()


def test_the_layer_has_the_values_and_gradients_of_torchs():
    fast, plain = Linear(5, 3), nn.Linear(5, 3)
    fast.load_state_dict(plain.state_dict())
    x = torch.linspace(-1, 1, 20).view(4, 5).requires_grad_()

    def results(layer):
        y = layer(x)
        return y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])

    with one_thread():
        torch.testing.assert_close(results(fast), results(plain))


def test_one_thread_gives_the_others_back():
    def counts():
        pools = (pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return {torch.get_num_threads(), *pools}

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    before = counts()
    with pytest.raises(KeyboardInterrupt), one_thread():
        inside = counts()
        raise KeyboardInterrupt
    after = counts()
    torch.set_num_threads(threads)
    assert (inside, after) == ({1}, before)
