"""``scba-solve``: one Hamiltonian, with its spectra, band, plots and tables."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scba.axes import SIGNS, UNITS
from scba.hamiltonian import PARAMETERS

from .common import SOLVER_FIELDS, Command, Momentum, overwrite_option, solver_options

if TYPE_CHECKING:
    from scba import Solution

_HDF5 = (".h5", ".hdf5", ".nc")
_DEFAULT_PATH = "G,M,X,G"


def _files(*names: str, help: str) -> Callable[..., Any]:
    return click.option(*names, type=Path, multiple=True, metavar="FILE", help=help)


def _parameter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, declared in reversed(PARAMETERS.items()):
        value = {"required": True} if declared.required else {"default": declared.default}
        text = f"{declared.meaning}{f', {declared.symbol}' * (declared.symbol != name)}."
        command = click.option(f"--{name.replace('_', '-')}", name, type=float, help=text, **value)(
            command
        )
    return command


@click.command(cls=Command)
@_parameter_options
@click.option("--t", type=float, help="Nearest-neighbour hopping, in --unit.")
@click.option(
    "--unit",
    type=click.Choice(UNITS, case_sensitive=False),
    default="t",
    metavar="[t|eV|meV]",
    help="The unit of every energy, given or returned.",
)
@click.option(
    "--axis",
    type=click.Choice(list(SIGNS), case_sensitive=False),
    default="hole",
    help="The last two start from the top of the valence band.",
)
@click.option(
    "--particle",
    type=click.Choice(["holon", "electron"], case_sensitive=False),
    help="Whose spectra.  [default: the holon's on the hole axis, else the electron's]",
)
@click.option("--resolution", type=float, default=0.0, metavar="FWHM", help="Gaussian broadening.")
@click.option("--path", help=f"Points to join, such as G,(0.5,0),S.  [default: {_DEFAULT_PATH}]")
@click.option("--k", type=Momentum(), multiple=True, help="A momentum in units of π, or its name.")
@click.option("--whole-mesh", is_flag=True, help="Put every momentum of the mesh in the HDF5 file.")
@click.option(
    "--preset", type=click.Choice(["paper", "lorentzian"], False), help="A sweep's settings."
)
@solver_options
@click.option("--check", is_flag=True, help="Measure the error on a finer mesh and step.")
@_files("-o", "--output", help="All results (.h5), or A at the momenta (.csv).")
@_files("--plot", help="The intensity map along the path, or the EDCs at --k.")
@_files("--edc", help="A against energy at each momentum.")
@_files("--dos", help="The density of states.")
@_files("--cut", help="A over the zone at --cut-energy.")
@click.option("--cut-energy", type=float, help="[default: J/2 into the band]")
@_files("--band", help="E, Z, damping and errors at each momentum (.csv).")
@overwrite_option
def main(**options: Any) -> None:
    """Solve the t-t′-t″-J model for one hole, and print a summary.

    By default both meshes are 128, η is 0.05 t, and the window holds the whole spectrum. The
    named momenta are G (0,0), X (π,0), M (π,π) and S (π/2,π/2). A plot's FILE may be PNG, PDF
    or SVG, or CSV for the plotted numbers; repeat an option to get several.
    """
    import scba

    if options["k"] and options["path"]:
        raise click.UsageError("give either --k or --path")
    points = scba.parse_momenta(options["k"] or options["path"] or _DEFAULT_PATH)
    _check_outputs(options)
    names = (*PARAMETERS, "t", "unit", "axis", "particle", "resolution", "preset", "window")
    solution = scba.solve(**{name: options[name] for name in (*names, *SOLVER_FIELDS)})
    k = points if options["k"] else solution.path(points)
    _write(solution, k, options)
    click.echo(scba.summary(solution, points if options["k"] else None, options["check"]))


def _check_outputs(options: dict[str, Any]) -> None:
    from scba.solution import export
    from scba.support.figures import check_figure
    from scba.support.outputs import check_output

    if options["cut_energy"] is not None and not options["cut"]:
        raise click.UsageError("--cut-energy needs --cut FILE")
    if options["whole_mesh"] and all(_is_csv(file) for file in options["output"]):
        raise click.UsageError("--whole-mesh needs -o FILE.h5")
    tables = {"dos": export.DOS_TABLE, "cut": export.CUT_TABLE, "band": export.BAND_TABLE}
    taken: list[Path] = []
    overwrite = options["overwrite"]
    for name in ("output", "plot", "edc", "dos", "cut", "band"):
        for file in options[name]:
            if _is_csv(file):
                kind = tables.get(name, export.SPECTRA_TABLE)
                check_output(file, taken, kind=kind, overwrite=overwrite)
            elif name == "output" and file.suffix.lower() in _HDF5:
                check_output(file, taken, kind=export.SOLUTION_FILE, overwrite=overwrite)
            elif name in ("output", "band"):
                endings = ".h5 or .csv" if name == "output" else ".csv"
                raise click.UsageError(f"the name of --{name} must end with {endings}; got {file}")
            else:
                check_figure(file, taken, overwrite=overwrite)
            taken.append(file)


def _write(solution: "Solution", k: Any, options: dict[str, Any]) -> None:
    import scba

    cut, overwrite = options["cut_energy"], options["overwrite"]
    if cut is None and options["cut"]:
        axis = solution.axis
        cut = solution.band_minimum.energy + axis.sign * axis.t * solution.hamiltonian.J / 2
    views = {  # the names of the plot and the table, and their argument
        "cut": ("plot_constant_energy", "constant_energy_table", cut),
        "plot": ("plot_edcs" if options["k"] else "plot_path", "spectra_table", k),
        "edc": ("plot_edcs", "spectra_table", k),
        "dos": ("plot_dos", "spectra_table", None),
        "band": ("", "band_table", k),
        "output": ("", "spectra_table", k),
    }
    for name, (plot, table, argument) in views.items():
        arguments = (solution,) if argument is None else (solution, argument)
        for file in options[name]:
            if _is_csv(file):
                scba.save_table(getattr(scba, table)(*arguments), file, overwrite=overwrite)
            elif plot:
                _save_plot(partial(getattr(scba, plot), *arguments), file, overwrite)
            else:
                scba.save_solution(
                    solution, file, None if options["whole_mesh"] else k, overwrite=overwrite
                )


def _save_plot(draw: Callable[..., Any], file: Path, overwrite: bool) -> None:
    from matplotlib.figure import Figure

    from scba.support.figures import save_figure

    figure = Figure((5.6, 4.2), layout="constrained")
    draw(ax=figure.subplots())
    save_figure(figure, file, overwrite=overwrite)


def _is_csv(file: Path) -> bool:
    return file.suffix.lower() == ".csv"
