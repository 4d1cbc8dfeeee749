"""``scba-generate``: solve a sweep into a store."""

import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import scba
from scba.support.outputs import format_bytes
from scba.support.progress import format_seconds

from .common import Command, Momentum, solver_changes, solver_options

_RANGES = {
    "tp": "t′ [default: -0.5 0.5]",
    "tpp": "t″ [default: -0.5 0.5]",
    "J": "J [default: 0.2 1]",
}
_GRACE_SECONDS = 3


def _range_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, text in reversed(_RANGES.items()):
        command = click.option(
            f"--{name}", name, type=float, nargs=2, metavar="LO HI", help=f"Range of {text}."
        )(command)
    return command


@click.command(cls=Command)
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
@click.option("--grid", type=int, metavar="N", help="Points along each parameter [default: 51].")
@click.option("--sample", type=int, metavar="N", help="Take N distinct points of the grid.")
@click.option("--sobol", type=int, metavar="N", help="Take N points of a Sobol sequence.")
@click.option("--seed", type=int, help="Seed of --sample or --sobol [default: 0].")
@_range_options
@click.option("--points", type=Path, metavar="FILE", help="A table with columns tp, tpp and J.")
@click.option("--k", type=Momentum(), multiple=True, help="Also store A(k,ω) here; repeatable.")
@click.option("--dry-run", is_flag=True, help="Check the sweep and estimate its cost.")
def main(output: Path, dry_run: bool, **options: Any) -> None:
    """Solve many (t′, t″, J) into an HDF5 store, alone or under mpirun or srun.

    With no options it makes the published set of 51³ spectra. Run the same command again to
    resume, on any number of ranks. Energies are in units of t, and momenta in units of π.
    """
    # The solver uses no BLAS, whose idle threads on every rank can exhaust a node's limit.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    job = scba.current_job()
    _handle_stop_signals(job)
    try:
        sweep: tuple[Any, ...] = job.lead(lambda: _sweep(options)) or ([], scba.Settings(), None)
        if dry_run:
            job.lead(lambda: _print_plan(scba.plan(output, *sweep), job.size))
            return
        start = time.monotonic()
        store = scba.generate(output, *sweep, progress=True)
    except (scba.InputError, OSError):
        if job.rank:
            return  # rank 0 reports and fails; Open MPI can hang if several ranks fail at once
        raise
    except KeyboardInterrupt:
        os._exit(1)  # the store is closed; do not wait for the batch in hand
    if job.rank == 0:
        seconds = format_seconds(time.monotonic() - start)
        click.echo(f"{output} is complete: {store.size:,} spectra ({seconds})")


def _sweep(options: dict[str, Any]) -> tuple["scba.Design", "scba.Settings", Any]:
    settings = scba.preset(options["preset"], **solver_changes(options))
    design = _design({name: value for name, value in options.items() if value is not None})
    click.echo(f"Points: {design.description}")
    return design, settings, options["k"]


def _design(given: dict[str, Any]) -> "scba.Design":
    uses = {
        "points": set(),
        "sobol": {"seed", *_RANGES},
        "sample": {"seed", "grid", *_RANGES},
        "grid": set(_RANGES),
    }
    kind = next((name for name in uses if name in given), "grid")
    if unused := sorted(given.keys() & {*uses, "seed", *_RANGES} - {kind, *uses[kind]}):
        other = "a full grid" if kind == "grid" else f"--{kind}"
        raise scba.InputError(f"--{unused[0]} cannot be used with {other}")
    if kind == "points":
        return scba.read_points(given["points"])
    box = scba.Box(**{name: given[name] for name in _RANGES if name in given})
    if kind == "sobol":
        return scba.sobol(given["sobol"], given.get("seed", 0), box)
    if kind == "sample":
        return scba.sample(given["sample"], given.get("seed", 0), given.get("grid", 51), box)
    return scba.grid(given.get("grid", 51), box)


def _print_plan(plan: "scba.Plan", ranks: int) -> None:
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
