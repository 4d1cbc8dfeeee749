"""Fit every torch model on a device that computes on the CPU, and is as strict as CUDA.

Registering the device changes torch for good, so this is a script, which `test_devices` starts.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_spectra as toy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE, CPU, aten = torch.device("pretend", 0), torch.device("cpu"), torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
DKL = {"inducing": 8, "width": 8, "features": 4, "mixtures": 2}
POLES = {"width": 8, "poles": 4, "depth": 2}
CASES = [
    ("ffnn", {"hidden": (8, 8)}),
    ("ffnn-large", {"hidden": (8, 8), "bfloat16": False}),
    ("poles", POLES | {"batch_size": 8}),
    ("poles-zone", POLES | {"batch_size": 64}),
    ("dkl-svgp", DKL),
    ("dkl-svgp", DKL | {"optimizer": "adam", "precision": "float64"}),
    ("dkl-svgp", DKL | {"config": "paper", "warmup_steps": 1, "natural_delay": 0}),
]


class OnDevice(torch.Tensor):
    """Says that it is on the device, and holds a CPU tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, real.shape, dtype=real.dtype, device=DEVICE, **layout
        )
        self.real_tensor = real
        return self

    def numpy(self, force=False):
        if not force:
            raise TypeError("a tensor must be copied to the CPU to become an array")
        return self.real_tensor.detach().numpy().copy()

    def __matmul__(self, other):  # a vector would be squeezed in place, which a wrapper cannot be
        if (self.ndim, other.ndim) == (1, 2):
            return torch.matmul(self[None], other)[0]
        return torch.matmul(self, other)

    def __deepcopy__(self, memo):
        return OnDevice(self.real_tensor.detach().clone())

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


class Pretending(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def require_one_device(operation, args, kwargs):
    """CUDA accepts CPU tensors only as indices, as scalars that it reads, and to copy."""
    operands = (args[0], args[2:]) if operation.overloadpacket in INDEXING else (args, kwargs)
    strays = [t for t in tensors_in(operands) if t.ndim and not isinstance(t, OnDevice)]
    written = kwargs.get("out", args[0]) if operation._schema.is_mutable else ()
    strays += [t for t in tensors_in(written) if not isinstance(t, OnDevice)]
    if strays and operation is not aten.copy_.default:
        raise RuntimeError(f"two devices in {operation}")


def dispatch(operation, args, kwargs):
    wrappers = {id(t.real_tensor): t for t in tensors_in((args, kwargs)) if isinstance(t, OnDevice)}
    target = kwargs.get("device") or (DEVICE if wrappers else CPU)
    if wrappers:
        require_one_device(operation, args, kwargs)
    args, kwargs = tree_map_only(OnDevice, lambda t: t.real_tensor, (args, kwargs))
    result = operation(*args, **kwargs | ({"device": CPU} if "device" in kwargs else {}))
    if target.type == "cpu" or (operation is aten.copy_.default and id(result) not in wrappers):
        return result
    same = wrappers if operation._schema.is_mutable else {}
    return tree_map_only(
        torch.Tensor, lambda t: same[id(t)] if id(t) in same else OnDevice(t), result
    )


def through_cpu(make):
    return lambda data, *a, device=None, **k: make(data, *a, **k).to(device)


def interrupt(record):
    raise KeyboardInterrupt


def predictions(model, data):
    if data.momenta is None:
        return model.predict(model.pairs(data)[0])
    return model.predict(data.params, k=data.momenta)


def main(folder):
    from surrogate.training import devices, loop

    devices.pick_device = lambda name: CPU if name == "cpu" else DEVICE
    loop.CHECKPOINT_SECONDS = 0
    import surrogate

    dos = toy.dataset(30)
    momenta = np.random.default_rng(0).uniform(0, 1, (len(dos), 8, 2))
    zone = replace(dos, k="zone", momenta=momenta, spectra=dos.spectra[:, None].repeat(8, 1))
    for name, options in CASES:
        data = zone if name == "poles-zone" else dos
        model, records = surrogate.create(name, epochs=2, **options), []
        try:
            model.fit(data, run=surrogate.Run(checkpoint=folder, on_epoch=interrupt))
        except KeyboardInterrupt:
            model.fit(data, run=surrogate.Run(checkpoint=folder, on_epoch=records.append))
        assert records[0]["resumed"]
        assert {record["device"] for record in records} == {str(DEVICE)}
        on_cpu = surrogate.create(name, epochs=2, **options)
        on_cpu.fit(data, run=surrogate.Run(device="cpu"))
        found, expected = (predictions(m, data) for m in (model, on_cpu))
        # SOAP's first bases are degenerate, so rounding changes its steps. Adam's it does not.
        with_soap = "poles" in name or getattr(model.options, "optimizer", None) == "soap"
        np.testing.assert_allclose(found, expected, atol=0.05 if with_soap else 1e-5, err_msg=name)


if __name__ == "__main__":
    torch.tensor, torch.as_tensor = through_cpu(torch.tensor), through_cpu(torch.as_tensor)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    with Pretending(), torch.autograd.set_multithreading_enabled(False):
        with pytest.raises(RuntimeError, match="two devices"):
            torch.ones(2, device=DEVICE) + torch.ones(2)
        main(Path(sys.argv[1]))
