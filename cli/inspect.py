"""``scba-inspect``: describe, check and plot a store."""

from pathlib import Path
from typing import Any

import click

import scba
from scba.support.figures import check_figure, save_figure
from scba.support.outputs import format_bytes

from .common import Command


def _row_numbers(ctx: Any, param: Any, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"expected row numbers such as 0,5,12; got {text!r}") from None


@click.command(cls=Command)
@click.argument("path", metavar="STORE", type=Path)
@click.option("--plot", type=Path, metavar="FILE", help="Plot some spectra to this file.")
@click.option("--rows", callback=_row_numbers, metavar="I,J,...", help="The rows to plot, from 0.")
@click.option(
    "--pca", type=Path, metavar="FILE", help="Plot the principal components to this file."
)
def main(path: Path, plot: Path | None, rows: list[int] | None, pca: Path | None) -> None:
    """Show a store's settings, progress and sanity checks, also while a sweep writes it.

    The exit status is 1 if a check fails.
    """
    if rows and not plot:
        raise click.UsageError("--rows chooses the spectra of --plot; give that too")
    store = scba.open_store(path)
    for output, other in ((plot, pca), (pca, plot)):
        if output:
            check_figure(output, [path, other])
    survey = scba.survey_store(store)
    for label, text in (_description(store) | _findings(store, survey)).items():
        click.echo(f"{label:<14}{text}")
    if plot:
        save_figure(scba.plot_store(store, rows), plot)
        click.echo(f"Wrote {plot}")
    if pca:
        save_figure(scba.plot_pca(store), pca)
        click.echo(f"Wrote {pca}")
    if survey.problems:
        raise click.ClickException(f"{path} fails its checks: {'; '.join(survey.problems)}")


def _description(store: "scba.Store") -> dict[str, str]:
    lines = {
        "Store": f"{store.path} ({format_bytes(store.path.stat().st_size)}, "
        f"format {store.attrs['format_version']})",
        "Made by": f"{store.source}, version {store.attrs['program_version']}",
        "Points": store.design,
    }
    if s := store.settings:
        lines["Settings"] = (
            f"{store.attrs['preset']}: k mesh {s.k_mesh}, q mesh {s.q_mesh}, eta {s.eta:g}, "
            f"final eta {s.final_eta:g}, refine {s.refine:g}"
        )
    lines["Energies"] = f"{len(store.omega):,} from {store.omega[0]:g} to {store.omega[-1]:g}"
    if len(store.k):
        lines["Momenta"] = " ".join(f"{kx:g},{ky:g}" for kx, ky in store.k)
    return lines


def _findings(store: "scba.Store", survey: "scba.Survey") -> dict[str, str]:
    percent = 1000 * survey.rows // store.size / 10
    lines = {"Done": f"{survey.rows:,} of {store.size:,} ({percent:g}%)"}
    for name, (low, high) in survey.ranges.items():
        if name not in ("dos", "spectral_function", "weight"):
            lines[name] = f"{low:.4g} to {high:.4g}"
    if "weight" in survey.ranges:
        low, high = survey.ranges["weight"]
        lines["Sum rule"] = f"the DOS integrates to {low:.4f} to {high:.4f}{survey.weight_note}"
        lines["Positivity"] = f"the lowest value is {survey.lowest:.2g}"
    if survey.rows:
        lines["Checks"] = "FAILED" if survey.problems else "ok"
    return lines
