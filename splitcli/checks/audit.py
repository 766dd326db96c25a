"""Running the checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from splitcli import manifest as manifests
from splitcli.checks.finding import SEVERITIES, Report
from splitcli.checks.policy import CHECKS, Policy
from splitcli.checks.view import View
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, UsageError, quote, without_secrets
from splitcli.executors import Progress, executor_for
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.pipeline.describe import time_range
from splitcli.pipeline.hints import repeated_entity
from splitcli.pipeline.locating import find_stored
from splitcli.pipeline.stored import Parts, Stored, open_parts
from splitcli.recipe import COLUMN_OPTIONS, Recipe
from splitcli.rules import validate_needs, validate_values
from splitcli.storage.places import temporary_folder


class Audit:
    def __init__(self, subject: str, policy: Policy) -> None:
        policy.validate()
        self.policy, self.report = policy, Report(subject)

    def run(self, check: str, subject: View | Stored) -> None:
        if self.policy.runs(check):
            module = CHECKS[check][0]
            self.report.findings += [
                replace(f, check=check, why=module.WHY) for f in module.run(subject)
            ]
            self.report.checks += [check] * (check not in self.report.checks)

    def examine(self, parts: Parts, meant: Recipe, given: Recipe, rounds: int) -> None:
        """`meant` is what the split set out to do, and `given` what the user adds to that."""
        refuse_idle_reading_options(parts.table, given.given())
        recipe, report = _merged(meant, with_real_names(given, parts.table), parts), self.report
        compares_rows = self.policy.runs("overlap") or self.policy.runs("near-overlap")
        with parts.table.unchanged():
            view = View(parts, recipe, rounds, compares_rows, self.policy.tolerance)
            for check, (_, needed) in CHECKS.items():
                if check != "integrity" and (needed is None or getattr(recipe, needed)):
                    self.run(check, view)
                elif check in self.policy.fail_on and needed:
                    raise UsageError(f"--fail-on {check} has no effect without --{needed}.")
        report.parts |= {name: _described(view, at) for at, name in enumerate(view.names)}
        if not report.hint and (entity := repeated_entity(view.table, recipe)):
            report.hint = f"Values of {quote(entity)} repeat. To check them, give --group."
        report.plots = report.plots or view.plots
        if "sample" in vars(view) and len(view.sample) < view.table.rows:
            report.sampled = len(view.sample)
        notices = [*view.table.notices(), *view.facts.notices]
        report.warnings = list(
            {notice.code: notice for notice in (*notices, *report.warnings)}.values()
        )

    def finish(self) -> Report:
        report = self.report
        report.findings.sort(key=lambda f: (not self.policy.fails(f), SEVERITIES.index(f.severity)))
        report.failing = list(filter(self.policy.fails, report.findings))
        return report


def _merged(meant: Recipe, given: Recipe, parts: Parts) -> Recipe:
    """A column of the manifest's that some part has lost is for `schema` to report."""
    options, everywhere = meant.given(), [set(source.columns) for source in parts.table.sources]
    for option in COLUMN_OPTIONS:
        names = options.get(option, [])
        sources = everywhere[:1] if option == "target" else everywhere
        if not all(set([names] if isinstance(names, str) else names) <= held for held in sources):
            del options[option]
    inferred = dict(meant.inferred)
    for option, found in (
        ("time", "time_reading"),
        ("time_format", "time_reading"),
        ("bins", "labels"),
    ):
        if getattr(given, option) not in (None, getattr(meant, option)):
            inferred.pop(found, None)
    recipe = Recipe.of({**options, **given.given(), "command": meant.command, "inferred": inferred})
    validate_needs(given.given(), recipe.given())
    return recipe


def _described(view: View, part: int) -> dict[str, Any]:
    entry: dict[str, Any] = {"rows": view.sizes[part]}
    if (labels := view.facts.labels) and view.class_counts is not None:
        largest = set(view.class_counts.sum(axis=1).argsort()[-12:].tolist())
        shown = [at for at in labels.shown_order().tolist() if at in largest]
        entry["classes"] = {labels.names[at]: int(view.class_counts[at, part]) for at in shown}
    return entry | (
        {"time": time_range(view.facts.times, view.codes == part)} if view.facts.times else {}
    )


def check_files(
    addresses: Sequence[str],
    given: Recipe,
    policy: Policy,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Report:
    validate_values(given)
    audit = Audit(without_secrets(" ".join(addresses)), policy)
    stored = find_stored(addresses)
    meant = manifests.recipe_of(stored.manifest) if stored.manifest else Recipe()
    audit.report.warnings += stored.notices
    if stored.manifest:
        audit.run("integrity", stored)
    is_damaged, rounds = bool(audit.report.findings), stored.rounds()
    readable = [list(filter(stored.is_present, names)) if is_damaged else names for names in rounds]
    with executor_for(cluster, progress) as executor:
        for names in (names for names in readable if len(names) > 1):
            try:
                with temporary_folder() as scratch:
                    reading = stored.reading(given.reading)
                    parts = open_parts(stored, names, reading, scratch, executor)
                    audit.examine(parts, meant, given, len(rounds))
            except InputError as error:
                if not is_damaged:
                    raise
                message = f"The other checks could not run. {error}"
                audit.report.warnings.append(Notice("unchecked", message))
    return audit.finish()
