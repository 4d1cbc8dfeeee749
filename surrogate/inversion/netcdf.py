"""Take a curve or a cut from a netCDF file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scba import InputError
from scba.support import hdf5

from .arguments import as_curves_and_errors
from .curve import Curve
from .cut import MAX_PIXELS, Cut
from .labels import ERROR

_SIGNATURES = (b"\x89HDF", b"CDF\1", b"CDF\2")


def is_netcdf(path: str | Path) -> bool:
    """Return whether `path` is a regular file that starts as netCDF does."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_netcdf(
    path: str | Path, intensity: Any, error: Any, others: Sequence[Any] = ()
) -> Curve | Cut:
    """Read the variable `intensity`, or the only one, with the errors of the variable `error`.

    Those are found by their name unless `error` is ``"none"``. The choices `others` must be unset.
    """
    import xarray

    if any(choice is not None for choice in others):
        raise InputError(f"{path} is a netCDF file, which has no blocks and no energy column")
    try:
        with xarray.open_dataset(path, decode_times=False, decode_timedelta=False) as file:
            arrays = {str(n): a for n, a in file.data_vars.items() if a.squeeze().ndim}
            errors = [name for name in arrays if ERROR.search(name)]
            name = _choose(
                path, arrays, intensity, [n for n in arrays if n not in errors], "intensity"
            )
            if arrays[name].size > MAX_PIXELS:
                raise InputError(f"{path} is too large: it may have {MAX_PIXELS:,} values")
            origin, deviations = f"{path}: intensity from variable {name!r}", None
            errors = [n for n in errors if set(arrays[n].dims) == set(arrays[name].dims)]
            if str(error).lower() != "none" if error is not None else errors:
                chosen = _choose(path, arrays, error, errors, "error")
                origin, deviations = f"{origin}, error from {chosen!r}", arrays[chosen].load()
            array = arrays[name].load()
    except InputError:
        raise
    except hdf5.DAMAGE as cause:
        raise InputError(f"cannot read {path} as netCDF: {cause}") from None
    try:
        (result,) = as_curves_and_errors([array], deviations)
    except InputError as cause:
        raise InputError(f"{path}: {cause}") from None
    return replace(result, origin=f"{origin}, {result.origin}")


def _choose(path: Any, arrays: dict[str, Any], given: Any, likely: list[str], role: str) -> str:
    options = likely if given is None else [name for name in arrays if name == given]
    if len(options) != 1:
        raise InputError(
            f"{path} has the variables {', '.join(map(repr, arrays)) or 'none'}. Which holds the "
            f"{role}? Give its name with --{role}-column (in Python, {role}=)"
        )
    return options[0]
