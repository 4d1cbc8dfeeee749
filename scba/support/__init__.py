"""Plumbing that the packages share: output files, locks, progress and compiling."""
