"""The error for requests that cannot be met."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause, and commands print it as it is."""
