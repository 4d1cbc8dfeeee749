"""``surrogate-invert``: infer t, t′, t″ and J from measured curves, cuts or peaks."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from scba.axes import SIGNS

from .common import Command, Momentum, overwrite_option


class Assignment(click.ParamType):
    """``NAME=VALUE``, ``NAME=MEAN+-SD``, or ``NAME=LO:HI`` with an end left out if it is open."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, Any]:
        try:
            name, text = value.split("=")
            if "+-" in self.name:
                mean, deviation = re.split(r"\+/?-|±", text)
                return name.strip(), (float(mean), float(deviation))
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
@click.option("--k", type=Momentum(), multiple=True, help="Each EDC's momentum, in units of π.")
@click.option("--cut", metavar="A,B", multiple=True, help="Each cut runs from A towards B.")
@click.option("--lattice", type=float, metavar="Å", help="The lattice constant, for cuts in 1/Å.")
@click.option("--k-unit", type=click.Choice(["pi"]), help="For cuts in π/a.")
@click.option("--dispersion", is_flag=True, help="The file is a table of kx, ky and peak energy.")
@click.option(
    "--window", type=float, nargs=2, multiple=True, metavar="LO HI", help="Fit only these energies."
)
@click.option("--resolution", type=float, metavar="FWHM", help="The Gaussian; fitted if left out.")
@click.option(
    "--particle",
    type=click.Choice(["electron", "holon"]),
    help="Whose spectrum.  [default: electron; on the hole axis, holon]",
)
@click.option(
    "--effects",
    type=click.Choice(["all", "none"]),
    help="The measurement's own effects.  [default: all; on the hole axis, none]",
)
@click.option("--fix", type=Assignment("NAME=VALUE"), multiple=True, help="Such as J=0.13.")
@click.option("--bound", type=Assignment("NAME=LO:HI"), multiple=True, help="Such as tp/t=-0.5:0.")
@click.option(
    "--prior", type=Assignment("NAME=MEAN+-SD"), multiple=True, help="Such as J=0.14+-0.005."
)
@click.option("--energy-column", metavar="COLUMN", multiple=True, help="A name, or number from 1.")
@click.option("--intensity-column", metavar="COLUMN", multiple=True, help="Likewise.")
@click.option("--error-column", metavar="COLUMN", multiple=True, help="Likewise, or none.")
@click.option("--block", type=int, multiple=True, help="Which of a file's blocks, from 1.")
@click.option("--threads", type=int, help="Threads for the solver.  [default: one a core, up to 8]")
@click.option("--json", "json_path", type=Path, metavar="FILE", help="Save the result as JSON.")
@click.option("--plot", type=Path, metavar="FILE", help="Save a plot of the fit and residuals.")
@click.option(
    "-o", "--output", type=Path, metavar="FILE", help="Save data, fit and residuals: .csv or .nc."
)
@overwrite_option
def main(
    files: tuple[Path, ...],
    json_path: Path | None,
    plot: Path | None,
    output: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Fit t, t′, t″ and J to a DOS, to EDCs (--k), to cuts (--cut) or to peaks (--dispersion).

    All energies are in the data's unit. --fix, --bound and --prior take t, tp, tpp, J and the
    Hamiltonian's further terms, such as Jc; their ratios, such as tp/t; broadening, eta, offset,
    resolution, intensity, background and slope; and the effects envelope, skew, shirley, foot,
    shift, tilt, tip, k_shift, k_stretch, k_offset, k_angle, k_spread and k_resolution.

    Repeat --k or --cut for each curve or cut. Give FILES, --window, --block and the column options
    either once for all or once for each.
    """
    from scba.support.figures import PICTURE, check_figure
    from scba.support.lock import hold_output
    from scba.support.outputs import check_output
    from surrogate.inversion.export import kind_of
    from surrogate.inversion.result import SAVED_RESULT

    if plot:
        check_figure(plot, [*files, json_path], overwrite=overwrite)
    outputs = [(json_path, SAVED_RESULT), (plot, PICTURE)]
    if output:
        check_output(output, [*files, json_path], kind=kind_of(output), overwrite=overwrite)
        outputs.append((output, kind_of(output)))
    with ExitStack() as held:
        for path, kind in outputs:
            if path:
                hold = hold_output(path, files, kind=kind, overwrite=overwrite, run="fit")
                held.enter_context(hold)
        result = _fit(files, options)
        click.echo(result)
        if json_path:
            result.save(json_path, overwrite=overwrite)
        if output:
            result.save_curves(output, overwrite=overwrite)
        if plot:
            result.plot(plot, overwrite=overwrite)


def _fit(files: tuple[Path, ...], options: dict[str, Any]) -> Any:
    import surrogate

    for option, name in (("fix", "fix"), ("bound", "bounds"), ("prior", "priors")):
        options[name] = _once(options.pop(option))
    options["window"] = options["window"] or None
    if options.pop("dispersion"):
        for name in ("k", "cut", "lattice", "k_unit", "window", "effects", "intensity_column"):
            _refuse(options, name, "--dispersion")
        choices = _choices(files, options, None)
        if len(choices) > 1:
            raise click.UsageError("--dispersion takes one table")
        peaks = surrogate.read_peaks(**choices[0])
        return surrogate.invert_dispersion(peaks, progress=True, **options)
    if options["cut"]:
        _refuse(options, "k", "--cut")
        _refuse(options, "energy_column", "--cut")
        data: list[Any] = [surrogate.read_cut(**each) for each in _choices(files, options, "cut")]
    else:
        data = [surrogate.read_curve(**each) for each in _choices(files, options, "k")]
    options.pop("cut", None)
    return surrogate.invert(data, progress=True, **options)


def _refuse(options: dict[str, Any], name: str, mode: str) -> None:
    if options.pop(name) not in (None, ()):
        raise click.UsageError(f"--{name.replace('_', '-')} does not go with {mode}")


def _choices(
    files: tuple[Path, ...], options: dict[str, Any], place: str | None
) -> list[dict[str, Any]]:
    """Take the reader's arguments for each curve out of `options`; each has its own `place`."""
    given = {"path": files, "block": options.pop("block")}
    given |= {role: options.pop(f"{role}_column", ()) for role in ("energy", "intensity", "error")}
    count = max(len(values) for values in given.values())
    if any(1 < len(values) < count for values in given.values()):
        raise click.UsageError(f"give files, blocks and columns either once or {count} times")
    if place:
        given[place] = each = options.pop(place)
        if len(each) != count and (each or count > 1):
            raise click.UsageError(
                f"give one --k for each curve, or one --cut for each cut; "
                f"got {len(each)} for {count}"
            )
    return [
        {name: values[i % len(values)] for name, values in given.items() if values}
        for i in range(count)
    ]


def _once(assignments: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    if len(dict(assignments)) < len(assignments):
        raise click.UsageError("--fix, --bound and --prior each take a parameter only once")
    return dict(assignments)
