"""Save figures, with the checks and the atomic writing of any other output."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from scba.errors import InputError

from .outputs import Inputs, Kind, PathLike, atomic_output, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
_SIGNATURES = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|II\*\0|MM\0\*|RIFF....WEBP|%!PS-Adobe-\S+ EPSF"
    rb"|\s*(<[?!][^>]*>\s*)*<svg\b",
    re.DOTALL,
)


def _is_picture(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096)
        if head.startswith(b"%PDF-"):  # a document of several pages is no picture
            return set(re.findall(rb"/Count\s+(\d+)", head + file.read())) == {b"1"}
    return bool(_SIGNATURES.match(head))


PICTURE = Kind("a picture", _is_picture)


def check_figure(path: PathLike, inputs: Inputs = (), *, overwrite: bool = False) -> Path:
    """Make the checks of `check_output`, and refuse a name that is not an image's."""
    path = check_output(path, inputs, kind=PICTURE, overwrite=True)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot save a plot as {path}; end its name with {', '.join(_SUFFIXES)}")
    return check_output(path, kind=PICTURE, overwrite=overwrite)


def save_figure(
    figure: "Figure", path: PathLike, inputs: Inputs = (), *, overwrite: bool = False
) -> None:
    """Save `figure` in the format that the name of `path` ends with."""
    path = check_figure(path, inputs, overwrite=overwrite)
    with atomic_output(path, kind=PICTURE, overwrite=overwrite) as temporary:
        figure.savefig(temporary, dpi=150)
