"""Running the checks."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from splitcli import manifest as manifests
from splitcli.checks.finding import SEVERITIES, NotChecked, Report, Unchecked
from splitcli.checks.policy import CHECKS, Policy
from splitcli.checks.view import View
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, UsageError, without_secrets
from splitcli.executors import Progress, executor_for
from splitcli.formats.derived import stored_columns
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.pipeline.describe import time_range
from splitcli.pipeline.locating import find_stored
from splitcli.pipeline.stored import Parts, Stored, open_parts
from splitcli.recipe import COLUMN_OPTIONS, Recipe
from splitcli.rules import validate_needs, validate_values
from splitcli.storage.places import temporary_folder


class Audit:
    def __init__(self, subject: str, policy: Policy) -> None:
        policy.validate()
        self.policy, self.report = policy, Report(subject)
        self.reasons: dict[str, Unchecked] = {}

    def run(self, check: str, subject: View | Stored) -> None:
        if not self.policy.runs(check):
            return
        module = CHECKS[check]
        try:
            found = [replace(f, check=check, why=module.WHY) for f in module.run(subject)]
        except NotChecked as lack:
            if check in self.policy.fail_on and lack.flag:
                raise UsageError(f"--fail-on {check} has no effect without {lack.flag}.") from None
            self.reasons.setdefault(check, Unchecked(check, lack.reason, lack.flag))
            return
        self.report.findings += found
        if check not in self.report.checks:
            self.report.checks.append(check)

    def examine(self, parts: Parts, meant: Recipe, given: Recipe, rounds: int) -> None:
        """`meant` is what the split set out to do, and `given` what the user adds to that."""
        refuse_idle_reading_options(parts.table, given.given())
        recipe, report = _merged(meant, with_real_names(given, parts.table), parts), self.report
        with parts.table.unchanged():
            view = View(parts, recipe, rounds, self.policy.runs, self.policy.tolerance)
            for check in CHECKS:
                if check != "integrity":
                    self.run(check, view)
        report.parts |= {name: _described(view, at) for at, name in enumerate(view.names)}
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
        report.not_checked = [self._why_not(name) for name in CHECKS if name not in report.checks]
        return report

    def _why_not(self, check: str) -> Unchecked:
        if check in self.policy.skip:
            return Unchecked(check, "it was left out with --skip")
        if not self.policy.runs(check):
            return Unchecked(check, "it fits a model, so it runs only when asked", "--deep")
        if check == "integrity":
            return Unchecked(check, "there is no manifest to hold the files against")
        return self.reasons.get(check, Unchecked(check, "the parts could not be read"))


def _merged(meant: Recipe, given: Recipe, parts: Parts) -> Recipe:
    """A column of the manifest's that some part has lost is for `schema` to report."""
    options, everywhere = meant.given(), [set(source.columns) for source in parts.table.sources]
    for option in COLUMN_OPTIONS:
        names = options.get(option, [])
        sources = everywhere[:1] if option == "target" else everywhere
        stored = set(
            stored_columns([names] if isinstance(names, str) else names, parts.table.columns)
        )
        if not all(stored <= held for held in sources):
            del options[option]
    inferred = deepcopy(meant.inferred)
    for option, found in (
        ("time", "time_reading"),
        ("time_format", "time_reading"),
        ("bins", "labels"),
        ("target", "survey"),
        ("ignore", "survey"),
    ):
        if getattr(given, option) not in (None, (), getattr(meant, option)):
            inferred.pop(found, None)
    kept = {"command": meant.command, "algorithm": meant.algorithm, "inferred": inferred}
    recipe = Recipe.of({**options, **given.given(), **kept})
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
