"""One hole in a square-lattice antiferromagnet, in linear spin-wave theory:

    H = Σ_k ε_k h†_k h_k + Σ_q ω_q α†_q α_q + Σ_kq M(k, q) (h†_k h_{k−q} α_q + h.c.) / √N
        + Ω Σ_i b†_i b_i + g Σ_i h†_i h_i (b_i + b†_i)

h is the spinless holon, α a magnon and b a phonon. Energies are in units of t. A momentum enters
as its pair of cosines, ``cos = (cos kx, cos ky)``.

NumPy loads only inside the methods, so that ``--help`` can list the parameters without it.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .errors import InputError
from .parameters import Parameter, parameter

if TYPE_CHECKING:
    from .points import Points

_ANY = (-100.0, 100.0)
MIN_PHONON_ENERGY = 0.05
MAX_PHONON_RATIO = 10.0  # g/Ω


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

    @classmethod
    def points(cls, points: Any) -> "Points":
        """Return checked points, from rows of (t′, t″, J) or from anything that has names."""
        from .points import as_points

        result = as_points(points, PAPERS, DEFAULTS)
        cls(**result.columns).check()
        return result

    def scaled(self, factor: float) -> Self:
        """Return this Hamiltonian with every energy multiplied by `factor`."""
        energies = (name for name, declared in PARAMETERS.items() if declared.is_energy)
        return replace(self, **{name: getattr(self, name) * factor for name in energies})

    def check(self) -> None:
        """Refuse values for which the model means nothing, or cannot be solved."""
        import numpy as np

        if not np.all(self.J > 0):
            raise InputError(f"J must be positive; got {np.min(self.J):g}")


PARAMETERS: dict[str, Parameter] = {f.name: f.metadata["parameter"] for f in fields(Hamiltonian)}
DEFAULTS = {name: p.default for name, p in PARAMETERS.items() if not p.required}
#: The papers' parameters: what a bare row of three numbers means, and a store's first columns.
PAPERS = tuple(name for name, p in PARAMETERS.items() if p.sweep)
