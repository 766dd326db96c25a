"""Writing `--report` files."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from splitcli.checks.finding import Report
from splitcli.errors import OutputError, UsageError, quote
from splitcli.pipeline.locating import find_stored
from splitcli.storage.inputs import place
from splitcli.storage.places import Place, blaming

_RENDERERS = {"html": "page", "htm": "page", "md": "markdown", "xml": "junit"}


def _write(address: str, renderer: str, report: Report) -> None:
    text = import_module(f"splitcli.reports.{renderer}").render(report)
    with blaming(file := place(address), OutputError, "write"):
        file.parent.make_folder()
        with file.open("wb") as stream:
            stream.write(text.encode())


def _is_same_file(one: Place, other: Place) -> bool:
    if one.remote or other.remote or not (os.path.exists(one.path) and os.path.exists(other.path)):
        return one.identity == other.identity
    return os.path.samefile(one.path, other.path)  # sees through hard links and letter case


def _require_not_checked(address: str, checked: Sequence[str]) -> None:
    """Refuse to write a report over one of the files that it is about."""
    file = place(address)
    with blaming(file, OutputError, "write"):
        if not file.exists():
            return
    stored = find_stored(checked)
    inputs = [*stored.marked, *(one for part in stored.files.values() for one in part)]
    if any(_is_same_file(file, one.place) for one in inputs):
        raise UsageError(f"--report {file} is one of the files to check. Give another name.")


def report_writers(
    addresses: Sequence[str], checked: Sequence[str]
) -> list[Callable[[Report], None]]:
    """A function that writes each report. `checked` is the paths that `check` was given.

    They are made before the audit, so that a wrong name costs no time.
    """
    writers: list[Callable[[Report], None]] = []
    for address in addresses:
        if not (renderer := _RENDERERS.get(address.rpartition(".")[2].lower())):
            raise UsageError(f"--report {quote(address)} must end in .html, .md or .xml.")
        _require_not_checked(address, checked)
        writers.append(partial(_write, address, renderer))
    return writers
