"""Check a model's options, which may have been typed on a command line."""

import math
import sys
from dataclasses import asdict
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from scba import InputError

_KINDS = {int: Integral, float: Real, bool: bool, str: str}


def require_positive(options: Any, may_be_zero: tuple[str, ...] = ()) -> None:
    """Refuse a numerical option that is not positive and finite."""
    for name, value in asdict(options).items():
        for number in value if isinstance(value, tuple) else [value]:
            if number is None or isinstance(number, bool | str):
                continue
            if not (0 < number < math.inf or (number == 0 and name in may_be_zero)):
                raise InputError(f"the option {name} must be positive and finite; got {value}")


def as_declared(name: str, value: Any, hint: Any) -> Any:
    """Return an option as the type that its field declares, or refuse it."""
    if isinstance(hint, UnionType):
        if value is None and NoneType in get_args(hint):
            return None
        hint = get_args(hint)[0] if len(set(get_args(hint)) - {NoneType}) == 1 else Any
    if get_origin(hint) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(as_declared(name, item, get_args(hint)[0]) for item in items)
    if hint in _KINDS:
        if not isinstance(value, _KINDS[hint]) or isinstance(value, bool) != (hint is bool):
            raise InputError(f"the option {name} must be of type {hint.__name__}; got {value!r}")
        if hint is float and isinstance(value, int) and abs(value) > sys.float_info.max:
            raise InputError(f"the option {name} must be finite")
        return hint(value)
    return value
