"""What the commands share: error reporting, and options that must agree between them.

Nothing heavy is imported here, or at the top of any command, so that ``--help`` is quick.
"""

import gc
import io
import os
import sys
from collections import Counter
from collections.abc import Callable
from threading import Timer, get_ident
from typing import Any

import click

from scba.support.cgroups import core_quota

SOLVER_FIELDS = ("k_mesh", "q_mesh", "eta", "final_eta", "n_omega", "refine")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# How torch, the loader of libraries and a new thread say that there is no memory.
_NO_MEMORY = ("DefaultCPUAllocator", "failed to map segment", "can't start new thread")


class Command(click.Command):
    """A command that reports bad input and failed file access in one line, with no traceback.

    One that runs on `ranks` keeps to one thread on each, and only the first reports a refusal.
    """

    def __init__(self, *args: Any, ranks: bool = False, **kwargs: Any) -> None:
        kwargs["context_settings"] = {"help_option_names": ["-h", "--help"], "show_default": True}
        super().__init__(*args, **kwargs)
        self._ranks = ranks

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Set the process up before the options are read, since reading some loads NumPy."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        if sys.unraisablehook is sys.__unraisablehook__:
            sys.unraisablehook = _keep_interrupts
        # A thread of torch's that spins takes a busy core from the one that it is waiting for.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        if self._ranks:  # the idle threads of BLAS on every rank can exhaust a node's limit
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
        elif core_quota():  # BLAS and torch follow the affinity, but no quota
            from scba.support.resources import core_count

            os.environ.setdefault("OMP_NUM_THREADS", str(core_count()))
        return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse an option that is given twice, where click would keep only the last."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not ctx.resilient_parsing:
                raise click.UsageError(
                    f"{option.opts[-1]} is given {count} times; give it once", ctx
                )
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from scba import InputError

        # Importing Numba, Matplotlib or torch makes a million objects that are never garbage.
        gc.set_threshold(100_000)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            if self._ranks and _launched_rank():
                return None  # rank 0 reports and fails; Open MPI can hang if several fail at once
            raise click.ClickException(str(error)) from error
        except (MemoryError, RuntimeError, ImportError) as error:
            if not (isinstance(error, MemoryError) or any(s in str(error) for s in _NO_MEMORY)):
                raise
            raise click.ClickException(
                "the memory ran out; ask for more, raise any ulimit, or make the task smaller"
            ) from error


def _keep_interrupts(lost: Any) -> None:
    """Repeat a Ctrl-C that landed where Python drops exceptions, as in the compiler's callbacks."""
    if lost.exc_type is KeyboardInterrupt:
        from scba.support.threads import interrupt

        Timer(0.01, interrupt, [get_ident()]).start()
    else:
        sys.__unraisablehook__(lost)


def _launched_rank() -> int:
    from scba.sweeps.launcher import detect

    return launch.rank if (launch := detect()) else 0


overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Let an output replace a file of another kind."
)


class Momentum(click.ParamType):
    """``KX,KY`` in units of π, or one of the names G, X, M and S."""

    name = "KX,KY"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, float]:
        import scba

        try:
            momenta = scba.parse_momenta(value).tolist()
        except scba.InputError as error:
            raise click.ClickException(str(error)) from error
        if len(momenta) != 1:
            self.fail(f"expected one momentum, such as 0.5,0.5 or S; got {value!r}")
        return tuple(momenta[0])


def solver_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the solver's options; `solver_changes` turns their values into `Settings` fields."""
    options = [
        click.option("--k-mesh", type=int, help="Hole momenta along each axis."),
        click.option("--q-mesh", type=int, help="Magnon momenta along each axis."),
        click.option("--eta", type=float, help="Broadening in the equations (half-width)."),
        click.option("--final-eta", type=float, help="Broadening in the last Dyson step."),
        click.option("--window", type=float, nargs=2, metavar="LO HI", help="Range of energies."),
        click.option("--n-omega", type=int, help="Number of energies."),
        click.option("--refine", type=float, help="Divide the solver's step, for more accuracy."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def solver_changes(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `Settings` fields that the values of `solver_options` ask to change."""
    changes = {name: options[name] for name in SOLVER_FIELDS}
    changes["omega_min"], changes["omega_max"] = options["window"] or (None, None)
    return {name: value for name, value in changes.items() if value is not None}
