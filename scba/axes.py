"""The energy axes that users choose from. This module loads no NumPy, for the sake of --help."""

#: The direction in which the hole's energy grows along each axis.
SIGNS = {"hole": 1, "binding": 1, "e-ef": -1}
UNITS = ("t", "eV", "meV")
