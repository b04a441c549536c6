"""Define the command line. Each command imports what it needs when it runs, so help is instant."""

import atexit
import gc
import inspect
import os
import signal
import sys
from collections.abc import Callable, Collection

from cyclopts import App, Parameter

from orec_sim.cli import detector, memories, recognition, studies, tools
from orec_sim.cli.messages import FlagFormatter, log_to_stderr
from orec_sim.errors import OrecError

# At exit, these list every object of theirs that was not freed. torch imports triton.
_NANOBIND_MODULES = frozenset({"triton", "meshopt"})

app = App(
    name="orec-sim",
    help="""Open-ended 3D object learning with simulated teachers, robots and many agents at once.

For example:
    orec-sim run demo
""",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
)
_COMMANDS: list[Callable[..., None]] = [
    studies.run,
    studies.crossval,
    tools.describe,
    studies.render,
    memories.teach,
    studies.report,
    studies.replay,
    memories.learn,
    recognition.recognize,
    tools.fetch,
    tools.list_,
    tools.cache,
]
for index, command in enumerate(_COMMANDS):
    app.command(command, sort_key=index)
app.command(detector.app)


def _list_flag_parameters(invoked_names: Collection[str]) -> set[str]:
    """Return the names of the parameters that some command takes as a flag.

    A name such as `run`, which is also a command, counts only if the invoked command takes it.
    """
    command_names = {command.__name__ for command in _COMMANDS}
    return {
        name
        for command in _COMMANDS
        for name, parameter in inspect.signature(command).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
        and (name not in command_names or command.__name__ in invoked_names)
    }


def _skip_final_collection() -> None:
    """Leave reference cycles to the operating system, unless a library would report them."""
    if _NANOBIND_MODULES.isdisjoint(sys.modules):
        gc.freeze()


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its status."""
    # By default, collecting cycles among the libraries' objects, at import and exit, takes 0.5 s.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(_skip_final_collection)
    formatter = FlagFormatter(_list_flag_parameters(sys.argv[1:2]))
    try:
        with log_to_stderr(formatter):
            app(sys.argv[1:])
    except OrecError as error:
        sys.exit(f"orec-sim: {formatter.insert_flags(str(error))}")
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        sys.exit(f"orec-sim: {error}")
