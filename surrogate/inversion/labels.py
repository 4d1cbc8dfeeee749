"""What the name and the unit of a column, or of a coordinate, say about it."""

import re
import unicodedata
from collections.abc import Sequence

from scba import InputError
from scba.tables.headers import split_unit

ENERGY = re.compile(
    r"energ|omega|ω|binding|kinetic|bias"
    r"|^(e|e_?[bk]|b\.?e|k\.?e|e_?kin|w|x|e\s*[-−]\s*e_?f)\b",
    re.IGNORECASE,
)
INTENSITY = re.compile(r"intens|count|signal|\bdi\W?dv|^(y|dos|cps)\b", re.IGNORECASE)
ERROR = re.compile(
    r"(?<![a-z])(?:[exyi]?err(?:or)?s?|st?d(?:_?dev)?|stdev|stderr|s\.d\.?|s\.?e|esd|sem)(?![a-z])"
    r"|errors?|err$|sigma|σ|uncert[a-z]*|±|\+/?-|deviation|^(?:dy|sy|δ\s?[iy])\b",
    re.IGNORECASE,
)
_KINETIC = re.compile(r"kinetic|^(k\.?e|e_?k|e_?kin)\b", re.IGNORECASE)
_ANGLE = re.compile(
    r"angle|moment|(?<![a-z])(theta|phi|psi|alpha|beta|polar|tilt|azi\w*|[θφ])(?![a-z])"
    r"|^k_?([xyzp]|par|perp)?(?![a-z.])",
    re.IGNORECASE,
)
_ANGLE_UNIT = re.compile(r"deg\w*|°|m?rad(ians?)?|.*(Å|Å|angstr).*|1/A|A\W{1,2}1|π/a|pi/a", re.I)
_TRUE_ANGLE = re.compile(
    r"angle|(?<![a-z])(theta|phi|psi|alpha|beta|polar|tilt|azi\w*|[θφαβ]|deg(rees?)?|m?rad(ians?)?)"
    r"(?![a-z])|°",
    re.IGNORECASE,
)
_ANGSTROM = r"(a|aa|å|ang|[aå]ngstr(o|ö|oe)ms?)"
# These match a unit without its `_MARKUP`.
_MOMENTUM_UNITS = {
    "1/Å": re.compile(rf"(1?/|inv|inverse|reciprocal|per){_ANGSTROM}|{_ANGSTROM}[-−–]1"),
    "π/a": re.compile(r"(π|pi)(/a)?"),
}
_MARKUP = re.compile(r"\\(math[a-z]+|text|rm)|[\s$\\{}()^*_.]")
# Brackets may also hold a remark, as in "k (nodal)".
_LIKE_A_UNIT = re.compile(r"[/πå]|[-−–]1|^(inv|pi$|rlu$|.?m$|a$|aa$|px$)|ang(str|$)|pixel|bohr")
_MOMENTUM = re.compile(
    r"moment|wave.?(vector|number)|distance|path|^q\b|^$"
    r"|(^k|(?<![a-z])(?-i:k))([xyp]|par[a-z]*|perp)?(?![a-z])",
    re.IGNORECASE,
)
_KZ = re.compile(r"(?<![a-z])k[\s_{]*z(?![a-z])", re.IGNORECASE)
_IN_NAME = re.compile(r"(?<![a-z])[mk]?eV(?![a-z])", re.IGNORECASE)
# Each spelling of a unit, and the energy's unit that it means: a bias of 1 mV is 1 meV.
_UNITS = {
    spelling: unit
    for unit, spellings in {
        "meV": "mev mv millielectronvolt millivolt",
        "eV": "ev v electronvolt volt",
        "keV": "kev kiloelectronvolt",
        "K": "k kelvin",
        "Ry": "ry rydberg",
        "Ha": "ha hartree",
        "THz": "thz",
        "cm⁻¹": "cm⁻¹ cm-1 cm^-1 1/cm",
        "t": "t",
    }.items()
    for spelling in spellings.split()
}


def known_unit(unit: str) -> str | None:
    """Return the usual spelling of an energy's unit, and None for anything else."""
    return _UNITS.get(re.sub(r"[\s_]|s$", "", unit.lower()))


def unit_in(name: str) -> str:
    """Return the electronvolts named anywhere in `name`, as in ``E in meV, corrected``, or ''."""
    match = _IN_NAME.search(name)
    return match[0] if match else ""


def momentum_unit_in(*names: str) -> str:
    """Return the first unit that a momentum's `names` state, as ``k (1/nm)`` does, or ''."""
    units = (split_unit(name)[1] or name.partition(" in ")[2] for name in names)
    return next((unit for unit in units if _LIKE_A_UNIT.search(_plain(unit))), "")


def _plain(unit: str) -> str:
    return _MARKUP.sub("", unicodedata.normalize("NFKC", unit).lower())


def _momentum_unit(unit: str) -> str | None:
    return next(
        (key for key, form in _MOMENTUM_UNITS.items() if form.fullmatch(_plain(unit))), None
    )


def common_unit(stated: Sequence[str], given: str | None) -> str:
    """Return the unit `given`, or else the one that the data state, or else eV."""
    stated = [unit for unit in dict.fromkeys(stated) if unit]
    known = [unit for unit in map(known_unit, [given or "", *stated]) if unit]
    if len(set(known)) > 1:
        raise InputError(
            f"the data's energies are in {' and '.join(stated)}"
            f"{f', but the unit given is {given}' if given else ''}; nothing is converted, "
            "so they must agree"
        )
    unit = known[0] if known else given or (stated[0] if stated else "eV")
    return unit.encode(errors="backslashreplace").decode()  # an argument need not be UTF-8


def check_axis(name: str, unit: str, axis: str) -> None:
    """Refuse an axis whose own name or unit says that it is not of the kind `axis`."""
    if is_momentum(name, unit):
        raise InputError(
            f"the axis {name!r} is an angle or a momentum; the fit needs intensity against energy"
        )
    if _KINETIC.search(name) and "binding" not in name.lower() and axis != "e-ef":
        raise InputError(
            f"the axis {name!r} is a kinetic energy, along which the hole's energy falls; "
            f"give the axis as e-ef, not {axis}"
        )


def is_energy(name: str, unit: str) -> bool:
    """Return whether a coordinate has the name or the unit of an energy."""
    return bool(ENERGY.search(name) or known_unit(unit))


def is_momentum(name: str, unit: str) -> bool:
    """Return whether an axis has the name or the unit of a momentum or of an angle."""
    says_energy = known_unit(unit) or "energ" in name.lower()
    return bool(_ANGLE_UNIT.fullmatch(unit) or (_ANGLE.search(name) and not says_energy))


def check_peak_momentum(name: str, unit: str) -> None:
    """Refuse a column of kx or ky that states another unit than π/a."""
    if (unit and _momentum_unit(unit) != "π/a") or re.search("Å|Å|angstr", name):
        raise InputError(f"the column {name!r} must be in π/a: multiply 1/Å by a/π")


def check_momentum(name: str, unit: str, given: str | None) -> None:
    """Refuse a cut's second axis if it is no momentum in the plane, or not in the unit `given`."""
    if _TRUE_ANGLE.search(f"{name} {unit}"):
        raise InputError(
            f"the cut's axis {name!r} is an angle; convert it to momentum first, with ERLabPy's "
            "kspace.convert, PyARPES's convert_to_kspace or the k_convert of peaks"
        )
    stated = _momentum_unit(unit)
    if _KZ.search(name) or not (stated or _MOMENTUM.search(name)):
        raise InputError(
            f"the cut's axis {name!r} is not named as a momentum in the plane; "
            "if it is one, rename it to 'k'"
        )
    if unit and not stated:
        raise InputError(f"the cut's axis {name!r} is in {unit}; convert it to 1/Å or to π/a")
    if stated and given and stated != given:
        option = "--lattice" if stated == "1/Å" else "--k-unit pi"
        raise InputError(
            f"the cut's axis {name!r} is in {unit}, so give {option} "
            "(in Python, lattice= or k_unit=)"
        )
