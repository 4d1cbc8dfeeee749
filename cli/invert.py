"""``surrogate-invert``: infer t, t′, t″ and J from measured curves."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from scba.axes import SIGNS
from scba.support.figures import PICTURE, check_figure

from .common import Command, Momentum, overwrite_option


class Assignment(click.ParamType):
    """``NAME=VALUE`` or ``NAME=LO:HI``, where an end that is left out is open."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, Any]:
        try:
            name, text = value.split("=")
            if ":" not in self.name:
                return name.strip(), float(text)
            low, high = text.split(":")
            return name.strip(), (float(low or "-inf"), float(high or "inf"))
        except ValueError:
            self.fail(f"expected {self.name}, with decimal points; got {value!r}")


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, type=Path)
@click.option(
    "--axis",
    required=True,
    type=click.Choice(list(SIGNS), case_sensitive=False),
    help="Occupied states lie at positive binding energy, or at negative E − E_F.",
)
@click.option("--unit", help="The energies' unit, such as meV.  [default: the header's, or eV]")
@click.option("--window", type=float, nargs=2, metavar="LO HI", help="Fit only these energies.")
@click.option("--resolution", type=float, metavar="FWHM", help="The Gaussian; fitted if left out.")
@click.option("--fix", type=Assignment("NAME=VALUE"), multiple=True, help="Such as J=0.13.")
@click.option("--bound", type=Assignment("NAME=LO:HI"), multiple=True, help="Such as tp/t=-0.5:0.")
@click.option("--k", type=Momentum(), multiple=True, help="Each EDC's momentum, in units of π.")
@click.option("--energy-column", metavar="COLUMN", multiple=True, help="A name, or number from 1.")
@click.option("--intensity-column", metavar="COLUMN", multiple=True, help="Likewise.")
@click.option("--error-column", metavar="COLUMN", multiple=True, help="Likewise, or none.")
@click.option("--block", type=int, multiple=True, help="Which of a file's blocks, from 1.")
@click.option("--threads", type=int, help="Threads for the solver.  [default: one a core, up to 8]")
@click.option("--json", "json_path", type=Path, metavar="FILE", help="Save the result as JSON.")
@click.option("--plot", type=Path, metavar="FILE", help="Save a plot of the fit and residuals.")
@overwrite_option
def main(
    files: tuple[Path, ...],
    json_path: Path | None,
    plot: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Fit a measured DOS, or with --k one or more EDCs, for t, t′, t″ and J.

    All energies are in the data's unit. --fix and --bound take t, tp, tpp, J, broadening, offset,
    resolution, intensity, background, slope, the ratios tp/t, tpp/t, J/t and broadening/t, and eta.

    For several EDCs, repeat --k. Give FILES, --block and the column options either once for all
    curves or once for each.
    """
    import surrogate
    from scba.support.lock import hold_output
    from surrogate.inversion.result import SAVED_RESULT

    if plot:
        check_figure(plot, [*files, json_path], overwrite=overwrite)
    with ExitStack() as held:
        for path, kind in ((json_path, SAVED_RESULT), (plot, PICTURE)):
            if path:
                hold = hold_output(path, files, kind=kind, overwrite=overwrite, run="fit")
                held.enter_context(hold)
        curves = [surrogate.read_curve(**choice) for choice in _choices(files, options)]
        result = surrogate.invert(
            curves, fix=_once(options.pop("fix")), bounds=_once(options.pop("bound")), **options
        )
        click.echo(result)
        if json_path:
            result.save(json_path, overwrite=overwrite)
        if plot:
            result.plot(plot, overwrite=overwrite)


def _choices(files: tuple[Path, ...], options: dict[str, Any]) -> list[dict[str, Any]]:
    """Take the arguments of `read_curve` for each curve out of `options`."""
    given = {"path": files, "block": options.pop("block")}
    given |= {role: options.pop(f"{role}_column") for role in ("energy", "intensity", "error")}
    k = options.pop("k")
    count = max(len(values) for values in given.values())
    if len(k) != count and (k or count > 1):
        raise click.UsageError(f"give one --k for each curve; got {len(k)} for {count}")
    if any(1 < len(values) < count for values in given.values()):
        raise click.UsageError(f"give files, blocks and columns either once or {count} times")
    return [
        {name: values[i % len(values)] for name, values in (given | {"k": k}).items() if values}
        for i in range(count)
    ]


def _once(assignments: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    if len(dict(assignments)) < len(assignments):
        raise click.UsageError("--fix and --bound each take a parameter only once")
    return dict(assignments)
