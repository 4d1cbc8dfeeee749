"""The HDF5 store of a sweep."""
