"""The one list of models. It imports none until it is asked for, so that ``--help`` stays quick.

A model file holds only a name, which is looked up here: it can never name code to import.
"""

from typing import Any

from scba.errors import InputError

BUILT_IN = {
    "poles": "surrogate.models.poles.model:Poles",
    "poles-zone": "surrogate.models.poles.zone:ZonePoles",
    "dkl-svgp": "surrogate.models.dkl.model:DklSvgp",
    "ffnn": "surrogate.models.ffnn:Ffnn",
    "ffnn-large": "surrogate.models.ffnn:FfnnLarge",
    "knn": "surrogate.models.knn:Knn",
    "krr": "surrogate.models.krr:Krr",
    "inverse-ffnn": "surrogate.models.inverse.models:InverseFfnn",
    "inverse-knn": "surrogate.models.inverse.models:InverseKnn",
}
INVERSE_PREFIX = "inverse-"
#: The model that stands in for each of these where the target is the whole zone.
OVER_ZONE = {"poles": "poles-zone"}
FORWARD = tuple(
    name for name in BUILT_IN if not (name.startswith(INVERSE_PREFIX) or name in OVER_ZONE.values())
)
INVERSE = tuple(
    name.removeprefix(INVERSE_PREFIX) for name in BUILT_IN if name.startswith(INVERSE_PREFIX)
)
SHIPPED = ("paper", "lorentzian", "arpes")
ENTRY_POINTS = "scba_surrogate.models"

REGISTERED: dict[str, type] = {}


def model_class(name: str) -> Any:
    """Return a built-in model, a registered one, or one that an installed package declares."""
    from pkgutil import resolve_name

    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    if name in REGISTERED:
        return REGISTERED[name]
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name in installed.names:
        return installed[name].load()
    known = ", ".join([*BUILT_IN, *REGISTERED, *sorted(installed.names)])
    raise InputError(
        f"unknown model {name!r}; choose from {known}, or pass your class to surrogate.register"
    )
