"""One round of a split as the checks see it: a table, and a part for each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import distinct
from splitcli.arrays.types import Array
from splitcli.checks.finding import NotChecked, Plot
from splitcli.checks.mending import Mender
from splitcli.checks.structure import find_structure
from splitcli.columns.names import compared_columns
from splitcli.columns.profile import SAMPLE_ROWS, Profile, profiles, sample_size
from splitcli.engine.seeded import sample_of
from splitcli.errors import InputError, quote
from splitcli.formats.derived import stored_columns
from splitcli.inferred import CopyRule, SurveyRules
from splitcli.pipeline.dependence import recorded_rules
from splitcli.pipeline.facts import Facts
from splitcli.pipeline.locating import names_the_part
from splitcli.pipeline.stored import Parts
from splitcli.recipe import Recipe
from splitcli.sizes import Size
from splitcli.survey.copies import guess_probe
from splitcli.survey.survey import Survey, Ties, ties_by_rules

FALSE_ALARMS = 0.005  # the chance that one statistical check fires on an honest split
_EXAMPLES = 3


class Crossing(NamedTuple):
    """Rows of a later part, each with a row of an earlier part that it is tied to."""

    pair: tuple[int, int]
    rows: Array
    twins: Array


class View:
    def __init__(
        self,
        parts: Parts,
        recipe: Recipe,
        rounds: int,
        runs: Callable[[str], bool],
        tolerance: Size | None,
    ) -> None:
        table, names = parts.table, parts.names
        self.table, self.names, self.recipe, self.tolerance = table, names, recipe, tolerance
        held = [set(source.columns) for source in table.sources]
        self.columns = [n for n in table.columns if n != parts.mark and all(n in h for h in held)]
        keys = [name for name in (*recipe.group, recipe.time, recipe.per) if name]
        for name in stored_columns(keys, table.columns):
            if name not in self.columns:
                raise InputError(
                    f"Column {quote(name)} is not in every part, so it can't be checked."
                )
        self.compared = compared_columns(self.columns, recipe.ignore) if self.columns else []
        self.probe = None
        if self.compared and (runs("overlap") or runs("near-overlap")):
            self.probe = guess_probe(table, self.compared, recipe.target)
        self.facts = Facts(table, replace(recipe, balance=(), label_end=None))
        self.facts.scan([parts.reader, self.probe.reader if self.probe else None])
        self.codes, self.sizes = parts.codes_and_sizes()
        self.facts.read()
        self.survey = Survey(table, recipe, self.columns)
        if parts.stored.manifest is None and (naming := self._columns_that_name_the_part()):
            self.compared = [name for name in self.compared if name not in naming]
            self.survey.recipe = replace(recipe, ignore=(*recipe.ignore, *naming))
        self.structure = find_structure(self.survey, self.facts, self.codes)
        self.facts.add_entities(self.structure.entities)
        self.facts.times = self.facts.times or self.structure.times
        self.parts = parts
        self.mender = Mender(parts, recipe, self.sizes, self.facts, self.structure)
        self.chance = FALSE_ALARMS / (rounds * (len(names) - 1))
        self.plots: list[Plot] = []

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

    @cached_property
    def ties(self) -> Ties:
        """The rows that a default split keeps together, by its own rules if it recorded them."""
        if not self.compared:
            raise NotChecked("the parts have no column in common")
        rules = recorded_rules(self.recipe)
        is_default = rules is not None and self.recipe.duplicates is None
        if (
            rules
            and is_default
            and len(self.columns) >= len(self.table.columns) - bool(self.parts.mark)
        ):
            rules = SurveyRules(copies=rules.copies or CopyRule(), texts=rules.texts)
            return ties_by_rules(self.table, self.compared, rules, self.probe)
        return Ties(*self.survey.copies(self.probe), *self.survey.texts())

    def named(self, pair: Sequence[int]) -> list[str]:
        return [self.names[at] for at in pair]

    def share_of(self, rows: int, part: int) -> str:
        share = 100 * rows / self.sizes[part]
        return f"{rows:,} of the {self.sizes[part]:,} rows of {self.names[part]} ({share:.3g}%)"

    def crossings(self, first: Array | None) -> Iterator[Crossing]:
        """For each two parts that a set of rows lies across."""
        if first is None:
            return
        is_mixed = np.zeros(len(first), bool)
        is_mixed[first[self.codes[first] != self.codes]] = True
        rows = np.flatnonzero(is_mixed[first])
        for earlier, later in combinations(range(len(self.names)), 2) if len(rows) else ():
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
        if (labels := self.facts.labels) is None:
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
        keys = {*self.recipe.key_columns, *(one.name for one in self.structure.entities)}
        return [self.profiles[name] for name in self.compared if name not in keys]

    @cached_property
    def features(self) -> list[Profile]:
        """The columns that a model would learn from."""
        return [column for column in self._candidates() if column.is_feature]

    @property
    def dates(self) -> list[Profile]:
        return [column for column in self._candidates() if column.is_date]

    def rows_in_classes(self, flagged: Array, part: int) -> Array:
        assert self.facts.labels
        strata = self.facts.labels.strata
        entries = np.flatnonzero(flagged[strata.ids] & (strata.per_entry(self.codes) == part))
        return entries if strata.rows is None else distinct(strata.rows[entries])
