"""`clean`: keep a split's test set, and drop from the other parts the rows that leak."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from splitcli.arrays.types import Codes
from splitcli.checks.contamination import open_benchmarks, search
from splitcli.checks.findings import Offenders, Report
from splitcli.checks.repair import drop_leaks, locate
from splitcli.columns.names import with_real_names
from splitcli.commands.check import view_of
from splitcli.commands.derived import (
    ReadFile,
    commit_derived,
    derived_manifest,
    files_read,
    merge_rounds,
    relative,
    require_new_folder,
    require_usable,
)
from splitcli.commands.split import common_layout
from splitcli.commit import Outcome, Workspace, workspace
from splitcli.engine.plan import DROPS, Plan, Round
from splitcli.errors import InputError, UsageError, counted, listing, quote
from splitcli.formats.opening import require_same_columns
from splitcli.formats.table import Table
from splitcli.inferred import Inferred
from splitcli.manifest import Derivation, Manifest, RecordedWarning
from splitcli.options import Policy, Settings
from splitcli.pipeline.find_split import find_split
from splitcli.pipeline.scan import KeyColumns, scan_key_columns
from splitcli.pipeline.write import copy_files, with_files, write_parts
from splitcli.recipe import Dialect, Recipe
from splitcli.storage.locations import Location
from splitcli.stored import OpenParts, StoredSplit, from_manifest, open_parts
from splitcli.write.sinks import Written


def clean(
    addresses: Sequence[str],
    given: Recipe,
    policy: Policy,
    settings: Settings,
    replayed: Manifest | None = None,
) -> tuple[Outcome, Report]:
    """Clean a split, or one table. The report has the dropped rows, if `policy` asks for them."""
    given.validate_values()
    policy.validate()
    require_new_folder("clean", settings)
    for address in policy.report:
        if not address.lower().endswith(".csv"):
            raise UsageError(f"--report {quote(address)} must end in .csv: it lists dropped rows.")
    with workspace(settings) as space:
        stored = find_split(addresses, given, space.scratch, space.executor, bool(policy.against))
        require_usable(stored, space)
        how = Derivation(
            sources=relative(addresses, space.out),
            split_command=stored.recipe.command,
            given=given.given(),
            skip=policy.skip,
            against=relative(policy.against, space.out),
        )
        cleaner = _Cleaner(how, given.without("mark"), policy, space)
        rounds = [
            cleaner.clean(open_parts(stored, names, given.reading(), space.scratch, space.executor))
            for names in stored.rounds()
        ]
        manifest = merge_rounds(rounds)
        if manifest.dropped and not stored.manifest:
            manifest.warnings += _labels_left_behind(stored)
        remarks = [] if manifest.dropped else ["No row leaks, so all are kept."]
        outcome = commit_derived(manifest, cleaner.inputs, remarks, settings, space, replayed)
    return outcome, cleaner.report


@dataclass
class _Cleaner:
    """Cleans the rounds of a split in turn, and gathers what they read and dropped."""

    how: Derivation
    given: Recipe
    policy: Policy
    space: Workspace
    inputs: list[ReadFile] = field(default_factory=list)
    report: Report = field(default_factory=lambda: Report("dropped rows", rows=[]))
    written: Written = field(default_factory=dict)

    @property
    def folder(self) -> Location:
        """A dry run writes too, since the parts are checked again as they were written."""
        return self.space.folder.stage if self.space.folder else self.space.scratch / "parts"

    def clean(self, parts: OpenParts) -> Manifest:
        table = parts.table
        with table.unchanged():
            recipe, keys, codes, dropped = self._find_leaks(parts)
            dropped += self._drop_contaminated(parts, codes)
            inferred = self._inferred(parts)
            # Fewer rows can make a text rare enough to tie the rest, so look until none leaks.
            while True:
                _require_rows(parts, codes)
                manifest = derived_manifest(
                    "clean", self.how, table, recipe, inferred, keys, _plan(parts.names, codes)
                )
                manifest = with_files(manifest, self._write(parts, codes, inferred))
                more = self._drop_remaining(manifest, table, codes) if dropped else []
                if not more:
                    break
                dropped += more
            if self.policy.report:
                assert self.report.rows is not None
                self.report.rows += [rows for one in dropped for rows in locate(*one, parts)]
        self.inputs += files_read(table, self.space.out)
        manifest.warnings += _losses(parts, keys, codes)
        return manifest

    def _find_leaks(
        self, parts: OpenParts
    ) -> tuple[Recipe, KeyColumns, Codes, list[tuple[str, Offenders]]]:
        """The recipe to record, the key columns, each row's code, and the rows that leak."""
        if len(parts.names) == 1:
            recipe = with_real_names(self.given, parts.table)
            keys = scan_key_columns(parts.table, recipe, Inferred())
            return recipe, keys, np.zeros(parts.table.rows, np.int8), []
        view = view_of(parts, self.given, self.policy)
        recipe = view.recipe.without("mark", "extend", "id")
        if parts.mark:  # it stays in the rows, where it would hide their copies
            recipe = recipe.updated(ignore=(*recipe.ignore, parts.mark))
        return recipe, view.keys, *drop_leaks(view)

    def _drop_contaminated(self, parts: OpenParts, codes: Codes) -> list[tuple[str, Offenders]]:
        """Drop, in place, the rows that contain a benchmark's item, in every part but test."""
        benchmarks = open_benchmarks(self.policy.against, self.space.scratch, parts.table)
        may_drop = (codes >= 0) & (codes != parts.test)
        dropped = []
        for benchmark, _, rows, item_rows in search(parts, benchmarks) if benchmarks else []:
            self.inputs += files_read(benchmark, self.space.out)
            offenders = Offenders(rows[may_drop[rows]], item_rows[may_drop[rows]], benchmark)
            if len(offenders.rows):
                codes[offenders.rows] = DROPS["contamination"]
                dropped.append(("contamination", offenders))
        return dropped

    def _drop_remaining(
        self, written: Manifest, table: Table, codes: Codes
    ) -> list[tuple[str, Offenders]]:
        """Check the written parts, and drop in place from `codes` the rows that still leak."""
        names, space = written.part_names, self.space
        if len(names) == 1:
            return []
        stored = from_manifest(self.folder, written)
        parts = open_parts(stored, names, Dialect(), space.scratch, space.executor)
        for source in parts.table.sources:  # paths in its cells start where they did
            source.folders = table.sources[0].folders
        original = np.concatenate([np.flatnonzero(codes == at) for at in range(len(names))])
        dropped = []
        for check, (rows, counterparts, _) in drop_leaks(view_of(parts, Recipe(), self.policy))[1]:
            codes[original[rows]] = DROPS[check]
            dropped.append((check, Offenders(original[rows], original[counterparts])))
        return dropped

    def _inferred(self, parts: OpenParts) -> Inferred:
        """How the cleaned parts are to be read and checked."""
        stored, table = parts.stored, parts.table
        if stored.manifest:
            inferred = stored.manifest.inferred
        elif self.given.skip_rows or stored.marked:
            inferred = Inferred(reading=common_layout(table))
        else:
            inferred = Inferred(verbatim=True)
        has_shards = any(len(files) > 1 for files in (stored.marked, *stored.files.values()))
        return replace(
            inferred,
            sharded=inferred.sharded or has_shards,
            written_by_tasks=self.space.executor.remote,
            copied_by_tasks=False,
        )

    def _write(self, parts: OpenParts, codes: Codes, inferred: Inferred) -> Written:
        """Write the rows that are kept, in their order. A part that lost none is copied whole."""
        plain = replace(inferred, converted=False)

        def write(table: Table, plan: Plan) -> Written:
            require_same_columns(table, converting=False)
            recipe, scratch = Recipe(order="input"), self.space.scratch
            return write_parts(table, recipe, plain, plan, self.folder, scratch)

        if parts.mark:
            return write(parts.table, _plan(parts.names, codes))
        before = parts.codes_and_sizes()[0]
        for at, name in enumerate(parts.names):
            table, own = parts.only(at), codes[before == at]
            is_whole = bool((own == at).all())
            if is_whole and name in self.written:
                continue
            copied = None
            if is_whole and (inferred.verbatim or parts.stored.manifest):
                copied = copy_files(table, name, self.folder, inferred.sharded)
            self.written |= copied or write(table, Plan.of([Round(own, {name: at})]))
        return self.written


def _plan(names: Sequence[str], codes: Codes) -> Plan:
    return Plan.of([Round(codes, {name: at for at, name in enumerate(names)})])


def _require_rows(parts: OpenParts, codes: Codes) -> None:
    before = parts.codes_and_sizes()[0]
    for at, name in enumerate(parts.names):
        if not (codes == at).any():
            checks = [check for check, code in DROPS.items() if (codes[before == at] == code).any()]
            raise InputError(
                f"{name} would be empty: all its rows fail {listing(checks)}. To keep some, leave "
                "a check out with --skip. Or split the rows again, as `splitcli check` suggests."
            )


def _losses(parts: OpenParts, keys: KeyColumns, codes: Codes) -> list[RecordedWarning]:
    """Warnings if train lost a class, or most of its rows."""
    before, sizes = parts.codes_and_sizes()
    train, warnings = parts.names[0], []
    if (labels := keys.labels) and labels.strata.along is None:
        had, has = (labels.strata.table(each, len(sizes))[:, 0] for each in (before, codes))
        if lost := [labels.names[at] for at in np.flatnonzero((had > 0) & (has == 0))]:
            message = f"{train} lost every row of {counted(len(lost), 'class')}: {listing(lost)}."
            warnings.append(RecordedWarning("class-lost", message))
    if 2 * (kept := int(np.count_nonzero(codes == 0))) < sizes[0]:
        message = f"{train} keeps only {kept:,} of its {counted(sizes[0], 'row')}."
        warnings.append(RecordedWarning("most-dropped", message))
    return warnings


def _labels_left_behind(stored: StoredSplit) -> list[RecordedWarning]:
    """A warning if a file such as X_train.csv has its labels beside it, in y_train.csv."""
    for file in stored.locations:
        labels = re.sub(r"(?i)(?<![a-z])x(?![a-z])", "y", file.name)
        if labels != file.name and (file.parent / labels).exists():
            message = (
                f"{file.parent / labels} was not cleaned, so its rows no longer line up. Join the "
                "labels to the features, and clean those files."
            )
            return [RecordedWarning("labels-left", message)]
    return []
