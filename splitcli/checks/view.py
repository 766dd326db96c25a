"""One round of a split as the checks see it: a table, and a part for each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import distinct
from splitcli.arrays.types import Array
from splitcli.checks.findings import Finding, NotChecked, Plot
from splitcli.checks.structure import find_structure
from splitcli.checks.suggestions import Suggestions
from splitcli.columns.names import compared_columns
from splitcli.columns.profile import SAMPLE_ROWS, Profile, profiles, sample_size
from splitcli.engine.seeded import sample_of
from splitcli.errors import InputError, quote
from splitcli.expressions import stored_columns
from splitcli.inferred import CopyRule, Inferred, SurveyRules
from splitcli.options import Policy
from splitcli.parts import Part
from splitcli.pipeline.dependence import too_many_repeats
from splitcli.pipeline.scan import scan_key_columns
from splitcli.recipe import Recipe
from splitcli.stored import OpenParts, names_the_part
from splitcli.survey.copies import guess_probe
from splitcli.survey.survey import Survey, Ties, ties_by_rules

FALSE_ALARMS = 0.005  # the chance that one statistical check fires on an honest split
_EXAMPLES = 3


class Crossing(NamedTuple):
    """Rows of a later part, each with a row of an earlier part that it is tied to."""

    pair: tuple[int, int]
    rows: Array
    twins: Array


class Check(NamedTuple):
    why: str  # why its findings matter
    run: Callable[["SplitView"], Iterator[Finding]]


REGISTRY: dict[str, Check] = {}
CheckFunction = Callable[["SplitView"], Iterator[Finding]]


def check(name: str, why: str) -> Callable[[CheckFunction], CheckFunction]:
    """Register a function as the check of that name, which `options.CHECKS` must list too."""

    def register(run: CheckFunction) -> CheckFunction:
        REGISTRY[name] = Check(why, run)
        return run

    return register


class SplitView:
    """One round of a split: a table, a part for each row, and what the checks ask of them.

    Parts are known by their position in `names`, and train is 0. `codes` has each row's part.
    """

    def __init__(self, parts: OpenParts, recipe: Recipe, known: Inferred, policy: Policy) -> None:
        table = parts.table
        self.parts = parts
        self.table = table
        self.names = parts.names
        self.recipe = recipe
        self.policy = policy
        self.rules = known.survey
        self.columns = _common_columns(parts, recipe)
        self.compared = compared_columns(self.columns, recipe.ignore) if self.columns else []
        self.compares_rows = bool(self.compared) and any(
            map(policy.runs, ("overlap", "near-overlap"))
        )
        self.probe = (
            guess_probe(table, self.compared, recipe.target) if self.compares_rows else None
        )
        others = [parts.reader, self.probe.reader if self.probe else None]
        scanned = recipe.without("balance", "label_end", "key", "hold_out", "in_order")
        keys = scan_key_columns(table, scanned, known, others)
        self.codes, self.sizes = parts.codes_and_sizes()

        self.survey = Survey(table, recipe, self.columns)
        if not parts.stored.is_drawn_by_us and (naming := self._columns_that_name_the_part()):
            self.compared = [name for name in self.compared if name not in naming]
            ignoring = recipe.updated(ignore=(*recipe.ignore, *naming))
            self.survey = Survey(table, ignoring, self.columns)
        self.structure = find_structure(self.survey, keys, self.rules, self.codes)
        keys = keys.grouped_by(self.structure.entities)
        self.keys = replace(keys, times=keys.times or self.structure.times)
        self.fixes = Suggestions(
            parts, recipe, self.sizes, self.keys, self.structure, self._duplicates_for_a_fix
        )
        # The chance of a false alarm that one check may take on one pair of parts.
        self.chance = FALSE_ALARMS / (len(parts.stored.rounds()) * (len(self.names) - 1))
        self.plots: list[Plot] = []

    def _duplicates_for_a_fix(self) -> str | None:
        """The default keeps every kind of copy together, but asks where most rows repeat."""
        asked = self.recipe.duplicates
        if not self.compares_rows:
            return asked
        if asked and not any(self.crossings(self.ties.all_sets())):
            return asked
        return "together" if too_many_repeats(self.ties.copies.identical) else None

    def _columns_that_name_the_part(self) -> list[str]:
        """Such as `split`, which would make every row of test differ from every row of train."""
        if len(self.compared) < 2:
            return []
        sample, naming = self.survey.sample, []
        codes = self.codes[sample.rows]
        for name, column in sample.columns.items():
            is_candidate = len(column.values) == len(self.names) and name not in self.recipe.target
            if is_candidate and sample.is_spread(name):
                pairs = len(distinct(column.codes * len(self.names) + codes))
                if pairs == len(self.names) and names_the_part(name, column.values.to_pylist()):
                    naming.append(name)
        return naming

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

    @cached_property
    def ties(self) -> Ties:
        """The rows that a default split keeps together, by its own rules if it recorded them."""
        if not self.compared:
            raise NotChecked("the parts have no column in common")
        rules = self.rules
        has_every_column = len(self.columns) + bool(self.parts.mark) >= len(self.table.columns)
        if rules and self.recipe.duplicates is None and has_every_column:
            rules = SurveyRules(copies=rules.copies or CopyRule(), texts=rules.texts)
            return ties_by_rules(self.table, self.compared, rules, self.probe)
        return Ties(*self.survey.copies(self.probe), *self.survey.texts(self.probe))

    def named(self, pair: Sequence[int]) -> list[Part]:
        return [self.names[at] for at in pair]

    def share_of(self, rows: int, part: int) -> str:
        share = 100 * rows / self.sizes[part]
        return f"{rows:,} of the {self.sizes[part]:,} rows of {self.names[part]} ({share:.3g}%)"

    def crossings(self, first: Array | None) -> Iterator[Crossing]:
        """A crossing for each two parts that share a set. `first` names each row's set."""
        if first is None:
            return
        is_mixed = np.zeros(len(first), bool)
        is_mixed[first[self.codes[first] != self.codes]] = True
        rows = np.flatnonzero(is_mixed[first])
        if not len(rows):
            return
        for earlier, later in combinations(range(len(self.names)), 2):
            twin = np.full(len(first), -1, np.int32)
            before, after = (rows[self.codes[rows] == part] for part in (earlier, later))
            twin[first[before[::-1]]] = before[::-1]
            if len(tied := after[twin[first[after]] >= 0]):
                yield Crossing((earlier, later), tied, twin[first[tied]])

    def examples(
        self, rows: Array, columns: Sequence[str], twins: Array | None = None
    ) -> list[str]:
        """The first rows' places and cells, and their twins' where those differ."""
        rows, columns = rows[:_EXAMPLES], columns[:12]
        others = rows if twins is None else twins[:_EXAMPLES]
        if not len(both := distinct(np.r_[rows, others])):
            return []
        cells = zip(*(text.to_pylist() for text in self.table.texts(columns, both)), strict=True)
        texts = (quote(", ".join(cell or "" for cell in row)) for row in cells)
        shown = dict(zip(both.tolist(), texts, strict=True))
        pairs = (dict.fromkeys(pair) for pair in zip(rows.tolist(), others.tolist(), strict=True))
        return [
            f"{' and '.join(map(self.table.locate, pair))}: "
            + " and ".join(dict.fromkeys(shown[row] for row in pair))
            for pair in pairs
        ]

    @cached_property
    def class_counts(self) -> Array | None:
        """Rows by class and part. A part that ships without its target has none."""
        if (labels := self.keys.labels) is None:
            return None
        counts = labels.strata.table(self.codes, len(self.names))
        if "" in labels.names:
            counts[:, counts[labels.names.index("")] == self.sizes] = 0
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
    def sample(self) -> Array:
        """Ascending rows, as many from each part as there is room for."""
        count = sample_size(self.table, SAMPLE_ROWS * len(self.names)) // len(self.names)
        rows = (np.flatnonzero(self.codes == at) for at in range(len(self.names)))
        return np.sort(np.concatenate([held[sample_of(len(held), count, seed=0)] for held in rows]))

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return profiles(self.table, self.columns, self.sample) if self.columns else {}

    def _candidates(self) -> list[Profile]:
        keys = {
            *self.recipe.key_columns(self.table.columns),
            *(one.name for one in self.structure.entities),
        }
        return [self.profiles[name] for name in self.compared if name not in keys]

    @cached_property
    def features(self) -> list[Profile]:
        """The columns that a model would learn from."""
        return [column for column in self._candidates() if column.is_feature]

    @property
    def dates(self) -> list[Profile]:
        return [column for column in self._candidates() if column.is_date]

    def rows_in_classes(self, flagged: Array, part: int) -> Array:
        """The rows of a part whose class is set in `flagged`, of shape (classes,)."""
        assert self.keys.labels
        strata = self.keys.labels.strata
        entries = np.flatnonzero(flagged[strata.ids] & (strata.per_entry(self.codes) == part))
        return entries if strata.rows is None else distinct(strata.rows[entries])


def _common_columns(parts: OpenParts, recipe: Recipe) -> list[str]:
    """The columns that every part has, which must include the groups and the time."""
    table = parts.table
    held = [set(source.columns) for source in table.sources]
    common = [
        name for name in table.columns if name != parts.mark and all(name in own for own in held)
    ]
    keys = [name for name in (*recipe.group, recipe.time, recipe.per) if name]
    for name in stored_columns(keys, table.columns):
        if name not in common:
            raise InputError(f"Column {quote(name)} is not in every part, so it can't be checked.")
    return common
