"""Writing `--report` files."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from splitcli.checks.finding import Report
from splitcli.errors import OutputError, UsageError, quote
from splitcli.storage.places import blaming, place

_RENDERERS = {"html": "page", "htm": "page", "md": "markdown", "xml": "junit"}


def _write(address: str, renderer: str, report: Report) -> None:
    text = import_module(f"splitcli.reports.{renderer}").render(report)
    with blaming(file := place(address), OutputError, "write"):
        file.parent.make_folder()
        with file.open("wb") as stream:
            stream.write(text.encode())


def report_writers(addresses: Sequence[str]) -> list[Callable[[Report], None]]:
    """Made before the audit, so that a wrong name costs no time."""
    writers: list[Callable[[Report], None]] = []
    for address in addresses:
        if not (renderer := _RENDERERS.get(address.rpartition(".")[2].lower())):
            raise UsageError(f"--report {quote(address)} must end in .html, .md or .xml.")
        writers.append(partial(_write, address, renderer))
    return writers
