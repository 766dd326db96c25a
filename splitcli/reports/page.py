"""An audit as one HTML page that needs nothing else."""

from importlib.resources import files

from splitcli.checks.finding import Finding, Report
from splitcli.reports.charts import class_chart, histogram, legend, safe, time_line
from splitcli.reports.verdict import colour, footnotes, headline

_HEADLINE_CLASSES = {"green": "pass", "yellow": "warn", "red": "fail"}
_MOST_PARTS = 40
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _finding(finding: Finding) -> str:
    examples = "".join(f"<li>{safe(example)}</li>" for example in finding.examples)
    fix = (
        f"<code>{safe(finding.fix)}</code>"
        if finding.fix.startswith("splitcli ")
        else safe(finding.fix)
    )
    return (
        f'<article class="{finding.severity}"><h3><b>{finding.severity.upper()}</b>'
        f"{finding.check}</h3>"
        f'<p>{safe(finding.message)}</p><ul class="dim">{examples}</ul>'
        f'<p class="dim">{safe(finding.why)}</p><p>Fix: {fix}</p></article>'
    )


def render(report: Report) -> str:
    parts = dict(list(report.parts.items())[:_MOST_PARTS])
    sizes = ", ".join(f"{name} {part['rows']:,}" for name, part in parts.items())
    body = [
        f'<h1 class="{_HEADLINE_CLASSES[colour(report)]}">{headline(report)}</h1>',
        f'<p class="dim">{safe(report.subject)}: {safe(sizes)}</p>',
        *map(_finding, report.findings),
        *(f'<p class="dim">{safe(note)}</p>' for note in footnotes(report)),
    ]
    if labelled := dict([item for item in parts.items() if "classes" in item[1]][:6]):
        body += ["<h2>Largest classes</h2>", class_chart(labelled)]
    if timed := {name: part for name, part in parts.items() if "time" in part}:
        body += ["<h2>Time line</h2>", time_line(timed)]
    if report.plots:
        plots = f'<div class="plots">{"".join(map(histogram, report.plots))}</div>'
        body += ["<h2>Columns that differ most</h2>", legend(report.plots[0].shares), plots]
    style = (files(__package__) / "report.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>splitcli check: {headline(report)}</title><style>\n{style}</style></head>\n<body>"
        "\n" + "\n".join(body) + "\n</body></html>\n"
    )
