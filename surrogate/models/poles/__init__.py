"""The ``poles`` model: a network that outputs the poles of the Green's function."""
