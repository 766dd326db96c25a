"""`check`: run every check on each round of a split, and gather the findings in a report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from splitcli.checks import classes, distributions, features, leaks, scores  # noqa: F401  (they register)
from splitcli.checks.contamination import WHY, contamination, open_benchmarks
from splitcli.checks.files import INTEGRITY_WHY, integrity
from splitcli.checks.findings import SEVERITIES, Finding, NotChecked, PartSummary, Report, Unchecked
from splitcli.checks.repair import LEAK_CHECKS, drop_leaks, locate
from splitcli.checks.suggestions import unused_folder
from splitcli.checks.view import REGISTRY, SplitView
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, UsageError, without_secrets
from splitcli.executors import executor_for
from splitcli.expressions import stored_columns
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.inferred import Inferred
from splitcli.options import CHECKS, Policy, Settings
from splitcli.pipeline.command_line import command_line
from splitcli.pipeline.describe import period_of
from splitcli.pipeline.find_split import find_split
from splitcli.recipe import COLUMN_OPTIONS, Recipe
from splitcli.storage.places import temporary_folder
from splitcli.stored import OpenParts, open_parts

_MOST_SHOWN_CLASSES = 12


def check_files(
    addresses: Sequence[str], given: Recipe, policy: Policy, settings: Settings
) -> Report:
    """Check the split that a folder holds, or that two or three files make."""
    given.validate_values()
    audit = Audit(without_secrets(" ".join(addresses)), policy)
    with executor_for(settings.cluster, settings.progress) as executor, temporary_folder() as kept:
        stored = find_split(addresses, given, kept, executor, bool(policy.against))
        audit.report.warnings += stored.notices
        audit.clean_command = _clean_command(addresses, given, policy)
        audit.run("integrity", INTEGRITY_WHY, partial(integrity, stored))
        is_damaged = bool(audit.report.findings)
        for names in stored.rounds():
            readable = list(filter(stored.is_present, names)) if is_damaged else names
            if len(readable) < min(2, len(names)):
                continue
            try:
                with temporary_folder() as scratch:
                    parts = open_parts(stored, readable, given.reading(), scratch, executor)
                    audit.examine(parts, given.without("mark"))
            except InputError as error:
                if not is_damaged:
                    raise
                message = f"The other checks could not run. {error}"
                audit.report.warnings.append(Notice("unchecked", message))
    return audit.finish(settings.strict)


def _clean_command(addresses: Sequence[str], given: Recipe, policy: Policy) -> str:
    flags = [word for path in policy.against for word in ("--against", path)]
    flags += [word for name in policy.skip if name in LEAK_CHECKS for word in ("--skip", name)]
    recipe = given.updated(command="clean")
    return without_secrets(command_line(recipe, addresses, *flags, "-o", unused_folder("cleaned")))


class Audit:
    """Call `examine` for each round of a split, and then `finish`."""

    def __init__(self, subject: str, policy: Policy) -> None:
        policy.validate()
        self.policy = policy
        self.report = Report(subject)
        if any(address.lower().endswith(".csv") for address in policy.report):
            self.report.rows = []
        self.clean_command: str | None = None  # tables in memory have none
        self.unchecked = {"integrity": Unchecked("integrity", "tables in memory have no files")}

    def run(self, check: str, why: str, findings: Callable[[], Iterator[Finding]]) -> None:
        if not self.policy.runs(check):
            return
        try:
            self.report.findings += [replace(one, check=check, why=why) for one in findings()]
        except NotChecked as lack:
            if check in self.policy.fail_on and lack.flag:
                raise UsageError(f"--fail-on {check} has no effect without {lack.flag}.") from None
            self.unchecked[check] = Unchecked(check, lack.reason, lack.flag)
            return
        if check not in self.report.checks:
            self.report.checks.append(check)

    def examine(self, parts: OpenParts, given: Recipe) -> None:
        """Run the checks on one round. `given` is what the user adds to the split's own recipe."""
        first_finding = len(self.report.findings)
        with parts.table.unchanged(), temporary_folder() as scratch:
            view = view_of(parts, given, self.policy) if len(parts.names) > 1 else None
            if view:
                self._compare_parts(view)
            benchmarks = open_benchmarks(self.policy.against, scratch, parts.table)
            fix = self.clean_command or "Drop these rows."
            self.run("contamination", WHY, partial(contamination, parts, benchmarks, fix))
            if view is None:
                self._note_one_table(parts)
            for finding in self.report.findings[first_finding:]:
                if self.report.rows is not None and finding.offenders:
                    self.report.rows += locate(finding.check, finding.offenders, parts)
                finding.offenders = None  # they number the rows of a table that is now closed

    def _note_one_table(self, parts: OpenParts) -> None:
        parts.table.scan([])
        self.report.parts[parts.names[0]] = PartSummary(parts.table.rows, None, None)
        self.report.warnings += parts.table.notices()
        self.unchecked = {
            name: Unchecked(name, "there is one table, and no parts to compare")
            for name in REGISTRY
        } | self.unchecked

    def _offer_to_clean(self, view: SplitView, findings: Sequence[Finding]) -> None:
        """Another program's test set may be published, so keep it if that leaves enough rows."""
        found = [one for one in findings if one.check in LEAK_CHECKS and one.severity != "note"]
        if not found or not self.clean_command or view.parts.stored.is_drawn_by_us:
            return
        codes, dropped = drop_leaks(view)
        kept = np.bincount(codes[codes >= 0], minlength=len(view.sizes))
        if dropped and (2 * kept >= view.sizes).all():
            for finding in found:
                if finding.check != "time-order" or finding.severity == "fail":
                    finding.fix, finding.alternative = self.clean_command, finding.fix

    def _compare_parts(self, view: SplitView) -> None:
        report, first_finding = self.report, len(self.report.findings)
        for name in CHECKS:
            if name in REGISTRY:
                self.run(name, REGISTRY[name].why, partial(REGISTRY[name].run, view))
        self._offer_to_clean(view, report.findings[first_finding:])
        report.parts |= {name: _summary(view, at) for at, name in enumerate(view.names)}
        report.plots = report.plots or view.plots
        if "sample" in vars(view) and len(view.sample) < view.table.rows:
            report.sampled = len(view.sample)
        notices = [*view.table.notices(), *view.keys.notices, *report.warnings]
        report.warnings = list({notice.code: notice for notice in notices}.values())

    def finish(self, strict: bool) -> Report:
        def fails(finding: Finding) -> bool:
            if finding.check in self.policy.fail_on:
                return finding.severity != "note" or finding.check == "size"
            return finding.severity == "fail" or (finding.severity == "warn" and strict)

        report = self.report
        report.findings.sort(key=lambda one: (not fails(one), SEVERITIES.index(one.severity)))
        report.failing = list(filter(fails, report.findings))
        report.checks.sort(key=CHECKS.index)
        report.not_checked = [self._why_not(name) for name in CHECKS if name not in report.checks]
        return report

    def _why_not(self, check: str) -> Unchecked:
        if check in self.policy.skip:
            return Unchecked(check, "it was left out with --skip")
        if not self.policy.runs(check):
            return Unchecked(check, "it fits a model, so it runs only when asked", "--deep")
        return self.unchecked.get(check, Unchecked(check, "the parts could not be read"))


def view_of(parts: OpenParts, given: Recipe, policy: Policy) -> SplitView:
    """Scan some parts under their manifest's recipe, with what the user gave on top of it."""
    table, meant, manifest = parts.table, parts.stored.recipe, parts.stored.manifest
    refuse_idle_reading_options(table, given.given())
    given = with_real_names(given, table)
    # A column of the manifest's that some part has lost is for `schema` to report.
    lost = [option for option in COLUMN_OPTIONS if not _is_everywhere(parts, meant, option)]
    recipe = meant.without(*lost).updated(**given.given())
    recipe.validate_needs(given.given(), recipe.given())

    known = manifest.inferred if manifest else Inferred()
    changed = {name for name in given.given() if getattr(given, name) != getattr(meant, name)}
    if changed & {"time", "time_format"}:
        known = msgspec.structs.replace(known, time_reading=None)
    if "bins" in changed:
        known = msgspec.structs.replace(known, labels={})
    if changed & {"target", "ignore"}:
        known = msgspec.structs.replace(known, survey=None)
    return SplitView(parts, recipe, known, policy)


def _is_everywhere(parts: OpenParts, recipe: Recipe, option: str) -> bool:
    """Whether every part has an option's columns. The target need only be in train."""
    named = getattr(recipe, option) or ()
    needed = set(stored_columns([named] if isinstance(named, str) else named, parts.table.columns))
    sources = parts.table.sources[:1] if option == "target" else parts.table.sources
    return all(needed <= set(source.columns) for source in sources)


def _summary(view: SplitView, part: int) -> PartSummary:
    labels, counts, times = view.keys.labels, view.class_counts, view.keys.times
    shown_counts = None
    if labels and counts is not None:
        largest = set(counts.sum(axis=1).argsort()[-_MOST_SHOWN_CLASSES:].tolist())
        shown = [at for at in labels.shown_order().tolist() if at in largest]
        shown_counts = {labels.names[at]: int(counts[at, part]) for at in shown}
    return PartSummary(
        view.sizes[part], shown_counts, period_of(times, view.codes == part) if times else None
    )
