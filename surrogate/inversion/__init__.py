"""Infer t, t′, t″ and J from measured curves. `fit.invert` is the entry point."""
