"""Which parameter a column's label names, and in what unit: the same for files and DataFrames."""

import re
from collections.abc import Iterable, Mapping

from .errors import InputError
from .parameters import Parameter

_PRIMES = str.maketrans({"'": "p", "′": "p", "’": "p", "″": "pp", '"': "pp", "”": "pp"})
_UNIT = re.compile(
    r"(.+?)\s*(?:[(\[（](.*)[)\]）]|(?:/|[\s_](?:in|over)[\s_])(.+)|[\s_]([mkµ]?e?V|K|t))\s*",
    re.IGNORECASE,
)
_PURE_NUMBER = ("", "1", "-", "–", "—", "dimensionless")
_UNITS_OF_T = ("t", "/t", "in t", "units of t", "in units of t")


def match_name(label: str, names: Iterable[str]) -> str | None:
    """Return which of `names` a label spells, in any letter case and with primes for ``p``."""
    names = list(names)
    if label in names:
        return label
    matches = [name for name in names if _folded(name) == _folded(label)]
    return matches[0] if len(matches) == 1 else None


def read_label(
    label: str, names: Iterable[str], declared: Mapping[str, Parameter]
) -> tuple[str | None, str]:
    """Return which of `names` a label gives, by name or by `declared` symbol, and its unit."""
    names = list(names)
    symbols = {
        text: name
        for name in names
        if name in declared
        for text in (declared[name].symbol, declared[name].latex)
    }
    readings = [(label, ""), (label.strip("$ "), "")]
    if parts := _UNIT.fullmatch(label[:200].replace("$", "")):
        readings.append((parts[1], (parts[2] or parts[3] or parts[4] or "").strip()))
    for text, unit in readings:
        if name := match_name(text, names) or symbols.get(text):
            return name, unit
    return None, ""


def check_unit(name: str, unit: str, declared: Parameter) -> None:
    """Refuse any unit but t for an energy, and any unit for a pure number."""
    if unit.lower() not in _PURE_NUMBER + _UNITS_OF_T * declared.is_energy:
        if declared.is_energy:
            raise InputError(f"points are in units of t, not {unit}; divide them by t first")
        raise InputError(f"{name} is a pure number, not {unit}")


def names_t(label: str) -> bool:
    """Tell whether a column holds t itself, which must then be 1."""
    return read_label(label, ["t"], {})[0] is not None


def _folded(label: str) -> str:
    plain = re.sub(r"[\s_{}-]", "", label.translate(_PRIMES).casefold())
    return plain.replace("doubleprime", "pp").replace("prime", "p")
