"""Rows with the same values in two parts."""

from collections.abc import Iterator

from splitcli.checks.finding import Finding
from splitcli.checks.view import View

WHY = "A model is rewarded for remembering these rows, so the score overstates what it learned."


def run(view: View) -> Iterator[Finding]:
    for (earlier, later), rows, twins in view.crossings(view.identical):
        message = f"{view.share_of(len(rows), later)} are also in {view.names[earlier]}."
        examples = view.examples(rows, view.compared, twins)
        fix = view.mender.resplit(duplicates="together")
        finding = Finding(
            "fail", view.named((earlier, later)), message, fix, len(rows), examples=examples
        )
        if view.recipe.duplicates == "spread":
            finding.severity, finding.message = (
                "note",
                f"{message} --duplicates spread allows that.",
            )
        elif view.tolerance and len(rows) <= view.tolerance.rows_of(view.sizes[later]):
            finding.severity, finding.message = "note", f"{message} That is within --max-overlap."
        yield finding
