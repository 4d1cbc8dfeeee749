"""The memory and the cores that this process may use."""

import psutil

from scba.errors import InputError


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse a job that needs more memory than this machine has free."""
    free = psutil.virtual_memory().available
    if not n_bytes <= free:
        raise InputError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB is free; {advice}"
        )
