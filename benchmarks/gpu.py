"""Train each torch model on a GPU and on the CPU, compare them, and time the paper's GP.

It fails if a model learns clearly less on the GPU. ``--device cpu --small`` tries this script
where there is no GPU.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

import scba
import surrogate
from surrogate.data import Dataset, Split
from surrogate.metrics import error_scores
from surrogate.models.dkl.config import PAPER, Config
from surrogate.training.devices import describe, pick_device

from .dkl import fast_step, pairs_per_second, plain_step
from .timing import print_table

#: Each model's options, for a short fit. The inverse network has the trainer of ffnn.
MODELS: dict[str, dict[str, Any]] = {
    "poles": {"epochs": 60},
    "poles-zone": {"epochs": 4},
    "dkl-svgp": {"epochs": 20},
    "ffnn": {"epochs": 200},
    "ffnn-large": {"epochs": 60, "bfloat16": False},  # which only a CPU would use
}
#: Rounding sends two fits along different paths, so their errors agree only roughly.
MAX_RATIO = 1.5


def solved(count: int) -> tuple[Dataset, Dataset]:
    """Return the DOS, and A(k,ω) over the zone, on a coarse mesh."""
    settings = scba.preset("lorentzian", k_mesh=32, eta=0.2, final_eta=0.2)
    with TemporaryDirectory() as folder:
        path = scba.generate(
            Path(folder, "spectra.h5"), scba.sobol(count), settings, zone=True
        ).path
        return surrogate.load_data(path), surrogate.load_data(path, "zone")


def trained(name: str, options: dict[str, Any], split: Split, device: str) -> tuple[float, float]:
    """Return the test error and the seconds of training."""
    model = surrogate.create(name, **options)
    model.fit(split.train, validation=split.validation, run=surrogate.Run(device=device))
    (inputs, truth), k = model.pairs(split.test), split.test.momenta
    if k is None:
        predicted = model.predict_anywhere(inputs)
    else:
        predicted = model.predict(split.test.params, k=k, extrapolate=True).reshape(truth.shape)
    return error_scores(truth, predicted)["mean_rmse"], model.info.training_seconds


def compare_models(device: str, small: bool) -> list[str]:
    """Print each model's error and time on both devices, and return the models that fail."""
    (dos, zone), failed = solved(40 if small else 500), []

    def row(name: str) -> list[str]:
        options = MODELS[name] | ({"epochs": 1} if small else {})
        split = (zone if name == "poles-zone" else dos).split()
        trained(name, options | {"epochs": 1}, split, device)  # imports and starts what it uses
        here, cpu = (trained(name, options, split, where) for where in (device, "cpu"))
        if not here[0] <= MAX_RATIO * cpu[0]:
            failed.append(name)
        return [f"`{name}`", f"{here[0]:.3g}", f"{cpu[0]:.3g}", f"{here[1]:.1f}", f"{cpu[1]:.1f}"]

    columns = [f"{what} on {where}" for what in ("Error", "Seconds") for where in (device, "cpu")]
    print_table(["Model", *columns], map(row, MODELS))
    return failed


def compare_throughput(device: str, small: bool) -> None:
    """Both forms take the same steps at the same precision."""
    config = Config(**PAPER | ({"inducing": 32, "batch_spectra": 4} if small else {}))

    def rate(stepper: Any) -> float:
        try:
            return pairs_per_second(config, stepper, device, 0 if small else 20)
        except torch.OutOfMemoryError:
            return np.nan

    rates = rate(plain_step), rate(fast_step)
    cells = [f"{value:,.0f}" if value > 0 else "out of memory" for value in rates]
    title = f"Pairs a second, M = {config.inducing}, {config.precision}"
    print_table([title, "Stock GPyTorch", "Here"], [[device, *cells]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="a few steps of everything")
    arguments = parser.parse_args()
    try:
        print(f"{describe(pick_device(arguments.device))}, torch {torch.__version__}")
    except scba.InputError as error:
        sys.exit(f"Error: {error}. This check needs a GPU, and a build of torch for it.")
    failed = compare_models(arguments.device, arguments.small)
    compare_throughput(arguments.device, arguments.small)
    if failed:
        sys.exit(f"More than {MAX_RATIO} times the CPU's error: {', '.join(failed)}")


if __name__ == "__main__":
    main()
