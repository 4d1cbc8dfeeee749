"""surrogate-fit: train a model on a store."""

import ast
from typing import Any

import click

from surrogate.models import catalogue

from .common import Command, overwrite_option

_NOT_OPTIONS = ("data", "model", "name", "output", "target", "progress", "extrapolate", "self")


def _options(ctx: Any, param: Any, pairs: tuple[str, ...]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, such as epochs=100; got {pair!r}")
        if (name := name.replace("-", "_")) in options:
            raise click.BadParameter(f"{name} is set twice")
        options[name] = _literal(text)
    return options


def _literal(text: str) -> Any:
    """Read a number, a list, true, false or none; anything else is text."""
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return text


def _model(ctx: Any, param: Any, name: str) -> str:
    return name.lower() if name.lower() in catalogue.BUILT_IN else name


@click.command(cls=Command)
@click.argument("data", type=click.Path(), nargs=-1, required=True)
@click.option(
    "--model",
    default="poles",
    metavar="NAME",
    callback=_model,
    help=f"{', '.join(catalogue.FORWARD)}, or one that an installed package adds.",
)
@click.option("-o", "--output", type=click.Path(), default="model.safetensors", help="Model file.")
@overwrite_option
@click.option(
    "--target",
    default="dos",
    metavar="dos|zone|KX,KY",
    help="The DOS, A(k,ω) at any momentum, or at a stored one.",
)
@click.option(
    "--inverse",
    is_flag=True,
    help=f"Learn the parameters from the spectrum ({', '.join(catalogue.INVERSE)}).",
)
@click.option("--seed", default=0, help="Seed of the training.")
@click.option("--split-seed", type=int, help="Seed of the 80/10/10 split.  [default: --seed]")
@click.option("--train-fraction", default=1.0, help="Share of the training and validation rows.")
@click.option("--config", default="default", help="Named options of the model, such as paper.")
@click.option("--tune", is_flag=True, help="Search a grid of options on the validation split.")
@click.option("--epochs", type=int, help="Number of epochs, in place of the model's own.")
@click.option(
    "--set", "options", multiple=True, metavar="NAME=VALUE", callback=_options, help="Any option."
)
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--time-budget", type=float, metavar="SECONDS", help="Shorten training to fit.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def main(
    data: tuple[str, ...],
    model: str,
    output: str,
    target: str,
    epochs: int | None,
    options: dict[str, Any],
    quiet: bool,
    **choices: Any,
) -> None:
    """Fit a surrogate to DATA, stores or NPZ files of the same settings, and print its test error.

    If the fit is killed, the same command resumes it.
    """
    import surrogate

    if epochs is not None:
        if "epochs" in options:
            raise click.UsageError("give either --epochs or --set epochs=, not both")
        options["epochs"] = epochs
    if taken := options.keys() & {*choices, *_NOT_OPTIONS}:
        raise click.BadParameter(f"{taken.pop()} is not an option of a model", param_hint="--set")
    fitted = surrogate.fit(
        data, model, target=target, output=output, progress=not quiet, **choices, **options
    )
    click.echo(f"Saved {output} after {fitted.info.training_seconds:.1f} s of training\n")
    click.echo(surrogate.evaluate(data, fitted, test_only=True))
