"""``scba-generate``: solve a sweep into a store."""

import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import scba
from scba.hamiltonian import PARAMETERS

from .common import Command, Momentum, solver_changes, solver_options

_GRACE_SECONDS = 3


def _range_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, declared in reversed(PARAMETERS.items()):
        low, high = declared.sweep or (declared.default,) * 2
        text = f"{declared.meaning} [default: {low:g} {high:g}]."
        option = click.option(_flag(name), name, type=float, nargs=2, metavar="LO HI", help=text)
        command = option(command)
    return command


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@click.command(cls=Command, ranks=True)
@click.option(
    "-o", "--output", type=Path, default="spectra.h5", help="The store to make or resume."
)
@click.option(
    "--preset",
    type=click.Choice(["paper", "lorentzian"], False),
    default="paper",
    help="The settings that the options below change.",
)
@solver_options
@click.option(
    "--particle",
    type=click.Choice(["holon", "electron"], False),
    default="holon",
    help="Whose spectra: the papers' holon, or the electron that ARPES sees.",
)
@click.option("--grid", type=int, metavar="N", help="Points along each parameter [default: 51].")
@click.option("--sample", type=int, metavar="N", help="Take N distinct points of the grid.")
@click.option("--sobol", type=int, metavar="N", help="Take N points of a Sobol sequence.")
@click.option("--seed", type=int, help="Seed of --sample or --sobol [default: 0].")
@_range_options
@click.option("--points", type=Path, metavar="FILE", help="A table with tp, tpp, J and any others.")
@click.option("--k", type=Momentum(), multiple=True, help="Also store A(k,ω) here; repeatable.")
@click.option("--zone", is_flag=True, help="Also store enough momenta to learn the whole zone.")
@click.option("--band", is_flag=True, help="Also store the band's minimum, masses and width.")
@click.option("--dry-run", is_flag=True, help="Check the sweep and estimate its cost.")
def main(output: Path, band: bool, zone: bool, dry_run: bool, **options: Any) -> None:
    """Solve many Hamiltonians into an HDF5 store, alone or under mpirun or srun.

    With no options it makes the published set of 51³ spectra. Run the same command again to
    resume, on any number of ranks; a larger --sample or --sobol extends the store. Equal ends of
    a range fix a parameter. Energies are in units of t, and momenta in units of π.
    """
    from scba.support.progress import format_seconds

    job = scba.current_job()
    _handle_stop_signals(job)
    try:
        sweep: tuple[Any, ...] = job.lead(lambda: _sweep(options)) or ([], scba.Settings(), None)
        if dry_run:
            job.lead(lambda: _print_plan(scba.plan(output, *sweep, band=band, zone=zone), job.size))
            return
        start = time.monotonic()
        store = scba.generate(output, *sweep, band=band, zone=zone, progress=True)
    except KeyboardInterrupt:
        os._exit(1)  # the store is closed; do not wait for the batch in hand
    if job.rank == 0:
        seconds = format_seconds(time.monotonic() - start)
        click.echo(f"{output} is complete: {store.size:,} spectra ({seconds})")


def _sweep(options: dict[str, Any]) -> tuple["scba.Design", "scba.Settings", Any]:
    from scba.store.survey import describe_spectra

    settings = scba.preset(
        options["preset"], particle=options["particle"], **solver_changes(options)
    )
    design = _design({name: value for name, value in options.items() if value is not None})
    click.echo(f"Points: {design.description}")
    click.echo(f"Spectra of: {describe_spectra(settings)}")
    return design, settings, options["k"]


def _design(given: dict[str, Any]) -> "scba.Design":
    uses = {
        "points": set(),
        "sobol": {"seed", *PARAMETERS},
        "sample": {"seed", "grid", *PARAMETERS},
        "grid": set(PARAMETERS),
    }
    kind = next((name for name in uses if name in given), "grid")
    if unused := sorted(given.keys() & {*uses, "seed", *PARAMETERS} - {kind, *uses[kind]}):
        other = "a full grid" if kind == "grid" else f"--{kind}"
        raise scba.InputError(f"{_flag(unused[0])} cannot be used with {other}")
    if kind == "points":
        return scba.read_points(given["points"])
    box = scba.Box(**{name: given[name] for name in PARAMETERS if name in given})
    if kind == "sobol":
        return scba.sobol(given["sobol"], given.get("seed", 0), box)
    if kind == "sample":
        return scba.sample(given["sample"], given.get("seed", 0), given.get("grid", 51), box)
    return scba.grid(given.get("grid", 51), box)


def _print_plan(plan: "scba.Plan", ranks: int) -> None:
    from scba.support.outputs import format_bytes
    from scba.support.progress import format_seconds

    shared = f", {format_seconds(plan.seconds / ranks)} on {ranks} ranks" if ranks > 1 else ""
    click.echo(f"Spectra: {plan.points:,}, of which {plan.done:,} are done")
    click.echo(f"Time: about {format_seconds(plan.seconds)} on one core{shared}")
    click.echo(f"Memory: about {format_bytes(plan.rank_bytes)} a rank")
    click.echo(f"File size: {format_bytes(plan.file_bytes)}")


def _handle_stop_signals(job: "scba.Job") -> None:
    """On SIGTERM or Ctrl-C, let rank 0 save its rows before another rank ends the job."""

    def stop(number: int, frame: object) -> None:
        if job.rank == 0:
            raise KeyboardInterrupt
        time.sleep(_GRACE_SECONDS)
        os._exit(128 + number)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
