"""Say in words what some spectra are: of which particle, with which broadening, and where."""

from collections.abc import Mapping

from scba import Settings
from scba.hamiltonian import PARAMETERS

from .data import ZONE, Array, Dataset
from .models.info import Info
from .space import is_hamiltonian


def quantity(source: Dataset | Info) -> str:
    """Name the DOS, or the spectral function at its momentum, with the particle if it is known."""
    owner = f"the {source.settings.particle}'s " if source.settings else "the "
    if (k := source.k) == ZONE:
        return f"{owner}A(k,ω) over the zone"
    if isinstance(k, tuple):
        return f"{owner}A(k,ω) at k = ({k[0]:g}, {k[1]:g})π"
    if is_hamiltonian(source.names):
        return f"{owner}DOS"
    return f"{owner}spectra over {len(source.names)} parameter{'s' * (len(source.names) > 1)}"


def broadening(settings: Settings, extra_eta: float = 0.0) -> str:
    """State the broadening. A further Lorentzian adds to both of the solver's half-widths."""
    eta, final = settings.eta + extra_eta, settings.final_eta + extra_eta
    if eta == final:
        return f"Lorentzian η = {eta:g} t"
    return f"η = {eta:g} t in Σ and {final:g} t in the last step (not a true Lorentzian)"


def described(source: Dataset | Info, extra_eta: float = 0.0, resolution: float = 0.0) -> str:
    """Name the quantity, its particle, its broadening, and the parameters that are fixed."""
    parts = [quantity(source)]
    if source.settings:
        parts.append(broadening(source.settings, extra_eta))
    else:
        parts += ["particle and broadening not stated by the data"] * is_hamiltonian(source.names)
        parts += [f"a further Lorentzian η = {extra_eta:g}"] * bool(extra_eta)
    parts += [f"Gaussian FWHM {resolution:g}{' t' * bool(source.settings)}"] * bool(resolution)
    return ", ".join(parts + assignments(source.fixed, is_hamiltonian(source.names), 7))


def symbols(names: tuple[str, ...]) -> list[str]:
    """Return how to write each parameter on an axis."""
    if not is_hamiltonian(names):
        return list(names)
    return [PARAMETERS[name].symbol + "/t" * PARAMETERS[name].is_energy for name in names]


def point(names: tuple[str, ...], values: Array) -> list[str]:
    """Return ``name = value`` for each parameter of one point."""
    ours = is_hamiltonian(names)
    return assignments(dict(zip(names, values.round(9) if ours else values, strict=True)), ours, 3)


def assignments(values: Mapping[str, float], ours: bool, digits: int) -> list[str]:
    """Return ``name = value`` for each item, with the Hamiltonian's symbols if they are `ours`."""
    return [
        f"{PARAMETERS[name].symbol if ours else name} = {value + 0.0:.{digits}g}"
        for name, value in values.items()
    ]
