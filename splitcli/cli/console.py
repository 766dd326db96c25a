"""Writing to the terminal. Rich is loaded only when there is one, and never reads markup."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from shutil import get_terminal_size
from typing import Any, TextIO

lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.text import Text

from splitcli.errors import Notice, OutputError, without_secrets
from splitcli.reports.text import Line, visible

_PROGRESS_AFTER = 0.7  # seconds
_IN_ASCII = str.maketrans({"━": "=", "╸": "-", "…": "~"})


def width() -> int:
    return get_terminal_size((100, 24)).columns


@contextmanager
def _writing_to(stream: TextIO) -> Iterator[None]:
    """A result that can't be written is an error. A remark on stderr is only lost."""
    try:
        yield
    except OSError as error:
        if stream is sys.stderr:
            return
        if isinstance(error, BrokenPipeError):
            raise
        raise OutputError(f"Can't write to stdout: {error.strerror or error}") from error


def show(lines: Iterable[Line], stream: TextIO) -> None:
    is_unicode = (stream.encoding or "").lower().startswith("utf")
    lines = [
        [(text if is_unicode else text.translate(_IN_ASCII), style) for text, style in line]
        for line in lines
    ]
    if stream.isatty() and not os.environ.get("NO_COLOR"):
        console = Console(file=stream, highlight=False)
        with console.capture() as capture:
            for line in lines:
                (text := Text.assemble(*line)).rstrip()
                console.print(text, soft_wrap=True)
        shown = capture.get()
    else:
        shown = "".join("".join(text for text, _ in line).rstrip() + "\n" for line in lines)
    with _writing_to(stream):
        stream.write(shown)
        stream.flush()


def _say(label: str, style: str, message: str) -> None:
    show([[(f"{label}: ", style), (visible(without_secrets(message)), "")]], sys.stderr)


def error(message: str, notes: Sequence[str] = ()) -> None:
    """Each note gets a line of its own, so that a command can be copied."""
    _say("error", "bold red", message)
    show([[(visible(without_secrets(note)), "")] for note in notes], sys.stderr)


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        _say("warning", "bold yellow", notice.message)


def emit(data: bytes) -> None:
    with _writing_to(sys.stdout):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def flush() -> None:
    with _writing_to(sys.stdout):
        sys.stdout.flush()


def print_traceback(text: str) -> None:
    with _writing_to(sys.stderr):
        sys.stderr.write(text)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Any]:
    """A callback that starts to draw once a run has proved long."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    began, bars = time.monotonic(), list[Any]()
    with ExitStack() as stack:

        def advance(stage: str, done: int, total: int) -> None:
            if not bars and time.monotonic() - began > _PROGRESS_AFTER:
                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                bars.extend([stack.enter_context(bar), bar.add_task(stage)])
            if bars:
                bars[0].update(bars[1], description=stage, completed=done, total=total)

        yield advance
