"""Choose the device and the threads of a fit, and say so when its memory runs out."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from scba import InputError
from scba.support.resources import core_count

_WORTH_SHARING = 3e8  # multiplications in the forward pass of a step


def pick_device(name: str) -> torch.device:
    """Resolve ``auto`` to a GPU that works or else the CPU, and refuse any other that does not.

    torch's threads, which follow no quota of CPU time, are cut to the cores that the job has.
    """
    if torch.get_num_threads() > (cores := core_count()):
        torch.set_num_threads(cores)
    gpus = ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    offered = [*gpus, "cpu"] if torch.cuda.is_available() else ["cpu"]
    if name != "auto" and name not in offered:
        raise InputError(
            f"there is no device {name!r} here; choose from auto, {', '.join(offered)}"
        )
    device = torch.device(offered[0] if name == "auto" else name)
    try:  # a driver may list a GPU that is taken, or for which this torch has no kernels
        square = torch.ones(2, 2, device=device)
        (square @ square).sum().item()
    except RuntimeError as error:
        if name != "auto":
            reason = str(error).partition("\n")[0]
            raise InputError(f"the device {name} does not work ({reason}); use cpu") from error
        return torch.device("cpu")
    return device


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch and NumPy to one thread, for steps that are too short to share. Also a decorator.

    More threads gain little on such steps, and wait for each other whenever a core is busy.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def threads_for(multiplications: float) -> AbstractContextManager[None]:
    """Choose between one thread and all of them, for steps of about this many multiplications."""
    return one_thread() if multiplications < _WORTH_SHARING else nullcontext()


def describe(device: torch.device) -> str:
    """Return a name such as ``cpu`` or ``cuda:0 (NVIDIA H100)``."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def tensor(array: ArrayLike, device: torch.device) -> torch.Tensor:
    """Copy an array to `device` as float32."""
    return torch.tensor(np.asarray(array), dtype=torch.float32, device=device)


@contextmanager
def memory_explained() -> Iterator[None]:
    """Turn a full GPU into advice. Also a decorator."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU ran out of memory. Free it or use the device cpu, and a fit with an output "
            "resumes from its checkpoint; or start anew with a smaller batch or model"
        ) from error
