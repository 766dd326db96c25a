"""What an audit comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from splitcli.errors import Notice

Severity = Literal["fail", "warn", "note"]
SEVERITIES: tuple[Severity, ...] = ("fail", "warn", "note")


@dataclass
class Finding:
    severity: Severity
    parts: Sequence[str]
    message: str
    fix: str
    rows: int = 0  # those affected in the later part
    column: str | None = None
    examples: Sequence[str] = ()
    check: str = ""
    why: str = ""


class NotChecked(Exception):
    """Raised by a check that has nothing to compare. `flag` would give it something."""

    def __init__(self, reason: str, flag: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.flag = reason, flag


class Unchecked(NamedTuple):
    check: str
    reason: str
    flag: str | None = None


class Plot(NamedTuple):
    """One column's distribution in each part."""

    column: str
    distance: float
    labels: list[str]
    shares: dict[str, list[float]]


@dataclass
class Report:
    subject: str
    findings: list[Finding] = field(default_factory=list)
    failing: list[Finding] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)  # those that ran
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    sampled: int | None = None  # rows of each part that statistical checks saw, if not all
    not_checked: list[Unchecked] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failing

    @property
    def is_green(self) -> bool:
        """Whether it passed with no warning."""
        return self.ok and all(finding.severity == "note" for finding in self.findings)
