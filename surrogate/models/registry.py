"""Make, load and register models by name."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from scba import InputError

from . import modelfile
from .base import Model
from .catalogue import BUILT_IN, REGISTERED, SHIPPED, model_class


def register[M: type[Model]](cls: M) -> M:
    """Let `create`, `fit` and `load` find a subclass of `Model` by its ``name``. A decorator."""
    if not (isinstance(cls, type) and issubclass(cls, Model)):
        raise InputError(f"only a subclass of surrogate.Model can be registered; got {cls!r}")
    name = vars(cls).get("name")
    if not (isinstance(name, str) and name) or name in BUILT_IN:
        raise InputError(f"{cls.__name__} needs a name of its own, as in name = 'my-model'")
    if REGISTERED.get(name, cls).__qualname__ != cls.__qualname__:  # a notebook may redefine it
        raise InputError(f"the name {name!r} is taken by {REGISTERED[name].__qualname__}")
    REGISTERED[name] = cls
    return cls


def create(name: str = "poles", config: str = "default", **options: Any) -> Any:
    """Return an unfitted `Model`, or `InverseModel`."""
    return model_class(name)(config, **options)


def load(model: str | PathLike[str] = "paper") -> Any:
    """Open a model file, or the shipped model ``paper``, ``lorentzian`` or ``arpes``."""
    path = model
    if model in SHIPPED:
        if Path(model).is_file() and modelfile.is_model(model):
            raise InputError(
                f"{model} names both a shipped model and a model file here; "
                f"write ./{model} for the file, or rename it"
            )
        path = Path(__file__).parents[1] / "trained" / f"{model}.safetensors"
    contents = modelfile.read(path)
    cls = model_class(contents.model)
    try:
        restored = cls.restore(contents)
        if contents.version == 1 and model not in SHIPPED:
            _try_out(restored)
    except ImportError, MemoryError:
        raise
    except Exception as error:  # what an array of the wrong shape raises is up to each model
        cause = f"it does not hold a {contents.model} model ({type(error).__name__}: {error})"
        raise modelfile.damaged(path, cause) from error
    return restored


def _try_out(model: Any) -> None:
    """Judge a file of format 1, whose checksum covers neither its header nor types and shapes."""
    for name, array in model.arrays.items():
        if array.dtype not in (np.float32, np.float64) and model.name in BUILT_IN:
            raise TypeError(f"{name} has the type {array.dtype}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
    settings = model.info.settings
    if settings and not np.allclose(settings.omega, model.info.omega):
        raise ValueError("its settings contradict its energies")
    with np.errstate(all="ignore"):
        if not np.isfinite(model.trial()).all():
            raise ValueError("it predicts NaN or infinity")
