"""Many Hamiltonians solved into a store, on any number of MPI ranks."""
