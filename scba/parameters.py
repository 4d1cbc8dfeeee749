"""How a parameter is declared. The model's own are declared in `hamiltonian`."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Parameter:
    """One parameter of the Hamiltonian.

    Attributes
    ----------
    symbol, latex
        How it is written in text, and in a plot.
    default
        NaN if it must be given.
    valid
        The lowest and the highest value, in units of t.
    sweep
        The range that a sweep covers unless it is told otherwise; None if it stays at its default.
    """

    symbol: str
    latex: str
    meaning: str
    default: float
    valid: tuple[float, float]
    is_energy: bool = True
    sweep: tuple[float, float] | None = None

    @property
    def required(self) -> bool:
        return math.isnan(self.default)

    @property
    def label(self) -> str:
        """The label of an axis, in units of t."""
        return f"${self.latex}{'/t' * self.is_energy}$"


def parameter(*args: Any, **kwargs: Any) -> Any:
    """Declare a `Parameter` as a field of a dataclass."""
    declared = Parameter(*args, **kwargs)
    return field(default=declared.default, metadata={"parameter": declared})
