"""One round of a split as the checks see it: a table, and a part for each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import distinct
from splitcli.arrays.types import Counts, Mask, RowIds
from splitcli.checks.findings import Finding, NotChecked, Plot, RowPair
from splitcli.checks.scanned import ScannedTable
from splitcli.checks.suggestions import Suggestions
from splitcli.columns.profile import SAMPLE_ROWS, Profile, sample_size
from splitcli.engine.seeded import sample_of
from splitcli.errors import quote
from splitcli.parts import Part
from splitcli.pipeline.dependence import too_many_repeats
from splitcli.stored import OpenParts
from splitcli.survey.survey import Ties

FALSE_ALARMS = 0.005  # the chance that one statistical check fires on an honest split
_EXAMPLES = 3
_SHOWN_COLUMNS, _SEARCHED_COLUMNS = 12, 200
_LEAST_SAMPLED_ROWS = 50  # of each part, for folds to share a sample


class Crossing(NamedTuple):
    """Rows of a later part, each with a row of an earlier part that it is tied to."""

    pair: tuple[int, int]
    rows: RowIds
    twins: RowIds


class Check(NamedTuple):
    why: str  # why its findings matter
    run: Callable[[SplitView], Iterator[Finding]]
    is_sampled: bool  # whether it judges by a sample of the rows and, of many folds, by a few


REGISTRY: dict[str, Check] = {}
CheckFunction = Callable[["SplitView"], Iterator[Finding]]


def check(
    name: str, why: str, is_sampled: bool = False
) -> Callable[[CheckFunction], CheckFunction]:
    """Register a function as the check of that name, which `options.CHECKS` must list too."""

    def register(run: CheckFunction) -> CheckFunction:
        REGISTRY[name] = Check(why, run, is_sampled)
        return run

    return register


class SplitView:
    """One round of a split: a table, a part for each row, and what the checks ask of them.

    Parts are known by their position in `names`, and train is 0. `codes` has each row's part.
    """

    def __init__(
        self,
        parts: OpenParts,
        scanned: ScannedTable,
        is_sampled: bool = True,
        shows_details: bool = True,
    ) -> None:
        self.parts = parts
        self.scanned = scanned
        self.names = parts.names
        self.table = scanned.table
        self.recipe = scanned.recipe
        self.policy = scanned.policy
        self.columns = scanned.columns
        self.compared = scanned.compared
        self.survey = scanned.survey
        self.codes, self.sizes = parts.codes_and_sizes()
        self.structure = scanned.structures.of(self.codes)
        self.keys = replace(scanned.keys, times=scanned.keys.times or self.structure.times)
        self.fixes = Suggestions(
            parts, self.recipe, self.sizes, self.keys, self.structure, self._duplicates_for_a_fix
        )
        # The chance of a false alarm that one check may take on one pair of parts.
        self.chance = FALSE_ALARMS / (parts.stored.round_count * (len(self.names) - 1))
        self.plots: list[Plot] = []
        self.is_sampled = is_sampled  # whether the checks on a sample look at this round
        self.shows_details = (
            shows_details  # examples and plots, which cost a read of the table each
        )

    def _duplicates_for_a_fix(self) -> str | None:
        """The default keeps every kind of copy together, but asks where most rows repeat."""
        asked = self.recipe.duplicates
        if not self.scanned.compares_rows:
            return asked
        if asked and not any(self.crossings(self.scanned.near_sets)):
            return asked
        return "together" if too_many_repeats(self.ties.copies.identical) else None

    @property
    def is_by_time(self) -> bool:
        """Whether the parts follow each other in time, or were meant to."""
        return self.recipe.by_time or self.structure.is_in_time_order

    def is_held_out(self, part: int) -> bool:
        """Whether --hold-out chose the part's rows, so that it is meant to differ from train."""
        return self.names[part].role in self.recipe.held_parts

    @property
    def timed_parts(self) -> list[int]:
        """The parts that must follow each other in time. Those held out beside a cut need not."""
        is_cut = self.parts.stored.recipe.by_time
        return [at for at in range(len(self.names)) if not (is_cut and self.is_held_out(at))]

    @property
    def ties(self) -> Ties:
        return self.scanned.ties

    def named(self, pair: Sequence[int]) -> list[Part]:
        return [self.names[at] for at in pair]

    def share_of(self, rows: int, part: int) -> str:
        share = 100 * rows / self.sizes[part]
        return f"{rows:,} of the {self.sizes[part]:,} rows of {self.names[part]} ({share:.3g}%)"

    def crossings(self, component_ids: RowIds | None) -> Iterator[Crossing]:
        """A crossing for each two parts that share a set. `component_ids` names each row's set."""
        if component_ids is None:
            return
        is_mixed = np.zeros(len(component_ids), bool)
        is_mixed[component_ids[self.codes[component_ids] != self.codes]] = True
        rows = np.flatnonzero(is_mixed[component_ids])
        if not len(rows):
            return
        for earlier, later in combinations(range(len(self.names)), 2):
            twin = np.full(len(component_ids), -1, np.int32)
            before, after = (rows[self.codes[rows] == part] for part in (earlier, later))
            twin[component_ids[before[::-1]]] = before[::-1]
            if len(tied := after[twin[component_ids[after]] >= 0]):
                yield Crossing((earlier, later), tied, twin[component_ids[tied]])

    def examples(
        self, rows: RowIds, columns: Sequence[str], twins: RowIds | None = None
    ) -> list[str]:
        """The first rows' places and cells, and their twins' where those differ."""
        if not self.shows_details:
            return []
        rows, columns = rows[:_EXAMPLES], self.scanned.readable(columns)[:_SHOWN_COLUMNS]
        others = rows if twins is None else twins[:_EXAMPLES]
        if not len(both := distinct(np.r_[rows, others])):
            return []
        if not columns:
            pairs = zip(rows.tolist(), others.tolist(), strict=True)
            return [" and ".join(map(self.table.locate, dict.fromkeys(pair))) for pair in pairs]
        cells = zip(*(text.to_pylist() for text in self.table.texts(columns, both)), strict=True)
        texts = (quote(", ".join(cell or "" for cell in row)) for row in cells)
        shown = dict(zip(both.tolist(), texts, strict=True))
        shown_rows = (
            dict.fromkeys(pair) for pair in zip(rows.tolist(), others.tolist(), strict=True)
        )
        return [
            f"{' and '.join(map(self.table.locate, pair))}: "
            + " and ".join(dict.fromkeys(shown[row] for row in pair))
            for pair in shown_rows
        ]

    def side_by_side(self, rows: RowIds, twins: RowIds) -> list[RowPair]:
        """The first rows' cells beside their twins'. Of many columns, those that differ."""
        names = self.scanned.readable(self.compared)[:_SEARCHED_COLUMNS]
        if not (self.shows_details and names):
            return []
        rows, twins = rows[:_EXAMPLES], twins[:_EXAMPLES]
        both = distinct(np.r_[rows, twins])
        columns = [text.fill_null("").to_pylist() for text in self.table.texts(names, both)]
        pairs = []
        for twin, row in zip(twins.tolist(), rows.tolist(), strict=True):
            left, right = np.searchsorted(both, [twin, row])
            cells = {
                name: (texts[left], texts[right])
                for name, texts in zip(names, columns, strict=True)
            }
            shown = sorted(names, key=lambda name: cells[name][0] == cells[name][1])[
                :_SHOWN_COLUMNS
            ]
            kept = {name: cells[name] for name in names if name in shown}
            places = self.table.locate(twin), self.table.locate(row)
            pairs.append(RowPair(places, kept, len(self.compared) - len(kept)))
        return pairs

    @cached_property
    def class_counts(self) -> Counts | None:
        """Rows by class and part. A part that ships without its target has none."""
        if (labels := self.keys.labels) is None:
            return None
        counts = labels.strata.table(self.codes, len(self.names))
        if self.scanned.missing_class is not None:
            counts[:, counts[self.scanned.missing_class] == self.sizes] = 0
        return counts

    def labelled_later_parts(self) -> list[int]:
        counts = self.class_counts
        if counts is None:
            raise NotChecked("no target is known", "--target")
        labelled = [part for part in range(1, len(self.names)) if counts[:, part].any()]
        if not labelled or not counts[:, 0].any():
            raise NotChecked("only one part has the target")
        return labelled

    @cached_property
    def sample(self) -> RowIds:
        """Ascending rows, as many from each part as there is room for.

        Folds of one table share a sample of it, if that has enough rows of each part.
        """
        count = sample_size(self.table, SAMPLE_ROWS * len(self.names)) // len(self.names)
        if self.parts.shares_table:
            shared = sample_of(self.table.rows, count * len(self.names), seed=0)
            sizes = np.bincount(self.codes[shared] + 1, minlength=len(self.names) + 1)[1:]
            if (sizes >= np.minimum(self.sizes, _LEAST_SAMPLED_ROWS)).all():
                return shared[self.codes[shared] >= 0]
        rows = (np.flatnonzero(self.codes == at) for at in range(len(self.names)))
        return np.sort(np.concatenate([held[sample_of(len(held), count, seed=0)] for held in rows]))

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return self.scanned.profiles(self.sample)

    def _candidates(self) -> list[Profile]:
        keys = {
            *self.recipe.key_columns(self.table.columns),
            *(one.name for one in self.structure.entities),
        }
        names = self.scanned.readable(self.compared)
        return [self.profiles[name] for name in names if name not in keys]

    @cached_property
    def features(self) -> list[Profile]:
        """The columns that a model would learn from."""
        return [column for column in self._candidates() if column.is_feature]

    @cached_property
    def dates(self) -> list[Profile]:
        return [column for column in self._candidates() if column.is_date]

    def rows_in_classes(self, flagged: Mask, part: int) -> RowIds:
        """The rows of a part whose class is set in `flagged`, of shape (classes,)."""
        assert self.keys.labels
        strata = self.keys.labels.strata
        entries = np.flatnonzero(flagged[strata.ids] & (strata.per_entry(self.codes) == part))
        return entries if strata.rows is None else distinct(strata.rows[entries])
