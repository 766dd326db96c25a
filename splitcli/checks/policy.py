"""Which checks run, and which findings fail. To add a check, write its file and list it here."""

import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from splitcli.checks import (
    adversarial,
    class_balance,
    drift,
    group_overlap,
    integrity,
    near_overlap,
    overlap,
    preprocessing,
    schema,
    size,
    target_leak,
    time_order,
    unseen_class,
)
from splitcli.checks.finding import Finding
from splitcli.errors import UsageError, listing, quote
from splitcli.sizes import Size, parse_size

CHECKS: dict[str, ModuleType] = {
    "integrity": integrity,
    "schema": schema,
    "overlap": overlap,
    "near-overlap": near_overlap,
    "group-overlap": group_overlap,
    "time-order": time_order,
    "unseen-class": unseen_class,
    "class-balance": class_balance,
    "size": size,
    "drift": drift,
    "target-leak": target_leak,
    "preprocessing": preprocessing,
    "adversarial": adversarial,
}


class Policy(NamedTuple):
    strict: bool = False
    fail_on: Sequence[str] = ()
    skip: Sequence[str] = ()
    max_overlap: str | None = None
    deep: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Policy":
        """Build from looser values: one check for a list of them, a number for a size."""
        values = {name: value for name, value in options.items() if value is not None}
        for name, value in values.items():
            if name == "max_overlap":
                values[name] = str(value)
            elif isinstance(value, str):
                values[name] = [value]
        return cls(**values)

    def validate(self) -> None:
        for name in (*self.fail_on, *self.skip):
            if name not in CHECKS:
                raise UsageError(
                    f"{quote(name)} is not a check. The checks: {listing(CHECKS, 20)}."
                )
            if name in self.fail_on and not self.runs(name):
                cause = "it is skipped" if name in self.skip else "it needs --deep"
                raise UsageError(f"--fail-on {name} has no effect: {cause}.")
        if self.max_overlap is not None and not self.runs("overlap"):
            raise UsageError("--max-overlap has no effect with --skip overlap.")
        if self.tolerance and self.tolerance.is_span:
            raise UsageError("--max-overlap takes a share (0.5%) or rows (10).")

    @property
    def tolerance(self) -> Size | None:
        if self.max_overlap is None or re.fullmatch(r"0+\.?0*%?", self.max_overlap):
            return None
        return parse_size(self.max_overlap, "--max-overlap")

    def runs(self, check: str) -> bool:
        return check not in self.skip and (self.deep or check != "adversarial")

    def fails(self, finding: Finding) -> bool:
        if finding.check in self.fail_on:
            return finding.severity != "note" or finding.check == "size"
        return finding.severity == "fail" or (finding.severity == "warn" and self.strict)
