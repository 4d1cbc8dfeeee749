"""The error for requests that cannot be met, and the guard on memory."""

import psutil


class InputError(ValueError):
    """The input cannot be used. The message names the cause, and commands print it as it is."""


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse a job that needs more memory than this machine has free."""
    free = psutil.virtual_memory().available
    if not n_bytes <= free:
        raise InputError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB is free; {advice}"
        )
