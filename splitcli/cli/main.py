"""The entry point, and the one place where a failure becomes an exit status.

Libraries are imported lazily, so that one that can't be loaded is reported like any other failure.
"""

import gc
import logging
import os
import re
import signal
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

lazy import typer

from splitcli.cli import console
from splitcli.errors import SplitError, UsageError, without_secrets
lazy from splitcli.cli.app import COMMANDS, build_command

# How Python and Arrow say that the system refused them a thread.
_NO_THREAD = re.compile("can't start new thread|Failed to launch worker thread")


def run(arguments: list[str]) -> int:
    """Run a command line and return its exit status. Only a finding of `check` gives 1."""
    try:
        status = _run_command(arguments)
        console.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except Exception as error:
        if cause := _outside_cause(error):
            console.error(cause, getattr(error, "__notes__", ()))
            return 2
        console.print_traceback(without_secrets(traceback.format_exc()))
        console.error("This is a bug in splitcli. Please report it, with the lines above.")
        return 3
    return status


def _run_command(arguments: list[str]) -> int:
    names = [function.__name__ for function in COMMANDS]
    command = arguments[0] if arguments and arguments[0] in names else None
    try:
        status = build_command(command).main(
            arguments or ["--help"], "splitcli", standalone_mode=False
        )
    except SystemExit as stop:  # Typer and Rich exit with 1 on a closed pipe, and 1 means a leak
        if isinstance(stop.__context__, BrokenPipeError):
            return 141
        return 2 if stop.code else 0
    except typer.Abort as abort:  # how Typer passes on an input that ended too soon
        raise abort.__cause__ or KeyboardInterrupt() from None
    except typer.TyperException as error:
        raise UsageError(_usage_message(error, command)) from None
    return int(status) if arguments else 2


def _usage_message(error: Exception, command: str | None) -> str:
    """Typer's complaint or, for another command's flag, where that flag belongs."""
    message = getattr(error, "format_message", error.__str__)().rstrip(".")
    if command is None:
        return f"{message}. See: splitcli --help"
    typed = getattr(error, "option_name", None)
    takers = [
        name
        for name, other in build_command().commands.items()
        for one in other.params
        if typed in (*one.opts, *one.secondary_opts) and not one.hidden
    ]
    if takers and command not in takers:
        message = f"{typed} has no effect on {command}; it is for {', '.join(takers)}"
    return f"{message}. See: splitcli {command} --help"


def _outside_cause(error: Exception) -> str | None:
    """What to tell the user if the usage, input or environment is at fault. None for a bug."""
    if isinstance(error, MemoryError):
        return "Out of memory. A split needs about 40 bytes a row; --order input needs least."
    if _NO_THREAD.search(str(error)):
        return (
            "The system would not start a thread. Raise the limit on processes or memory "
            "(ulimit -u, ulimit -v), or lower SPLITCLI_THREADS."
        )
    if isinstance(error, SplitError | OSError):
        return str(error)
    if isinstance(error, ImportError) and not (error.name or "").startswith("splitcli"):
        reason = str(error).strip().rpartition("\n")[2]
        return f"A library can't be loaded: {reason}. Check the installation, and any memory limit."
    return None


def main() -> NoReturn:
    # Frequent collections and a BLAS thread pool only cost time here.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # When a store goes away, asyncio would add a traceback for each upload that was cut off.
    logging.getLogger("asyncio").disabled = True
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _prepare_streams()
    status = run(sys.argv[1:])
    _discard_unwritable_output()
    gc.freeze()  # or Python searches every object for cycles on its way out
    sys.exit(status)


def _prepare_streams() -> None:
    """Stand in for streams that were closed, so that no file of ours gets their descriptors."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # Opened only for reading, it fails on a write as the closed stream would.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), mode))
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def _discard_unwritable_output() -> None:
    """Python flushes again on its way out, and a failure there would change the status to 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
