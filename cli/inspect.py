"""``scba-inspect``: describe, check and plot a store."""

from pathlib import Path
from typing import Any

import click

import scba

from .common import Command, overwrite_option

_LISTED_MOMENTA = 16


def _row_numbers(ctx: Any, param: Any, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"expected row numbers such as 0,5,12; got {text!r}") from None


def _names(ctx: Any, param: Any, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


def _values(ctx: Any, param: Any, texts: tuple[str, ...]) -> dict[str, float]:
    pairs = [text.partition("=") for text in _names(ctx, param, texts)]
    if len({name for name, _, _ in pairs}) < len(pairs):
        raise click.BadParameter("a parameter is given twice")
    try:
        return {name: float(value) for name, _, value in pairs}
    except ValueError:
        raise click.BadParameter(f"expected values such as J=0.4; got {' '.join(texts)}") from None


@click.command(cls=Command)
@click.argument("path", metavar="STORE", type=Path)
@click.option("--plot", type=Path, metavar="FILE", help="Plot some spectra, or --quantity.")
@click.option("--rows", callback=_row_numbers, metavar="I,J,...", help="The rows to plot, from 0.")
@click.option(
    "--quantity",
    multiple=True,
    callback=_names,
    metavar="NAME,...",
    help="Plot these, such as qp_weight or bandwidth, over the parameters.",
)
@click.option(
    "--over",
    multiple=True,
    callback=_names,
    metavar="X[,Y]",
    help="The parameters on the axes [default: those that vary].",
)
@click.option(
    "--where",
    multiple=True,
    callback=_values,
    metavar="NAME=VALUE",
    help="Plot only this slice of a grid; repeatable.",
)
@click.option(
    "--pca", type=Path, metavar="FILE", help="Plot the principal components to this file."
)
@overwrite_option
def main(path: Path, plot: Path | None, pca: Path | None, overwrite: bool, **choice: Any) -> None:
    """Show a store's settings, progress and sanity checks, also while a sweep writes it.

    The exit status is 1 if a check fails.
    """
    from scba.support.figures import check_figure, save_figure

    _check_choice(plot, **choice)
    store = scba.open_store(path)
    for output, other in ((plot, pca), (pca, plot)):
        if output:
            check_figure(output, [path, other], overwrite=overwrite)
    survey = scba.survey_store(store)
    lines = _description(store) | _findings(store, survey)
    width = max(12, *map(len, lines))
    for label, text in lines.items():
        click.echo(f"{label:<{width}}  {text}")
    if plot:
        save_figure(_figure(store, **choice), plot, overwrite=overwrite)
        click.echo(f"Wrote {plot}")
    if pca:
        save_figure(scba.plot_pca(store), pca, overwrite=overwrite)
        click.echo(f"Wrote {pca}")
    if survey.problems:
        raise click.ClickException(f"{path} fails its checks: {'; '.join(survey.problems)}")


def _check_choice(plot: Path | None, rows: Any, quantity: Any, over: Any, where: Any) -> None:
    if (rows or quantity) and not plot:
        raise click.UsageError("--rows and --quantity choose what --plot draws; give that too")
    if rows and quantity:
        raise click.UsageError("--plot draws either --rows or --quantity")
    if (over or where) and not quantity:
        raise click.UsageError("--over and --where need --quantity")


def _figure(store: "scba.Store", rows: Any, quantity: Any, over: Any, where: Any) -> Any:
    from scba.store.maps import plot_quantities

    if quantity:
        return plot_quantities(store, quantity, over, where)
    return scba.plot_store(store, rows)


def _description(store: "scba.Store") -> dict[str, str]:
    from scba.store.survey import describe_store
    from scba.support.outputs import format_bytes

    lines = {
        "Store": f"{store.path} ({format_bytes(store.path.stat().st_size)}, "
        f"format {store.version})",
        "Made by": f"{store.source}, version {store.attrs.get('program_version')}",
        "Points": store.design,
    }
    if store.fixed:
        lines["Fixed"] = ", ".join(f"{name} = {value:g}" for name, value in store.fixed.items())
    if s := store.settings:
        lines["Spectra of"] = describe_store(store)
        lines["Settings"] = (
            f"{store.attrs.get('preset')}: k mesh {s.k_mesh}, q mesh {s.q_mesh}, eta {s.eta:g}, "
            f"final eta {s.final_eta:g}, refine {s.refine:g}"
        )
    lines["Energies"] = f"{len(store.omega):,} from {store.omega[0]:g} to {store.omega[-1]:g}"
    if len(store.k):
        more = len(store.k[_LISTED_MOMENTA:])
        listed = " ".join(f"{kx:g},{ky:g}" for kx, ky in store.k[:_LISTED_MOMENTA])
        lines["Momenta"] = listed + f" and {more:,} more" * bool(more)
    if "zone_k" in store.results:
        lines["Zone"] = "A(k,ω) at momenta of each point's own"
    return lines


def _findings(store: "scba.Store", survey: "scba.Survey") -> dict[str, str]:
    from scba.store.survey import SPECTRA

    percent = 1000 * survey.rows // store.size / 10
    lines = {"Done": f"{survey.rows:,} of {store.size:,} ({percent:g}%)"}
    for name, (low, high) in survey.ranges.items():
        if name not in (*SPECTRA, "weight"):
            lines[name] = f"{low:.4g} to {high:.4g}"
            if count := survey.undefined.get(name):
                lines[name] += f", and undefined (NaN) in {count:,} row{'s' * (count > 1)}"
    if "weight" in survey.ranges:
        low, high = survey.ranges["weight"]
        lines["Sum rule"] = f"the DOS integrates to {low:.4f} to {high:.4f}{survey.weight_note}"
    if survey.ranges.keys() & set(SPECTRA):
        lines["Positivity"] = f"the lowest value is {survey.lowest:.2g}"
    if survey.rows:
        lines["Checks"] = "FAILED" if survey.problems else "ok"
    return lines
