"""Read training data from a store, or from an NPZ file in the authors' layout."""

import zipfile
from os import PathLike
from pathlib import Path

import numpy as np

from scba import InputError

from .data import Dataset


def load_data(path: str | PathLike[str], target: str = "dos") -> Dataset:
    with np.load(path) as file:
        return Dataset.from_arrays(
            file["params"], file["dos"], file.get("W"), qp_energy=file.get("qp_energy")
        )
