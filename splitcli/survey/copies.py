"""Copies: rows that are equal but for row ids, spelling or the target.

Rows of a few categories are equal by chance, so a way of comparing counts only if it finds far
more equal pairs than chance explains. The cost is one pass over a few telling columns, and a
second look at the rows that agree on them.
"""

import re
from collections.abc import Sequence
from functools import partial
from math import exp, lgamma, log, prod, sqrt
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.hashing import combine, hash_words, mix
from splitcli.arrays.sorting import components_by_hash, merge_components, run_starts, tied_rows
from splitcli.arrays.types import Array, Hashes, RowIds
from splitcli.columns.identity import Comparison, Probe, choose_probe, identical, loosely
from splitcli.columns.profile import Profile
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.inferred import CopyRule
from splitcli.survey.sample import Sample, is_opaque
from splitcli.survey.text_probe import guess_text_probe

_ROW_NAME = re.compile(r"(?i)row[\W_]?(names?|num(ber)?)|s(erial|r|l)?[\W_]*no\W*")
_TIMES_CHANCE = 4  # columns depend on each other, so chance is more than they suggest one by one
_FALSE_ALARMS = 0.01


class Copies(NamedTuple):
    """Sets of rows. Each is the first row of every row's set, or None if all rows are alone."""

    identical: RowIds | None = None  # cell for cell
    but_for_ids: RowIds | None = None
    near: RowIds | None = None  # whatever the spelling; it holds the other two


def is_row_id(column: Profile) -> bool:
    """Whether it only names its row: a counter, a UUID, `rownames`."""
    if column.has_decimals:
        return False
    is_named = bool(_ROW_NAME.fullmatch(column.name.strip())) and column.distinct_share >= 0.5
    return is_named or column.is_id


def largest_set(rows: int) -> int:
    """The most rows that the survey ties together. More than that share a common value."""
    return max(min(10, rows // 3), rows // 10)


def _equal_pairs(values: Array) -> int:
    counts = np.diff(np.flatnonzero(run_starts(np.sort(values))), append=len(values))
    return int(counts @ (counts - 1)) // 2


def _pairs_within(component_ids: RowIds) -> int:
    sizes = np.bincount(component_ids)
    return int(sizes @ (sizes - 1)) // 2


def is_unique_wording(column: Profile) -> bool:
    """Whether it holds texts or words so varied that two rows never share one by chance."""
    is_wording = column.numbers is None and not column.is_date
    is_varied = column.distinct_share >= (0.95 if column.filled >= 30 else 0.5)
    return column.is_text or (
        is_wording and is_varied and (column.words > 1.5 or column.filled >= 20)
    )


def _collision_rate(column: Profile) -> float:
    """The chance that two unrelated rows have the same value."""
    rows = len(column.codes)
    # Short names, such as those of towns, repeat by chance however many there are.
    is_long = column.is_text or column.mean_bytes >= 12 or rows < 30
    if is_unique_wording(column) and is_long and 10 * column.filled >= 9 * rows:
        return 0.0
    return (_equal_pairs(column.codes) + 1) / (rows * (rows - 1) // 2 + 1)


def _pairs_if_independent(sample: Sample, names: Sequence[str]) -> float:
    """The equal pairs to expect in the table if each column were shuffled on its own."""
    if any(name in sample.blobs for name in names):
        return 0.0
    rates = [_collision_rate(sample.columns[name]) for name in names if name in sample.columns]
    return sample.table.rows**2 / 2 * prod(rates)


def _pairs_by_near_misses(sample: Sample, names: Sequence[str]) -> float:
    """The equal pairs to expect from how many pairs differ in just one column.

    Where columns depend on each other, chance makes many more near misses than matches.
    """
    short = [name for name in names if name in sample.columns and name not in sample.long]
    columns = list(sample.spread(short).values())
    if len(columns) < 2:
        return 0.0
    hashes = [mix(column.hashes() + np.uint64(at)) for at, column in enumerate(columns)]
    whole = np.sum(hashes, axis=0)
    matches, expected = _equal_pairs(whole), 0.0
    for column, own in zip(columns, hashes, strict=True):
        rate = _collision_rate(column)
        if rate < 0.7:
            near_misses = _equal_pairs(whole - own) - matches
            at_least = near_misses - 2 * sqrt(near_misses)  # a few are only the sample's noise
            expected = max(expected, at_least * rate / (1 - rate))
    return expected * (sample.table.rows / len(sample.rows)) ** 2


def _is_beyond_chance(pairs: int, sample: Sample, names: Sequence[str]) -> bool:
    expected = _pairs_if_independent(sample, names)
    if expected == 0:
        return True
    mean = _TIMES_CHANCE * max(expected, _pairs_by_near_misses(sample, names))
    if pairs <= mean:
        return False
    # A bound on the tail of the Poisson distribution.
    tail = exp(pairs * log(mean) - mean - lgamma(pairs + 1)) / (1 - mean / (pairs + 1))
    return tail < _FALSE_ALARMS


def repeat_by_chance(sample: Sample, names: Sequence[str], component_ids: RowIds) -> bool:
    """Whether chance explains the rows that are equal in these columns, as in a few categories."""
    return not _is_beyond_chance(_pairs_within(component_ids), sample, names)


def _without(names: Sequence[str], rule: CopyRule) -> list[str]:
    left_out = {*rule.row_ids, *rule.target}
    return [name for name in names if name not in left_out]


def plausible_rules(sample: Sample, names: Sequence[str], target: Sequence[str]) -> list[CopyRule]:
    """The ways to compare rows that chance does not swamp, loosest first. The last is all cells."""
    targets = tuple(name for name in names if name in target)
    ids = [
        column
        for name, column in sample.columns.items()
        if name in names and name not in target and is_row_id(column)
    ]
    every_id = tuple(column.name for column in ids)
    # A column of distinct words, such as addresses, may be all that the row says.
    certain = tuple(one.name for one in ids if one.is_named_id or one.numbers is not None)
    rules = [
        CopyRule(row_ids, labels) for row_ids in (every_id, certain) for labels in (targets, ())
    ]
    plausible = [
        rule
        for rule in dict.fromkeys(rules)
        if rule != CopyRule()
        and _without(names, rule)
        and _pairs_if_independent(sample, _without(names, rule)) < sample.table.rows
    ]
    return [*plausible, CopyRule()]


def _loosely(table: Table, names: Sequence[str]) -> Comparison:
    """Whatever the case, spaces and spelling of numbers. Bytes, times and float32 have but one."""
    comparison = loosely(table, names)
    opaque = set()
    for name in names:
        kind, *others = {source.types.get(name) for source in table.sources}
        if kind is None or others:
            continue
        if is_opaque(kind) or pa.types.is_temporal(kind) or pa.types.is_float32(kind):
            opaque.add(name)
    return comparison._replace(as_stored={*comparison.as_stored, *opaque})


def _row_hashes(comparisons: Sequence[Comparison], batch: Batch) -> list[Hashes]:
    """An array of shape (rows,) for each comparison: uint64 for the first, and uint32 for the rest.

    The rest only tell apart rows that agree in the first, for which 32 bits are enough.
    """
    first, *rest = (
        comparison.hashes(1, batch)[:, 0] if comparison.columns else np.zeros(batch.rows, np.uint64)
        for comparison in comparisons
    )
    return [first, *((hashes >> 32).astype(np.uint32) for hashes in rest)]


def _column_blocks(names: Sequence[str], rules: Sequence[CopyRule]) -> list[list[str]]:
    """The columns in blocks that no rule parts. The first has those that every rule compares."""
    blocks: dict[tuple[CopyRule, ...], list[str]] = {(): []}
    for name in names:
        left_out_by = tuple(rule for rule in rules if not _without([name], rule))
        blocks.setdefault(left_out_by, []).append(name)
    return list(blocks.values())


class _Suspects:
    """The rows that may be copies under the loosest rule, and how they differ under the others.

    The suspects are grouped once, by the columns that every rule compares. Any stricter
    comparison can only divide those sets, and most divide none.
    """

    def __init__(
        self, table: Table, names: Sequence[str], rules: Sequence[CopyRule], probe: Probe | None
    ) -> None:
        self.table = table
        blocks = _column_blocks(names, rules)
        if probe is None or not set(probe.columns) <= set(blocks[0]):
            probe = choose_probe(table, _loosely(table, blocks[0]))
            table.scan([probe.reader if probe else None])
        self.rows = probe.suspects() if probe else np.arange(table.rows, dtype=np.int32)
        self._dividing: list[tuple[Comparison, Hashes]] = []
        self._divided: dict[tuple[int, ...], RowIds] = {}  # by the positions in `_dividing`
        if not len(self.rows):
            return

        comparisons = [_loosely(table, block) for block in blocks]
        comparisons += [identical(table, block) for block in blocks]
        batches = table.read(names, partial(_row_hashes, comparisons), self.rows if probe else None)
        by_comparison = map(np.concatenate, zip(*batches, strict=True))
        self._loosest = self._divided[()] = components_by_hash(next(by_comparison)[:, None])
        for comparison, hashes in zip(comparisons[1:], by_comparison, strict=True):
            if not np.array_equal(hashes.take(self._loosest), hashes):
                self._dividing.append((comparison, hashes))

    def _components(self, rule: CopyRule, is_exact: bool) -> RowIds:
        """The suspects' component ids under a rule, by their loose or their exact cells."""
        used = tuple(
            at
            for at, (comparison, _) in enumerate(self._dividing)
            if _without(comparison.columns, rule) and (is_exact or comparison.spelling == "loose")
        )
        if used not in self._divided:
            hashes = [hash_words(self._loosest)[0], *(self._dividing[at][1] for at in used)]
            self._divided[used] = components_by_hash(combine(hashes)[:, None])
        return self._divided[used]

    def sets(self, rule: CopyRule, exactly_by: CopyRule | None = None) -> RowIds | None:
        """Each row's first equal row, by the rule or else by the exact cells under a stricter one.

        Rows that the rule puts in too large a set share a common value, and are not tied.
        """
        if not len(self.rows):
            return None
        component_ids = self._components(exactly_by or rule, is_exact=exactly_by is not None)
        if rule != CopyRule():
            loose = self._components(rule, is_exact=False)
            is_common = np.bincount(loose) > largest_set(self.table.rows)
            if is_common.any():
                alone = np.arange(len(loose), dtype=np.int32)
                component_ids = np.where(is_common[loose], alone, component_ids)
        if not tied_rows(component_ids).any():
            return None
        in_table = np.arange(self.table.rows, dtype=np.int32)
        in_table[self.rows] = self.rows[component_ids]
        return in_table

    def copies(self, rule: CopyRule) -> Copies:
        same = self.sets(CopyRule(), exactly_by=CopyRule())
        but_for_ids = self.sets(rule, exactly_by=CopyRule(rule.row_ids)) if rule.row_ids else None
        near = merge_components(
            self.sets(CopyRule()), self.sets(rule) if rule != CopyRule() else None
        )
        return Copies(
            same, but_for_ids, merge_components(merge_components(near, same), but_for_ids)
        )


def _with_stricter(rules: Sequence[CopyRule]) -> list[CopyRule]:
    stricter = [CopyRule(rule.row_ids) for rule in rules]
    return list(dict.fromkeys([*rules, *stricter, CopyRule()]))


def find_copies(
    sample: Sample, names: Sequence[str], target: Sequence[str], probe: Probe | None
) -> tuple[CopyRule, Copies]:
    """The loosest rule whose matches are not chance, and the copies under it."""
    rules = plausible_rules(sample, names, target)
    suspects = _Suspects(sample.table, names, _with_stricter(rules), probe)
    for rule in rules[:-1]:
        sets = suspects.sets(rule)
        if sets is None or _is_beyond_chance(_pairs_within(sets), sample, _without(names, rule)):
            return rule, suspects.copies(rule)
    return CopyRule(), suspects.copies(CopyRule())


def copies_by_rule(
    table: Table, names: Sequence[str], rule: CopyRule, probe: Probe | None
) -> Copies:
    return _Suspects(table, names, _with_stricter([rule]), probe).copies(rule)


def guess_probe(table: Table, names: Sequence[str], target: Sequence[str]) -> Probe | None:
    """A probe for the first scan, on columns that the first rows show to be no row ids.

    It only saves a scan: `find_copies` chooses another if this one does not suit.
    """

    def is_usable(name: str) -> bool:
        assert table.head
        cells = table.head.columns([name])[0][:500]
        if cells.type.num_fields or cells.nbytes > 200 * len(cells):  # too long to be an id
            return True
        return not is_row_id(Profile.of(name, cells, table.expected_rows))

    features = [name for name in names if name not in target]
    if not features:
        return None
    on_texts = guess_text_probe(table, features)
    return on_texts or choose_probe(table, _loosely(table, features), is_usable)
