"""surrogate-predict: spectra from a trained model."""

import itertools
from typing import Any

import click

from surrogate.models.catalogue import SHIPPED

from .common import Command, Momentum, overwrite_option

_DEFAULT_PATH = "G,M,X,G"
_JOIN = "\0"  # no argument can hold it


class _Command(Command):
    """Lets ``--at`` take as many values as the model has parameters, which click cannot know."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        joined, rest = [], list(args)
        while rest:
            word = rest.pop(0)
            if word.startswith("--at="):
                word, rest = "--at", [word.removeprefix("--at="), *rest]
            joined.append(word)
            if word == "--at":
                values = list(itertools.takewhile(_is_value, rest))
                joined.append(_JOIN.join(values))
                del rest[: len(values)]
        return super().parse_args(ctx, joined)


def _is_value(word: str) -> bool:
    return not word.startswith("-") or word[1:2] in set("0123456789.")


def _point(text: str, model: Any) -> list[float]:
    """Read numbers in the model's order, or NAME=VALUE in any order."""
    names, _, values = zip(*(word.rpartition("=") for word in text.split(_JOIN)), strict=True)
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        numbers = []
    if numbers and all(names) and len(set(names)) == len(names):
        return model.check(dict(zip(names, numbers, strict=True)), extrapolate=True)[0].tolist()
    if any(names) or len(numbers) != len(model.names):
        raise click.BadParameter(
            f"expected one number for each of {', '.join(model.names)}, in that order or as "
            f"NAME=VALUE; got {text.replace(_JOIN, ' ')!r}",
            param_hint="--at",
        )
    return numbers


def _energies(own: Any, window: tuple[float, float] | None, count: int | None) -> Any:
    import numpy as np

    from scba.settings import MAX_ENERGIES

    low, high = window or (own[0], own[-1])
    if not 0 < high - low < np.inf:
        message = f"expected a lower and a higher finite energy; got {low} to {high}"
        raise click.BadParameter(message, param_hint="--window")
    if count is not None and not 2 <= count <= MAX_ENERGIES:
        message = f"expected 2 to {MAX_ENERGIES:,} energies; got {count}"
        raise click.BadParameter(message, param_hint="--n-omega")
    return np.linspace(low, high, count or len(own))


@click.command(cls=_Command)
@click.option("--model", default="paper", help=f"A model file, or one of {', '.join(SHIPPED)}.")
@click.option("--points", type=click.Path(), help="A table with a column for each parameter.")
@click.option("--grid", type=int, metavar="N", help="N values of each parameter, over the box.")
@click.option(
    "--at",
    multiple=True,
    metavar="VALUE...",
    help="One point, as TP TPP J or by NAME=VALUE; may repeat.",
)
@click.option(
    "--k", type=Momentum(), multiple=True, help="For a model of the zone: a momentum; may repeat."
)
@click.option(
    "--path", help=f"Or momenta to join, such as G,(0.5,0),S.  [default: {_DEFAULT_PATH}]"
)
@click.option(
    "-o", "--output", type=click.Path(), default="predicted.h5", help="A store, or NAME.csv."
)
@click.option("--plot", type=click.Path(), help="Draw up to six of the spectra to this file.")
@overwrite_option
@click.option("--extrapolate", is_flag=True, help="Accept points outside the model's box.")
@click.option("--std/--no-std", default=True, help="Write the deviations, if the model has them.")
@click.option("--window", type=float, nargs=2, metavar="LO HI", help="Range of energies.")
@click.option("--n-omega", type=int, help="Number of energies.")
@click.option("--extra-eta", default=0.0, help="Further Lorentzian broadening (half-width).")
@click.option("--resolution", default=0.0, help="Further Gaussian broadening (FWHM).")
def main(
    model: str,
    points: str | None,
    grid: int | None,
    at: tuple[str, ...],
    k: tuple[tuple[float, float], ...],
    path: str | None,
    output: str,
    plot: str | None,
    overwrite: bool,
    std: bool,
    window: tuple[float, float] | None,
    n_omega: int | None,
    **view: Any,
) -> None:
    """Predict spectra at the given points. The solver's energies are in units of t."""
    from scba.support.figures import check_figure, save_figure

    if (points is not None) + (grid is not None) + bool(at) != 1:
        raise click.UsageError("give the points with one of --points, --grid and --at")
    if k and path is not None:
        raise click.UsageError("give either --k or --path")
    import scba
    import surrogate
    from scba.momenta import k_path
    from surrogate import labels, prediction

    loaded = surrogate.load(model)
    prediction.require_forward(loaded)
    if plot:
        check_figure(plot, [model, points, output], overwrite=overwrite)
    if window or n_omega is not None:
        view["omega"] = _energies(loaded.omega, window, n_omega)
    if k:
        view["k"] = k
    elif path is not None or loaded.whole_zone:
        mesh = (loaded.info.settings or scba.Settings()).k_mesh
        view["k"] = k_path(_DEFAULT_PATH if path is None else path, mesh)
    if grid is not None:
        design = scba.grid(grid, loaded.box)
    elif points is not None:
        design = prediction.read_points(points, loaded)
    else:
        design = prediction.model_design(loaded, [_point(text, loaded) for text in at])
    surrogate.write_predictions(
        output, loaded, design, std=std, inputs=[model, points], overwrite=overwrite, **view
    )
    each = f" × {len(scba.parse_momenta(view['k'])):,}" if loaded.whole_zone else ""
    click.echo(
        f"Wrote {len(design):,}{each} {loaded.name} spectra to {output} ({design.description})"
    )
    click.echo(f"They are {labels.described(loaded.info, view['extra_eta'], view['resolution'])}")
    low, high = loaded.omega[[0, -1]]
    if window and (window[0] < low or window[1] > high):
        click.echo(f"The model was trained from {low:g} to {high:g}, and has only tails beyond")
    if std and type(loaded).has_std and not loaded.has_std:
        click.echo(f"There are no deviations: {loaded.no_std_reason}")
    if plot:
        save_figure(surrogate.plot_predictions(loaded, design, **view), plot, overwrite=overwrite)
        click.echo(f"Wrote {plot}")
