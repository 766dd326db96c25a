"""`--duplicates similar`: rows that are loosely equal, or whose joined texts are near copies."""

from collections.abc import Sequence
from math import log2

import numpy as np
import pyarrow as pa

from splitcli.arrays.sorting import merge_components
from splitcli.arrays.types import RowIds
from splitcli.columns.free_text import LEAST_WORDS, folded, near_among, near_texts, sketch_reader
from splitcli.columns.identity import Repeats, collision_entropy, loosely
from splitcli.columns.profile import Profile, profiles, rows_at_once, sample_size
from splitcli.engine.seeded import sample_of
from splitcli.formats.table import Table
from splitcli.inferred import SimilarityRule
from splitcli.survey.copies import is_unique_wording

_TEMPLATE_SAMPLE = 2000


def choose_similarity(table: Table, names: Sequence[str], target: Sequence[str]) -> SimilarityRule:
    """Choose what to compare. Ids and the target are left out if the rest can't match by chance."""
    columns = profiles(table, names, sample_of(table.rows, sample_size(table), seed=0))
    ids = {name for name, column in columns.items() if column.is_id}
    named_ids = {name for name in ids if columns[name].is_named_id}
    entropy = {
        name: float("inf") if is_unique_wording(column) else collision_entropy(column.hashes())
        for name, column in columns.items()
    }
    compared = list(columns)
    for left_out in (ids | set(target), named_ids | set(target), named_ids):
        rest = [name for name in columns if name not in left_out]
        if sum(entropy[name] for name in rest) >= 2 * log2(table.rows) + 7:
            compared = rest
            break
    texts = [name for name in compared if name not in target and _is_free_text(columns[name])]
    return SimilarityRule(tuple(compared), tuple(texts))


def _is_free_text(column: Profile) -> bool:
    """Not a template, such as "order 17 was sent to depot 4", whose rows are all alike."""
    if not column.is_text or column.words < LEAST_WORDS - 1:
        return False
    values = column.values[:_TEMPLATE_SAMPLE]
    return bool(np.bincount(near_among(values)).max() <= max(20, len(values) // 20))


def similar_rows(table: Table, rule: SimilarityRule) -> RowIds | None:
    """For each row, the first in its set of near copies. None if there are none."""
    repeats = Repeats(table, loosely(table, rule.columns))
    sketches = sketch_reader(rule.text) if rule.text else None
    table.scan([repeats.reader, sketches])
    if sketches is None:
        return repeats.component_ids()

    def fetch(rows: RowIds) -> pa.Array:
        return folded(table.texts(rule.text, rows))

    return merge_components(
        repeats.component_ids(), near_texts(sketches.drain(), fetch, rows_at_once(table))
    )
