"""What the API returns, and how it shows itself in a notebook."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from typing import Any, cast

import pyarrow as pa

from splitcli.api.tables import take_rows
from splitcli.arrays.types import RowIds
from splitcli.checks import findings
from splitcli.commands import inspect
from splitcli.commit import Outcome
from splitcli.errors import InputError, Notice, counted
from splitcli.manifest import Manifest
from splitcli.parts import Part, rounds_of
from splitcli.reports.files import require_writable, write_report
from splitcli.reports.html import as_html
from splitcli.reports.inspection import as_lines
from splitcli.reports.summary import summary
from splitcli.reports.text import Line, visible
from splitcli.reports.verdict import headline

NOTEBOOK_WIDTH = 100  # characters
_CSS_BY_RICH_STYLE = {
    "bold": "font-weight:bold",
    "dim": "opacity:.65",
    "blue": "color:#3b7dd8",
    "magenta": "color:#b565c9",
    "green": "color:#16833b",
    "yellow": "color:#b86e00",
    "red": "color:#d92d20",
    "cyan": "color:#0e8a9e",
}


def lines_as_html(lines: Iterable[Line]) -> str:
    """What a command prints, as HTML. Its styles are inline, so they touch nothing around it."""

    def span(text: str, style: str) -> str:
        css = ";".join(filter(None, map(_CSS_BY_RICH_STYLE.get, style.split())))
        shown = escape(visible(text))
        return f'<span style="{css}">{shown}</span>' if css else shown

    body = "\n".join("".join(span(*piece) for piece in line) for line in lines)
    return f'<pre style="line-height:1.3;white-space:pre-wrap">{body}</pre>'


def _warning_lines(warnings: Iterable[Notice]) -> list[Line]:
    return [[("warning: ", "bold yellow"), (warning.message, "")] for warning in warnings]


class Split[Data](Mapping[str, Data]):
    """The parts of a table by name. Each is taken from the table when it is asked for."""

    def __init__(
        self,
        data: Data,
        added: Mapping[str, pa.ChunkedArray],
        record: Manifest,
        positions: dict[str, RowIds],
        remarks: Sequence[str],
    ) -> None:
        """`added` has the columns that the split read and `data` lacks, such as `target=y`."""
        self._data = data
        self._added = added
        self._record = record
        self._remarks = list(remarks)
        self.positions = positions  # each part's row numbers, in order
        self.manifest = record.as_dict()
        self.warnings = record.notices

    @property
    def cv(self) -> list[tuple[RowIds, RowIds]]:
        """The (train, val) positions of each fold, for scikit-learn's `cv=`.

        A hold-out gives one pair. If it has no val, the part after train stands in.
        """
        pairs = []
        for names in rounds_of(map(Part, self.positions)):
            train = next((name for name in names if name.role == "train"), names[0])
            others = [name for name in names if name != train]
            val = next((name for name in others if name.role == "val"), others[0])
            pairs.append((self.positions[train], self.positions[val]))
        return pairs

    def __getitem__(self, part: str) -> Data:
        return cast(Data, take_rows(self._data, self.positions[part]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        sizes = (f"{name}: {counted(len(rows), 'row')}" for name, rows in self.positions.items())
        return f"<Split {', '.join(sizes)}>"

    def _repr_html_(self) -> str:
        outcome = Outcome(self._record, self.warnings, self._remarks, counted(len(self), "part"))
        return lines_as_html([*summary(outcome, NOTEBOOK_WIDTH), *_warning_lines(self.warnings)])


@dataclass
class Report(findings.Report):
    """The result of `check`. `failing` holds the findings that make it fail."""

    # The files and folders that were read, which a report must not replace.
    _checked: Sequence[str] = field(default=(), repr=False, compare=False)
    _against: Sequence[str] = field(default=(), repr=False, compare=False)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the report, as `--report` does. The ending of the name chooses the format."""
        address = os.fspath(path)
        for read in filter(None, [self._checked, *([path] for path in self._against)]):
            with suppress(InputError):  # the files have gone since
                require_writable(address, read)
        write_report(self, address)

    def _repr_html_(self) -> str:
        # The page has a style sheet of its own, which a frame keeps away from the notebook's.
        return (
            f"<p><b>splitcli check: {escape(headline(self))}</b></p>"
            f'<iframe sandbox title="splitcli check" srcdoc="{escape(as_html(self))}" '
            'style="width:100%;height:32rem;border:1px solid #8884;resize:vertical"></iframe>'
        )


@dataclass(frozen=True)
class Inspection(inspect.Inspection):
    """The result of `inspect`."""

    # The split that is recommended, as keyword arguments for `split` or `split_table`.
    options: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def _repr_html_(self) -> str:
        return lines_as_html([*as_lines(self, NOTEBOOK_WIDTH), *_warning_lines(self.warnings)])
