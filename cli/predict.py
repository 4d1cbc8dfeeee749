"""surrogate-predict: spectra from a trained model."""

from typing import Any

import click

from scba.support.figures import check_figure, save_figure

from .common import Command


@click.command(cls=Command)
@click.option("--model", default="paper", help="A model file, or a shipped one: paper, lorentzian.")
@click.option("--points", type=click.Path(), help="A table with the columns tp, tpp and J.")
@click.option("--grid", type=int, metavar="N", help="N values of each parameter, over the box.")
@click.option(
    "--at", type=float, nargs=3, multiple=True, metavar="TP TPP J", help="One point; may repeat."
)
@click.option(
    "-o", "--output", type=click.Path(), default="predicted.h5", help="A store, or NAME.csv."
)
@click.option("--plot", type=click.Path(), help="Draw up to six of the spectra to this file.")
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
    at: tuple[tuple[float, float, float], ...],
    output: str,
    plot: str | None,
    std: bool,
    window: tuple[float, float] | None,
    n_omega: int | None,
    **view: Any,
) -> None:
    """Predict spectra at the given points. All energies are in units of t."""
    if (points is not None) + (grid is not None) + bool(at) != 1:
        raise click.UsageError("give the points with one of --points, --grid and --at")
    import scba
    import surrogate

    loaded = surrogate.load(model)
    if plot:
        check_figure(plot, [model, points, output])
    if window or n_omega is not None:
        low, high = window or loaded.omega[[0, -1]]
        n_omega = len(loaded.omega) if n_omega is None else n_omega
        view["omega"] = scba.Settings(omega_min=low, omega_max=high, n_omega=n_omega).omega
    if grid is not None:
        design = scba.grid(grid, loaded.box)
    else:
        design = scba.read_points(points) if points else scba.as_design(at)
    surrogate.write_predictions(output, loaded, design, std=std, inputs=[model, points], **view)
    click.echo(f"Wrote {len(design):,} {loaded.name} spectra to {output} ({design.description})")
    if plot:
        save_figure(surrogate.plot_predictions(loaded, design, **view), plot)
        click.echo(f"Wrote {plot}")
