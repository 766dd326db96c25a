"""The files that `--report` writes. The ending of a name chooses the format."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from splitcli.checks.findings import Finding, Report
from splitcli.errors import OutputError, SplitError, UsageError, quote, without_secrets
from splitcli.formats.table import Lines
from splitcli.pipeline.find_parts import find_stored
from splitcli.reports.html import as_html
from splitcli.reports.text import visible
from splitcli.reports.verdict import footnotes, headline
from splitcli.storage.inputs import find_inputs, location_of
from splitcli.storage.locations import Location, blaming

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def _escaped(text: str) -> str:
    marks = r"[\\`*\[\]|~#$!<>&@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(marks, lambda match: _ENTITIES.get(match[0], "\\" + match[0]), visible(text))


def _command(text: str) -> str:
    if not text.startswith("splitcli "):
        return _escaped(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {visible(text)} {fence}"


def as_markdown(report: Report) -> str:
    lines = [f"## splitcli check: {headline(report)}", "", "| Part | Rows |", "|---|--:|"]
    lines += [f"| {_escaped(name)} | {part.rows:,} |" for name, part in report.parts.items()]
    for finding in report.findings:
        lines += [
            "",
            f"### {finding.severity.upper()}: {finding.check}",
            "",
            _escaped(finding.message),
            "",
        ]
        if finding.examples:
            lines += [*(f"- {_escaped(example)}" for example in finding.examples), ""]
        lines += [_escaped(finding.why), "", f"Fix: {_command(finding.fix)}"]
        if finding.alternative:
            lines += ["", f"Or: {_command(finding.alternative)}"]
    for note in footnotes(report):
        lines += ["", _escaped(note)]
    return "\n".join(lines) + "\n"


def _told(findings: list[Finding]) -> str:
    lines = (
        line
        for f in findings
        for line in (f"{f.severity}: {f.message}", *f.examples, f.why, f"Fix: {f.fix}")
    )
    return "\n".join(map(visible, lines))


def as_junit(report: Report) -> str:
    failures = str(len({finding.check for finding in report.failing}))
    tests, skipped = len(report.checks) + len(report.not_checked), len(report.not_checked)
    totals = {"tests": str(tests), "failures": failures, "errors": "0", "skipped": str(skipped)}
    suites = Element("testsuites", totals)
    suite = SubElement(suites, "testsuite", {"name": "splitcli check", **totals})
    for check in report.checks:
        case = SubElement(suite, "testcase", classname="splitcli", name=check)
        if failing := [finding for finding in report.failing if finding.check == check]:
            SubElement(case, "failure", message=visible(failing[0].message)).text = _told(failing)
        if others := [f for f in report.findings if f.check == check and f not in failing]:
            SubElement(case, "system-out").text = _told(others)
    for check, reason, flag in report.not_checked:
        case = SubElement(suite, "testcase", classname="splitcli", name=check)
        remedy = f" Give {flag}." if flag else ""
        SubElement(case, "skipped", message=visible(f"Not checked, because {reason}.{remedy}"))
    indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(suites, "unicode")}\n'


def _as_text_cell(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula. An apostrophe keeps it text."""
    return f"'{name}" if name.lstrip().startswith(tuple("=+-@")) or name[:1] in "\t\r" else name


def _cells(part: str, lines: Lines | None) -> list[Iterable[object]]:
    if lines is None:
        return [repeat("")] * 3
    names = {name: _as_text_cell(without_secrets(name)) for name in set(lines.files)}
    return [repeat(part), map(names.get, lines.files), lines.numbers.tolist()]


def as_csv(report: Report) -> str:
    if report.rows is None:
        raise UsageError("Rows are located only while a check runs: give it report='rows.csv'.")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["check", "part", "file", "line", "other_part", "other_file", "other_line"])
    for rows in report.rows:
        own, other = _cells(rows.part, rows.lines), _cells(rows.other_part, rows.other_lines)
        writer.writerows(zip(repeat(rows.check), *own, *other, strict=False))
    return text.getvalue()


_FORMATS: dict[str, Callable[[Report], str]] = {
    "html": as_html,
    "htm": as_html,
    "md": as_markdown,
    "xml": as_junit,
    "csv": as_csv,
}


def _format_of(address: str) -> Callable[[Report], str]:
    ending = address.rpartition(".")[2].lower()
    if ending not in _FORMATS:
        raise UsageError(f"--report {quote(address)} must end in .html, .md, .xml or .csv.")
    return _FORMATS[ending]


def write_report(report: Report, address: str) -> None:
    text, file = _format_of(address)(report), location_of(address)
    with blaming(file, OutputError, "write"):
        file.parent.make_folder()
        with file.open("wb") as stream:
            stream.write(text.encode("utf-8", "backslashreplace"))


def _is_same_file(one: Location, other: Location) -> bool:
    if one.remote or other.remote or not (os.path.exists(one.path) and os.path.exists(other.path)):
        return one.identity == other.identity
    return os.path.samefile(one.path, other.path)  # sees through hard links and letter case


def _files_of(addresses: Sequence[str]) -> list[Location]:
    """The files of a split, or else of one table."""
    try:
        return find_stored(addresses).locations
    except SplitError:
        return [file.location for file in find_inputs(addresses).files]


def require_writable(address: str, checked: Sequence[str], against: Sequence[str] = ()) -> None:
    """Refuse a report of no known format, or over one of the files to read, before any work."""
    _format_of(address)
    file = location_of(address)
    with blaming(file, OutputError, "write"):
        if not file.exists():
            return
    benchmarks = [one.location for path in against for one in find_inputs([path]).files]
    if any(_is_same_file(file, one) for one in [*_files_of(checked), *benchmarks]):
        raise UsageError(f"--report {file} is one of the files to check. Give another name.")
