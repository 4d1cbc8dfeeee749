"""The deep-kernel sparse variational Gaussian process of Jantre et al., on GPyTorch."""
