"""surrogate-evaluate: score models on spectra that they have not seen."""

from pathlib import Path

import click

from .common import Command, overwrite_option


@click.command(cls=Command)
@click.argument("data", type=click.Path())
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("-o", "--output", type=click.Path(), default="report.html", help="The HTML report.")
@click.option("--json", "json_path", type=click.Path(), help="The scores.  [default: beside it]")
@overwrite_option
@click.option(
    "--scans",
    type=click.IntRange(0),
    default=3,
    help="Test spectra on which an inverse model tries the scan over t.",
)
def main(
    data: str,
    models: tuple[str, ...],
    output: str,
    json_path: str | None,
    overwrite: bool,
    scans: int,
) -> None:
    """Score each MODEL on the rows of DATA that none of them was trained or validated on.

    A MODEL is a file from surrogate-fit, or the name of a shipped one: paper, lorentzian, arpes.
    """
    import surrogate
    from scba.support.outputs import check_output
    from surrogate.evaluation.result import REPORT, SCORES

    report = Path(output)
    if report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name must end in .html", param_hint="--output")
    scores = Path(json_path or report.with_suffix(".json"))
    if scores.suffix.lower() != ".json":
        raise click.BadParameter("the name must end in .json", param_hint="--json")
    check_output(report, [data, *models], kind=REPORT, overwrite=overwrite)
    check_output(scores, [data, *models, report], kind=SCORES, overwrite=overwrite)
    stems = [Path(model).stem for model in models]
    names = stems if len(set(stems)) == len(set(models)) else models
    loaded = {name: surrogate.load(model) for name, model in zip(names, models, strict=True)}
    result = surrogate.evaluate(data, loaded, scans=scans)
    result.write_json(scores, overwrite)
    result.write_report(report, overwrite)
    click.echo(f"{result}\n\nWrote {report} and {scores}")
