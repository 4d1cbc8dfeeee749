"""The march in energy that solves the SCBA equations."""
