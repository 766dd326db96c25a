"""An audit for the terminal, and as JSON."""

import json
from collections import Counter
from textwrap import wrap

from splitcli.checks.findings import SEVERITIES, Finding, Report
from splitcli.errors import counted
from splitcli.reports.text import Line, visible

_STYLES = {"fail": "bold red", "warn": "bold yellow", "note": "bold cyan"}
_NOUNS = {"fail": "failure", "warn": "warning", "note": "note"}
_MOST_OF_A_CHECK = 3
_JSON_KEYS = (
    *("check", "severity", "parts", "column", "rows", "message"),
    *("fix", "alternative", "why", "examples"),
)


def headline(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(counts[kind], _NOUNS[kind]) for kind in SEVERITIES if counts[kind])
    return f"{'Passed' if report.ok else 'Failed'}: {found or 'no findings'}"


def footnotes(report: Report) -> list[str]:
    flagged = {finding.check for finding in report.findings}
    notes = (
        [f"Clean: {', '.join(clean)}."]
        if (clean := [c for c in report.checks if c not in flagged])
        else []
    )
    if report.sampled:
        notes.append(
            f"Statistical checks used a seeded sample of {report.sampled:,} rows; the rest read "
            "every row."
        )
    if report.sampled_folds:
        folds = ", ".join(report.sampled_folds)
        notes.append(f"Checks on a sample looked at {folds}; the rest at every fold.")
    by_reason: dict[tuple[str, str | None], list[str]] = {}
    for check, reason, flag in report.not_checked:
        by_reason.setdefault((reason, flag), []).append(check)
    for (reason, flag), checks in by_reason.items():
        remedy = f" Give {flag}." if flag else ""
        notes.append(f"Not checked: {', '.join(checks)}, because {reason}.{remedy}")
    return notes


def colour(report: Report) -> str:
    if report.is_green:
        return "green"
    return "yellow" if report.ok else "red"


def _wrapped(text: str, style: str, width: int | None, indent: int = 2) -> list[Line]:
    text = visible(text)
    lines = wrap(text, max(20, width - indent), break_on_hyphens=False) if width else [text]
    return [[(" " * indent + line, style)] for line in lines]


def _fix(label: str, fix: str, width: int | None) -> list[Line]:
    """Advice is wrapped. A command stays on one line, to be copied."""
    advice, command = advice_and_command(fix)
    lines = _wrapped(advice, "", width, len(label)) if advice else []
    if command:
        lines.append([(" " * len(label) + visible(command), "")])
    lines[0] = [(label, "green"), (lines[0][0][0][len(label) :], "")]
    return lines


def advice_and_command(fix: str) -> tuple[str, str]:
    """A fix's words, and the command that it ends with. Either may be empty."""
    if fix.startswith("splitcli "):
        return "", fix
    advice, found, rest = fix.partition(": splitcli ")
    return (f"{advice}:", f"splitcli {rest}") if found else (fix, "")


def _finding(finding: Finding, width: int | None) -> list[Line]:
    lines: list[Line] = [
        [(finding.severity.upper(), _STYLES[finding.severity]), (f" {finding.check}", "bold")]
    ]
    lines += _wrapped(finding.message, "", width)
    if finding.severity != "note":
        lines += [
            line for example in finding.examples for line in _wrapped(example, "dim", width, 4)
        ]
    lines += _wrapped(finding.why, "dim", width)
    lines += _fix("  Fix: ", finding.fix, width)
    if finding.alternative:
        lines += _fix("  Or:  ", finding.alternative, width)
    return lines


def verdict(report: Report, width: int | None) -> list[Line]:
    """With no width, nothing is wrapped, which suits grep."""
    lines: list[Line] = [[(headline(report), f"bold {colour(report)}")]]
    sizes = [f"{name} {part.rows:,}" for name, part in report.parts.items()]
    shown = ", ".join(sizes[:6]) + (", ..." if len(sizes) > 6 else "")
    lines += _wrapped(f"{report.subject}: {shown}", "dim", width, 0)
    seen = Counter[tuple[str, str]]()
    for finding in report.findings:
        seen[key := (finding.check, finding.severity)] += 1
        if seen[key] <= (1 if finding.severity == "note" else _MOST_OF_A_CHECK):
            lines += [[], *_finding(finding, width)]
    more = [
        f"{hidden:,} of {check}"
        for (check, severity), count in seen.items()
        if (hidden := count - (1 if severity == "note" else _MOST_OF_A_CHECK)) > 0
    ]
    notes = footnotes(report)
    if more:
        notes.insert(0, f"More findings are in --json and --report: {', '.join(more)}.")
    return [*lines, [], *(line for note in notes for line in _wrapped(note, "dim", width, 0))]


def as_json(report: Report) -> str:
    findings = [{key: getattr(one, key) for key in _JSON_KEYS} for one in report.findings]
    body = {
        "ok": report.ok,
        "findings": findings,
        "checks": report.checks,
        "not_checked": [unchecked._asdict() for unchecked in report.not_checked],
        "warnings": [warning._asdict() for warning in report.warnings],
        "sampled": report.sampled,
        "sampled_folds": report.sampled_folds,
    }
    return json.dumps(body, indent=2, default=int) + "\n"
