"""The models by name. Each is imported only when it is asked for."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from scba import InputError

from . import modelfile
from .base import Model

MODELS = {
    "poles": "surrogate.models.poles.model:Poles",
    "dkl-svgp": "surrogate.models.dkl.model:DklSvgp",
    "ffnn": "surrogate.models.ffnn:Ffnn",
    "ffnn-large": "surrogate.models.ffnn:FfnnLarge",
    "knn": "surrogate.models.knn:Knn",
    "krr": "surrogate.models.krr:Krr",
    "inverse-ffnn": "surrogate.models.inverse.models:InverseFfnn",
    "inverse-knn": "surrogate.models.inverse.models:InverseKnn",
}
SHIPPED = ("paper", "lorentzian")


def create(name: str = "poles", config: str = "default", **options: Any) -> Model:
    """Return an unfitted model."""
    return _model_class(name)(config, **options)


def load(model: str | PathLike[str] = "paper") -> Model:
    """Open a model file, or the shipped model ``paper`` or ``lorentzian``."""
    if model in SHIPPED:
        if Path(model).is_file() and modelfile.is_model(model):
            raise InputError(
                f"{model} names both a shipped model and a model file here; "
                f"write ./{model} for the file, or rename it"
            )
        model = Path(__file__).parents[1] / "trained" / f"{model}.safetensors"
    contents = modelfile.read(model)
    return _model_class(contents.model).restore(contents)


def _model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}; choose from {', '.join(MODELS)}")
    return resolve_name(MODELS[name])
