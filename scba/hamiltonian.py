"""One hole in a square-lattice antiferromagnet, in linear spin-wave theory:

    H = Σ_k ε_k h†_k h_k + Σ_q ω_q α†_q α_q + Σ_kq M(k, q) (h†_k h_{k−q} α_q + h.c.) / √N
        + Ω Σ_i b†_i b_i + g Σ_i h†_i h_i (b_i + b†_i)

h is the spinless holon, α a magnon and b a phonon. Energies are in units of t. A momentum enters
as its pair of cosines, ``cos = (cos kx, cos ky)``.

NumPy loads only inside the methods, so that ``--help`` can list the parameters without it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .errors import InputError
from .parameters import Parameter, parameter

if TYPE_CHECKING:
    from .points import Points

_ANY = (-100.0, 100.0)
MIN_PHONON_ENERGY = 0.05
MAX_PHONON_RATIO = 10.0  # g/Ω
# Cosines on the lines from G to X and to S, where the magnons have their extremes.
_LANDMARKS = [(c, 1) for c in (0.99, 0.5, 0, -0.5, -1)] + [(c, c) for c in (0.7, 0.4, 0)]


class Magnons(NamedTuple):
    """ω_q, and the Bogoliubov coefficients. All three are zero for a mode that has no energy."""

    omega: Any
    u: Any
    v: Any


def gamma(cos: Any) -> Any:
    """γ_k = (cos kx + cos ky)/2."""
    return (cos[0] + cos[1]) / 2


@dataclass(frozen=True)
class Hamiltonian:
    """The t-t′-t″-J model with further terms, each of which is off at its default.

    A field may be an array, to stand for many Hamiltonians.
    """

    tp: Any = parameter("t′", "t'", "Second-neighbour hopping", 0.0, _ANY, sweep=(-0.5, 0.5))
    tpp: Any = parameter("t″", "t''", "Third-neighbour hopping", 0.0, _ANY, sweep=(-0.5, 0.5))
    J: Any = parameter("J", "J", "Exchange", math.nan, (0.0, 100.0), sweep=(0.2, 1.0))
    Jp: Any = parameter("J′", "J'", "Second-neighbour exchange", 0.0, _ANY)
    Jpp: Any = parameter("J″", "J''", "Third-neighbour exchange", 0.0, _ANY)
    Jc: Any = parameter("Jc", "J_c", "Ring exchange", 0.0, _ANY)
    Zc: Any = parameter("Zc", "Z_c", "Factor on the magnons' energies", 1.0, (0.5, 2.0), False)
    ising: Any = parameter(
        "ising", r"\mathrm{ising}", "Exchange anisotropy, 1 − J_xy/J_z", 0.0, (0.0, 1.0), False
    )
    three_site: Any = parameter(
        "three_site", r"\mathrm{three\ site}", "Three-site hopping over J/4", 0.0, (0.0, 2.0), False
    )
    phonon_coupling: Any = parameter("g", "g", "Holstein coupling", 0.0, (0.0, 100.0))
    phonon_energy: Any = parameter("Ω", r"\Omega", "Phonon energy", 0.0, (0.0, 10.0))

    def dispersion(self, cos: Any) -> Any:
        """ε_k, the hole's motion within one sublattice."""
        return (
            4 * self.tp * cos[0] * cos[1]
            + 4 * self.tpp * (cos[0] ** 2 + cos[1] ** 2 - 1)  # 2t″ (cos 2kx + cos 2ky)
            + self.three_site * self.J * (4 * gamma(cos) ** 2 - 1)
        )

    def spin_waves(self, cos: Any) -> tuple[Any, Any]:
        """A_q and B_q of Σ_q [A a†_q a_q + B (a_q a_{−q} + h.c.)/2]."""
        nearest = self.J - self.Jc / 2
        second = (self.Jp - self.Jc / 4) * (1 - cos[0] * cos[1])
        third = self.Jpp * (2 - cos[0] ** 2 - cos[1] ** 2)
        A = 2 * self.Zc * (nearest - second - third)
        B = 2 * self.Zc * nearest * (1 - self.ising) * gamma(cos)
        return A, B

    def magnons(self, cos: Any) -> Magnons:
        """ω_q = √(A² − B²), u² = (A/ω + 1)/2, v² = (A/ω − 1)/2 and 2uv = −B/ω."""
        import numpy as np

        A, B = self.spin_waves(cos)
        omega = np.sqrt(np.maximum((A - B) * (A + B), 0))
        counted = omega > 0
        ratio = A / np.where(counted, omega, A)
        u, v = np.sqrt((ratio + 1) / 2), -np.sign(B) * np.sqrt(np.maximum(ratio - 1, 0) / 2)
        return Magnons(omega, u * counted, v * counted)

    def vertex(self, cos_k: Any, cos_q: Any, cos_k_minus_q: Any) -> Any:
        """M(k, q) = 4 (u_q γ_{k−q} + v_q γ_k)."""
        _, u, v = self.magnons(cos_q)
        return 4 * (u * gamma(cos_k_minus_q) + v * gamma(cos_k))

    @cached_property
    def magnon_top(self) -> Any:
        """The highest magnon energy: 2J in the plain model."""
        return self._landmark_energies.max(axis=0)

    @cached_property
    def magnon_stiffness(self) -> Any:
        """The J of a Heisenberg model whose magnons lie nowhere above these."""
        omega = self._landmark_energies
        return (omega.T / [2 * math.sqrt(1 - gamma(cos) ** 2) for cos in _LANDMARKS]).min(axis=-1)

    @cached_property
    def bounds(self) -> tuple[Any, Any]:
        """Rough bounds on the hole's energy without the magnons and the phonons that it sheds.

        They are those of the bare band, widened by the hopping t.
        """
        import numpy as np

        bare = self._across(self.dispersion, [(1, 1), (1, -1), (0, 0)])  # G, X and S
        hopping = 4 * np.maximum(self.magnon_top / (2 * self.magnon_stiffness), 1) ** 0.25
        return -np.hypot(bare.min(axis=0), hopping), np.hypot(bare.max(axis=0), hopping)

    @property
    def phonon_ratio(self) -> Any:
        """g/Ω, or 0 without a phonon. A hole at rest gains g²/Ω, and binds (g/Ω)² phonons."""
        return self.phonon_coupling / (self.phonon_energy + (self.phonon_energy == 0))

    def zero_point_flips(self) -> Any:
        """⟨v²⟩ over the zone, by which the ordered moment falls short of ½."""
        c = [math.cos(math.pi * (n + 0.5) / 32) for n in range(32)]
        quadrant = self._batches([(x, y) for x in c[:16] for y in c])
        return sum((self._across(self.magnons, cos).v ** 2).sum(axis=0) for cos in quadrant) / 512

    def scaled(self, factor: float) -> Self:
        """Return this Hamiltonian with every energy multiplied by `factor`."""
        energies = (name for name, declared in PARAMETERS.items() if declared.is_energy)
        return replace(self, **{name: getattr(self, name) * factor for name in energies})

    def shown(self) -> dict[str, Any]:
        """The papers' three parameters, and the others that are not at their defaults."""
        values = {name: getattr(self, name) for name in PARAMETERS}
        return {n: value for n, value in values.items() if n in PAPERS or value != DEFAULTS[n]}

    def __str__(self) -> str:
        return ", ".join(f"{PARAMETERS[n].symbol} = {value:g}" for n, value in self.shown().items())

    @classmethod
    def points(cls, points: Any) -> "Points":
        """Return checked points, from rows of (t′, t″, J) or from anything that has names."""
        from .points import as_points

        result = as_points(points, PAPERS, DEFAULTS, PARAMETERS)
        if len(result):
            cls.of(result).check()
        return result

    @classmethod
    def of(cls, points: "Points") -> Self:
        """The Hamiltonian whose fields are the points' columns, or plain numbers for one point."""
        values = points.values.T if len(points) > 1 else points.values[0].tolist()
        return cls(**dict(zip(points.names, values, strict=True)), **points.fixed)

    def check(self) -> None:
        """Refuse values for which the model means nothing, or cannot be solved."""
        import numpy as np

        for holds, rule in self._rules():
            if holds is not True and not np.all(holds):
                *columns, holds = np.broadcast_arrays(*astuple(self), np.atleast_1d(holds))
                row = int(holds.argmin())
                where = f" (point {row + 1})" * (len(holds) > 1)
                raise InputError(f"{rule}; got {Hamiltonian(*(c[row] for c in columns))}{where}")

    def _rules(self) -> Iterator[tuple[Any, str]]:
        """Yield whether each rule holds, and its wording. Each may rely on those before it."""
        import numpy as np

        yield self.J > 0, "J must be positive"
        for name, declared in PARAMETERS.items():
            value, (low, high) = getattr(self, name), declared.valid
            rule = (
                f"{name} must be at least {low:g} and at most {high:g}" + " t" * declared.is_energy
            )
            yield (low <= value) & (value <= high), rule
        uncoupled, slack = self.phonon_coupling == 0, 1 + 1e-9
        yield uncoupled | (self.phonon_energy > 0), "a phonon_coupling needs a phonon_energy"
        yield (
            uncoupled | (self.phonon_energy * slack >= MIN_PHONON_ENERGY),
            f"phonon_energy must be at least {MIN_PHONON_ENERGY:g} t",
        )
        yield (
            self.phonon_ratio <= MAX_PHONON_RATIO * slack,
            f"phonon_coupling must be at most {MAX_PHONON_RATIO:g} times phonon_energy",
        )
        further = abs(self.Jp) + abs(self.Jpp) + abs(self.Jc)
        if not np.any(further):
            return
        unstable = "the Néel state is unstable"
        yield self.Jc < 2 * self.J, f"{unstable}: Jc must be below 2J"
        # For each γ, A − |B| is least on the zone's diagonal or on its edge.
        lines = [(n / 64, 1) for n in range(-64, 64)] + [(n / 64, n / 64) for n in range(64)]
        for cos in self._batches(lines):
            A, B = self._across(self.spin_waves, cos)
            margin = (A - abs(B)).T / [1 - gamma(pair) for pair in cos]
            yield margin.min(axis=-1) > 0.01 * self.J, f"{unstable}: a magnon has gone soft"
        yield self.zero_point_flips() < 0.5, f"{unstable}: its ordered moment vanishes"
        yield (
            (self.Jp >= -self.J) & (self.Jpp >= -self.J) & (self.Jc >= -self.J),
            "Jp, Jpp and Jc must be at least −J",
        )

    @cached_property
    def _landmark_energies(self) -> Any:
        return self._across(self.magnons, _LANDMARKS).omega

    @cached_property
    def _count(self) -> int:
        """How many Hamiltonians the arrays stand for; 0 if no field is an array."""
        arrays = (getattr(self, name) for name in PARAMETERS)
        return max((len(array) for array in arrays if getattr(array, "ndim", 0)), default=0)

    def _across(self, function: Callable[[Any], Any], momenta: Sequence[Any]) -> Any:
        """Evaluate `function` with the momenta along the first axis."""
        import numpy as np

        cos = np.array(momenta, float).T
        return function(cos[..., None] if self._count else cos)

    def _batches(self, momenta: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """Split momenta so that `_across` makes no large arrays."""
        size = 1 + 2**18 // (1 + self._count)
        return (momenta[n : n + size] for n in range(0, len(momenta), size))


PARAMETERS: dict[str, Parameter] = {f.name: f.metadata["parameter"] for f in fields(Hamiltonian)}
DEFAULTS = {name: p.default for name, p in PARAMETERS.items() if not p.required}
#: The papers' parameters: what a bare row of three numbers means, and a store's first columns.
PAPERS = tuple(name for name, p in PARAMETERS.items() if p.sweep)
