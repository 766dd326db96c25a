"""An inspection for the terminal, and as JSON."""

import json
import shlex
from collections.abc import Mapping, Sequence
from textwrap import wrap

from splitcli.commands.inspect import Inspection
from splitcli.errors import counted, listing, quote
from splitcli.pipeline.evidence import Observation
from splitcli.pipeline.split_scores import Score
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.reports.text import Line, fitted, visible, width_of
from splitcli.survey.model import METRIC_NAMES
from splitcli.survey.roles import ROLES, Role

_LABEL_WIDTH = 15
_INDENT = " " * (_LABEL_WIDTH + 2)
_LONGEST_NAME = 28
_SPLITS = {"random": "by row", "duplicates": "copies kept", "group": "by group", "time": "by time"}
_STYLES = {"suspect": "cyan", "file-paths": "cyan", "imbalance": "cyan", "size": "cyan"}


def as_lines(inspection: Inspection, width: int) -> list[Line]:
    """The roles, the findings, any scores, and last the command, which is never wrapped."""
    room = max(24, width - _LABEL_WIDTH - 2)
    shape = f"{counted(inspection.rows, 'row')}, {counted(len(inspection.roles), 'column')}"
    subject = fitted(visible(inspection.subject), max(20, width - len(shape) - 2)).rstrip()
    lines: list[Line] = [[(f"{subject}: {shape}", "bold")], *_roles(inspection.roles, room), []]
    lines += _findings(inspection.findings, room)
    if inspection.scores:
        lines += [[], *_scores(inspection.scores, room)]
    advice = f"Recommended: {_in_words(inspection.recipe)}."
    if "target" not in inspection.roles.values() and not inspection.recipe.target:
        advice += " With --target, more can be found."
    lines += [[], *([(line, "bold")] for line in _wrapped(advice, max(24, width)))]
    return [*lines, [(visible(shlex.join(inspection.command)), "green")]]


def _wrapped(text: str, width: int) -> list[str]:
    """Lines of at most that width on the screen, where some characters are two cells wide."""
    text = visible(text)
    for characters in range(width, width // 2, -1):
        lines = wrap(text, characters, break_on_hyphens=False)
        if max(map(width_of, lines)) <= width:
            return lines
    return wrap(text, width // 2, break_on_hyphens=False)


def _labelled(label: str, style: str, text: str, room: int) -> list[Line]:
    first, *rest = _wrapped(text, room)
    head = [(f"  {label:<{_LABEL_WIDTH}}", style), (first, "")]
    return [head, *([(_INDENT, ""), (line, "")] for line in rest)]


def _roles(roles: Mapping[str, Role], room: int) -> list[Line]:
    lines: list[Line] = []
    for role in ROLES:
        if names := [name for name in roles if roles[name] == role]:
            lines.append([(f"  {role:<{_LABEL_WIDTH}}", "dim"), (_names(names, room), "")])
    return lines


def _names(names: Sequence[str], room: int) -> str:
    """As many names as fit on a line, and the number of the others."""
    shown = [fitted(visible(name), _LONGEST_NAME).rstrip() for name in names[:room]]
    for count in range(len(shown), 0, -1):
        more = f" and {len(names) - count:,} more" if count < len(names) else ""
        text = ", ".join(shown[:count]) + more
        if width_of(text) <= room:
            return text
    return counted(len(names), "column")


def _findings(findings: Sequence[Observation], room: int) -> list[Line]:
    title: Line = [("Findings", "bold")]
    if any(finding.agreement is not None for finding in findings):
        title.append((" (agreement is 0 by chance, and 1 for equal values)", "dim"))
    lines = [title]
    if all(finding.kind in _STYLES for finding in findings):
        lines += _labelled("rows", "green", "No copies, entities or series were found.", room)
    for finding in findings:
        style = _STYLES.get(finding.kind, "bold yellow")
        lines += _labelled(finding.kind.replace("-", " "), style, finding.message, room)
        if finding.option:  # on one line, to be copied
            option = visible(shlex.join(finding.option))
            if width_of(f"{lines[-1][-1][0]} {option}") > room:
                lines.append([(_INDENT, ""), (option, "green")])
            else:
                lines[-1].append((f" {option}", "green"))
    return lines


def _scores(scores: Sequence[Score], room: int) -> list[Line]:
    by_row = scores[0]
    title = f"One model's {METRIC_NAMES[by_row.metric]} on {counted(by_row.rows, 'row')}"
    lines: list[Line] = [[(title, "bold"), (" (± two standard errors)", "dim")]]
    for score in scores:
        remark = ""
        if by_row.estimate.exceeds(score.estimate):
            remark = f"{by_row.score - score.score:.2f} lower"
        elif score is not by_row:
            remark = "no gap beyond noise"
        elif len(scores) == 1:
            remark = "no other split applies"
        if score.column:
            remark += f", by {quote(score.column)}"
        figures = f"{score.estimate!s:>12}  "
        text = fitted(visible(remark), room - len(figures))
        lines.append([(f"  {_SPLITS[score.split]:<{_LABEL_WIDTH}}{figures}", ""), (text, "dim")])
    return lines


def _in_words(recipe: Recipe) -> str:
    folds = recipe.folds or DEFAULT_FOLDS
    if recipe.by_time:
        kind = f"{folds} walk-forward folds" if recipe.has_folds else "a test on the latest rows"
    else:
        stratified = "stratified " if recipe.stratified else ""
        kind = f"{folds} {stratified}folds" if recipe.has_folds else f"a {stratified}hold-out"
    return f"{kind}, grouped by {listing(recipe.group, 2)}" if recipe.group else kind


def as_json(inspection: Inspection) -> str:
    body: dict[str, object] = {
        "rows": inspection.rows,
        "roles": inspection.roles,
        "findings": [finding._asdict() for finding in inspection.findings],
        "command": inspection.command,
        "warnings": [warning._asdict() for warning in inspection.warnings],
    }
    if inspection.scores is not None:
        body["scores"] = [score._asdict() for score in inspection.scores]
    return json.dumps(body, indent=2) + "\n"
