"""What an audit comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from splitcli.arrays.types import RowIds
from splitcli.errors import Notice
from splitcli.formats.table import Lines, Table
from splitcli.manifest import Period
from splitcli.parts import Part

Severity = Literal["fail", "warn", "note"]
SEVERITIES: tuple[Severity, ...] = ("fail", "warn", "note")


class Offenders(NamedTuple):
    """The rows that a finding is about, and for each the row that it is tied to, if any."""

    rows: RowIds
    counterparts: RowIds | None = None
    other_table: Table | None = None  # that has the counterparts, if the split does not


class LocatedRows(NamedTuple):
    """Offending rows of one part, as `--report rows.csv` lists them."""

    check: str
    part: str
    lines: Lines
    other_part: str
    other_lines: Lines | None


class Plot(NamedTuple):
    """The share of each part's rows that has each of some values of a column."""

    column: str
    labels: list[str]
    shares: dict[str, list[float]]  # by part
    kind: Literal["values", "ranges", "lengths"] = "values"  # a range's label is its lower end


class RowPair(NamedTuple):
    """An original and its copy, in that order."""

    places: tuple[str, str]
    cells: dict[str, tuple[str, str]]  # by column
    other_columns: int  # that are not shown


@dataclass
class Finding:
    """Something that a check found in some parts. The audit fills in `check` and `why`."""

    severity: Severity
    parts: Sequence[str]
    message: str
    fix: str
    rows: int = 0  # those affected in the later part
    column: str | None = None
    examples: Sequence[str] = ()
    offenders: Offenders | None = field(default=None, compare=False, repr=False)
    alternative: str | None = None  # another fix
    check: str = ""
    why: str = ""
    plot: Plot | None = field(default=None, compare=False, repr=False)
    pairs: Sequence[RowPair] = field(default=(), compare=False, repr=False)


class NotChecked(Exception):
    """Raised by a check that has nothing to compare. `flag` would give it something."""

    def __init__(self, reason: str, flag: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.flag = reason, flag


class Unchecked(NamedTuple):
    check: str
    reason: str
    flag: str | None = None


class PartSummary(NamedTuple):
    rows: int
    classes: dict[str, int] | None  # the rows of the classes that are shown
    time: Period | None


@dataclass
class Report:
    """The result of `check`. `failing` holds the findings that make it fail."""

    subject: str
    findings: list[Finding] = field(default_factory=list)
    failing: list[Finding] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)  # those that ran
    parts: dict[Part, PartSummary] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    sampled: int | None = None  # rows that statistical checks saw, if not all
    sampled_folds: list[str] = field(default_factory=list)  # the folds that they saw, if not all
    not_checked: list[Unchecked] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    rows: list[LocatedRows] | None = None  # if a .csv report was asked for

    @property
    def ok(self) -> bool:
        return not self.failing

    @property
    def is_green(self) -> bool:
        """Whether it passed with no warning."""
        return self.ok and all(finding.severity == "note" for finding in self.findings)
