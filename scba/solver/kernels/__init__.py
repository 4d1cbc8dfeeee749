"""The compiled inner loops of the solver."""
