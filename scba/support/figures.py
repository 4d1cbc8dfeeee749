"""Save figures, with the checks and the atomic writing of any other output."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from scba.errors import InputError

from .outputs import PathLike, atomic_output, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


def check_figure(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Make the checks of `check_output`, and refuse a name that is not an image's."""
    path = check_output(path, inputs)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot save a plot as {path}; end its name with {', '.join(_SUFFIXES)}")
    return path


def save_figure(figure: "Figure", path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Save `figure` in the format that the name of `path` ends with."""
    with atomic_output(check_figure(path, inputs)) as temporary:
        figure.savefig(temporary, dpi=150)
