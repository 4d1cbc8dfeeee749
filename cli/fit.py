"""surrogate-fit: train a model on a store."""

import ast
from typing import Any

import click

from .common import Command

MODELS = ("poles", "dkl-svgp", "ffnn", "ffnn-large", "knn", "krr")


def _options(ctx: Any, param: Any, pairs: tuple[str, ...]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, such as epochs=100; got {pair!r}")
        try:
            value = ast.literal_eval(text.capitalize())
        except (ValueError, SyntaxError):
            value = text
        options[name.replace("-", "_")] = value
    return options


@click.command(cls=Command)
@click.argument("data", type=click.Path())
@click.option("--model", type=click.Choice(MODELS, case_sensitive=False), default="poles")
@click.option("-o", "--output", type=click.Path(), default="model.safetensors", help="Model file.")
@click.option("--target", default="dos", metavar="dos|KX,KY", help="The DOS, or a stored A(k,ω).")
@click.option("--inverse", is_flag=True, help="Learn the parameters from the spectrum (ffnn, knn).")
@click.option("--seed", default=0, help="Seed of the 80/10/10 split and of the training.")
@click.option("--train-fraction", default=1.0, help="Share of the training split to use.")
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
    data: str,
    model: str,
    output: str,
    target: str,
    epochs: int | None,
    options: dict[str, Any],
    quiet: bool,
    **choices: Any,
) -> None:
    """Fit a surrogate to DATA, a store or an NPZ file, and print its test error.

    If the fit is killed, the same command resumes it.
    """
    import surrogate

    if epochs is not None:
        options["epochs"] = epochs
    if taken := options.keys() & {*choices, "data", "model", "output", "target", "progress"}:
        raise click.BadParameter(f"{taken.pop()} is not an option of a model", param_hint="--set")
    fitted = surrogate.fit(
        data, model, target=target, output=output, progress=not quiet, **choices, **options
    )
    click.echo(f"Saved {output} after {fitted.info.training_seconds:.1f} s of training\n")
    click.echo(surrogate.evaluate(data, fitted, test_only=True))
