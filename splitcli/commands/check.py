"""`check`: run every check on each round of a split, and gather the findings in a report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import msgspec
import numpy as np

from splitcli.checks import (  # noqa: F401  (they register)
    categories,
    classes,
    distributions,
    features,
    interpolation,
    leaks,
    places,
    scores,
)
from splitcli.checks.contamination import WHY, contamination, open_benchmarks, search
from splitcli.checks.files import INTEGRITY_WHY, integrity
from splitcli.checks.findings import SEVERITIES, Finding, NotChecked, PartSummary, Report, Unchecked
from splitcli.checks.repair import LEAK_CHECKS, drop_leaks, locate
from splitcli.checks.scanned import ScannedTable
from splitcli.checks.suggestions import unused_folder
from splitcli.checks.view import REGISTRY, SplitView
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, UsageError, without_secrets
from splitcli.executors import Threads, executor_for
from splitcli.expressions import stored_columns
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.inferred import Inferred
from splitcli.options import CHECKS, Policy, Settings
from splitcli.parts import Part
from splitcli.pipeline.command_line import command_line
from splitcli.pipeline.describe import period_of
from splitcli.pipeline.find_split import find_split
from splitcli.recipe import COLUMN_OPTIONS, Recipe
from splitcli.storage.locations import temporary_folder
from splitcli.stored import OpenParts, StoredSplit, open_parts

_MOST_SHOWN_CLASSES = 12
_MOST_SAMPLED_FOLDS = 5
_MOST_DETAILED_FOLDS = 10  # whose findings get examples and plots, beside the sampled ones


def check_files(
    addresses: Sequence[str], given: Recipe, policy: Policy, settings: Settings
) -> Report:
    """Check the split that a folder holds, or that two or three files make."""
    given.validate_values()
    subject = without_secrets(" ".join(addresses))
    audit = Audit(subject, policy, _clean_command(addresses, given, policy))
    with executor_for(settings.cluster, settings.progress) as executor, temporary_folder() as kept:
        stored = find_split(addresses, given, kept, executor, bool(policy.against))
        audit.report.warnings += stored.notices
        audit.run("integrity", INTEGRITY_WHY, partial(integrity, stored))
        is_damaged = bool(audit.report.findings)
        audit.sample_folds(stored.rounds())
        if not is_damaged and (names := _parts_of_one_table(stored, audit)):
            parts = open_parts(stored, names, given.reading(), kept, executor)
            audit.examine(parts, given.without("mark"), stored.rounds())
        else:
            _examine_each_round(audit, stored, given, executor, is_damaged)
    return audit.finish(settings.strict)


def _parts_of_one_table(stored: StoredSplit, audit: Audit) -> list[Part]:
    """The parts to open, if one table can stand for every fold."""
    if stored.round_count == 1:
        return []
    if stored.marked:
        return stored.rounds()[0]
    # A train's checksum shows that it is as we wrote it. Its lines are known only by reading it.
    is_vouched_for = "integrity" in audit.report.checks and stored.trains_are_other_vals
    needs_lines = audit.report.rows is not None or bool(audit.policy.against)
    if is_vouched_for and not needs_lines:
        return [name for name in stored.files if not name.is_train_of_fold]
    return []


def _examine_each_round(
    audit: Audit, stored: StoredSplit, given: Recipe, executor: Threads, is_damaged: bool
) -> None:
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


def _clean_command(addresses: Sequence[str], given: Recipe, policy: Policy) -> str:
    flags = [word for path in policy.against for word in ("--against", path)]
    flags += [word for name in policy.skip if name in LEAK_CHECKS for word in ("--skip", name)]
    recipe = given.updated(command="clean")
    return without_secrets(command_line(recipe, addresses, *flags, "-o", unused_folder("cleaned")))


class Audit:
    """Call `examine` for each round of a split, and then `finish`."""

    def __init__(self, subject: str, policy: Policy, clean_command: str | None = None) -> None:
        """`clean_command` is offered as a fix. Tables in memory have none."""
        policy.validate()
        self.policy = policy
        self.report = Report(subject)
        if any(address.lower().endswith(".csv") for address in policy.report):
            self.report.rows = []
        self.clean_command = clean_command
        self.unchecked = {"integrity": Unchecked("integrity", "tables in memory have no files")}
        self._detailed_folds = 0

    def sample_folds(self, rounds: Sequence[Sequence[Part]]) -> None:
        """Of many folds, choose a few evenly spaced ones for the checks on a sample."""
        if len(rounds) > _MOST_SAMPLED_FOLDS:
            chosen = np.linspace(0, len(rounds) - 1, _MOST_SAMPLED_FOLDS).astype(int)
            self.report.sampled_folds = [str(rounds[at][0].fold) for at in chosen]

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

    def examine(
        self, parts: OpenParts, given: Recipe, folds: Sequence[Sequence[Part]] = ()
    ) -> None:
        """Run the checks on one round, or on several `folds` that are all in the parts' table.

        `given` is what the user adds to the split's own recipe.
        """
        report = self.report
        rounds = [parts.round(names) for names in folds] or [parts]
        with parts.table.unchanged(), temporary_folder() as scratch:
            scanned = _scan(rounds[0], given, self.policy) if len(parts.names) > 1 else None
            benchmarks = open_benchmarks(self.policy.against, scratch, parts.table)
            found = cache(partial(search, parts, benchmarks))
            fix = self.clean_command or "Drop these rows."
            for one in rounds:
                first_finding = len(report.findings)
                if scanned:
                    self._compare_parts(one, scanned)
                self.run("contamination", WHY, partial(contamination, one, found, fix))
                for finding in report.findings[first_finding:]:
                    if report.rows is not None and finding.offenders:
                        report.rows += locate(finding.check, finding.offenders, one)
                    finding.offenders = None  # they number the rows of a table that will be closed
            if scanned is None:
                self._note_one_table(parts)
            else:
                notices = [*parts.table.notices(), *scanned.keys.notices, *report.warnings]
                report.warnings = list({notice.code: notice for notice in notices}.values())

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

    def _compare_parts(self, parts: OpenParts, scanned: ScannedTable) -> None:
        report, first_finding = self.report, len(self.report.findings)
        is_sampled = not report.sampled_folds or parts.names[0].fold in report.sampled_folds
        shows_details = is_sampled or self._detailed_folds < _MOST_DETAILED_FOLDS
        view = SplitView(parts, scanned, is_sampled, shows_details)
        for name in CHECKS:
            if name in REGISTRY and (view.is_sampled or not REGISTRY[name].is_sampled):
                self.run(name, REGISTRY[name].why, partial(REGISTRY[name].run, view))
        found = report.findings[first_finding:]
        if any(finding.examples for finding in found):
            self._detailed_folds += 1
        self._offer_to_clean(view, found)
        report.parts |= {name: _summary(view, at) for at, name in enumerate(view.names)}
        report.plots = report.plots or view.plots
        if "sample" in vars(view) and len(view.sample) < view.table.rows:
            report.sampled = len(view.sample)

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
        if check not in {*REGISTRY, "integrity", "contamination"}:
            raise LookupError(f"{check} is not registered: import its file in commands/check.py.")
        if check in self.policy.skip:
            return Unchecked(check, "it was left out with --skip")
        if not self.policy.runs(check):
            return Unchecked(check, "it fits a model, so it runs only when asked", "--deep")
        return self.unchecked.get(check, Unchecked(check, "the parts could not be read"))


def view_of(parts: OpenParts, given: Recipe, policy: Policy) -> SplitView:
    """Scan some parts under their manifest's recipe, with what the user gave on top of it."""
    return SplitView(parts, _scan(parts, given, policy))


def _scan(parts: OpenParts, given: Recipe, policy: Policy) -> ScannedTable:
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
    return ScannedTable(parts, recipe, known, policy)


def _is_everywhere(parts: OpenParts, recipe: Recipe, option: str) -> bool:
    """Whether every part has an option's columns. The target need only be in train."""
    named = getattr(recipe, option) or ()
    needed = set(stored_columns([named] if isinstance(named, str) else named, parts.table.columns))
    sources = parts.table.sources[:1] if option == "target" else parts.table.sources
    return all(needed <= set(source.columns) for source in sources)


def _summary(view: SplitView, part: int) -> PartSummary:
    labels, counts, times = view.keys.labels, view.class_counts, view.keys.times
    shown_counts = None
    if labels and counts is not None and view.is_sampled:
        largest = counts.sum(axis=1).argsort()[-_MOST_SHOWN_CLASSES:]
        shown = largest[view.scanned.class_ranks[largest].argsort()].tolist()
        shown_counts = {labels.names[at]: int(counts[at, part]) for at in shown}
    return PartSummary(
        view.sizes[part], shown_counts, period_of(times, view.codes == part) if times else None
    )
