"""An audit as JUnit XML: a test case for each check."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from splitcli.checks.finding import Finding, Report
from splitcli.reports.text import visible


def _told(findings: list[Finding]) -> str:
    lines = (
        line
        for f in findings
        for line in (f"{f.severity}: {f.message}", *f.examples, f.why, f"Fix: {f.fix}")
    )
    return "\n".join(map(visible, lines))


def render(report: Report) -> str:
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
