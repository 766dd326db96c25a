"""`--duplicates similar`: rows that are loosely equal, or whose joined texts are near copies."""

from collections.abc import Sequence
from functools import partial
from math import log2
from operator import methodcaller

import numpy as np
import pyarrow as pa

from splitcli.arrays.sorting import distinct, merge_components
from splitcli.arrays.text import is_bytes
from splitcli.arrays.types import RowIds
from splitcli.columns.free_text import LEAST_WORDS, folded, near_among, near_texts, sketch_reader
from splitcli.columns.identity import Repeats, collision_entropy, identical, loosely
from splitcli.columns.profile import Profile, profiles, rows_at_once, sample_size
from splitcli.engine.seeded import sample_of
from splitcli.formats.table import Table
from splitcli.inferred import SimilarityRule
from splitcli.survey.copies import is_unique_wording
from splitcli.survey.sample import LONG_CELL_BYTES, cell_bytes, is_blob

_TEMPLATE_SAMPLE = 2000


def choose_similarity(table: Table, names: Sequence[str], target: Sequence[str]) -> SimilarityRule:
    """Choose what to compare. Ids and the target are left out if the rest can't match by chance."""
    blobs = _blobs(table, names)
    spelled = [name for name in names if name not in blobs]
    rows = sample_of(table.rows, sample_size(table), seed=0)
    columns = profiles(table, spelled, rows) if spelled else {}
    ids = {name for name, column in columns.items() if column.is_id}
    named_ids = {name for name in ids if columns[name].is_named_id}
    entropy = {
        name: float("inf") if is_unique_wording(column) else collision_entropy(column.hashes())
        for name, column in columns.items()
    }
    entropy |= {name: _blob_entropy(table, name, rows) for name in blobs}
    compared = list(names)
    for left_out in (ids | set(target), named_ids | set(target), named_ids):
        rest = [name for name in names if name not in left_out]
        if sum(entropy[name] for name in rest) >= 2 * log2(table.rows) + 7:
            compared = rest
            break
    features = [name for name in compared if name in columns and name not in target]
    texts = [name for name in features if _is_free_text(columns[name])]
    return SimilarityRule(tuple(compared), tuple(texts), tuple(blobs))


def _blobs(table: Table, names: Sequence[str]) -> list[str]:
    """The columns of images, vectors and the like, which every file stores in one type."""
    types = table.sources[0].types
    names = [name for name in names if len({one.types.get(name) for one in table.sources}) == 1]
    names = [name for name in names if name in types and not pa.types.is_primitive(types[name])]
    sizes = cell_bytes(table, names) if names else {}
    blobs = [name for name in names if is_blob(types[name], sizes[name] > LONG_CELL_BYTES)]
    return [name for name in blobs if not _is_text_in_bytes(table, name)]


def _blob_entropy(table: Table, name: str, rows: RowIds) -> float:
    """Two images are never equal by chance, unless the column has only a few, as a category has."""
    hashes = np.concatenate(table.read([name], partial(identical(table, [name]).hashes, 1), rows))
    is_varied = 10 * len(distinct(hashes[:, 0])) > len(hashes)
    return float("inf") if is_varied else collision_entropy(hashes[:, 0])


def _is_text_in_bytes(table: Table, name: str) -> bool:
    """Some writers store strings without saying that they are."""
    if not is_bytes(table.sources[0].types[name]):
        return False
    (cells,) = table.read([name], methodcaller("columns", [name]), np.arange(min(8, table.rows)))[0]
    try:
        cells.cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True


def _is_free_text(column: Profile) -> bool:
    """Not a template, such as "order 17 was sent to depot 4", whose rows are all alike."""
    if not column.is_text or column.words < LEAST_WORDS - 1:
        return False
    values = column.values[:_TEMPLATE_SAMPLE]
    return bool(np.bincount(near_among(values)).max() <= max(20, len(values) // 20))


def similar_rows(table: Table, rule: SimilarityRule) -> RowIds | None:
    """For each row, the first in its set of near copies. None if there are none."""
    comparison = loosely(table, rule.columns)
    repeats = Repeats(
        table, comparison._replace(as_stored={*comparison.as_stored, *rule.as_stored})
    )
    sketches = sketch_reader(rule.text) if rule.text else None
    table.scan([repeats.reader, sketches])
    if sketches is None:
        return repeats.component_ids()

    def fetch(rows: RowIds) -> pa.Array:
        return folded(table.texts(rule.text, rows))

    return merge_components(
        repeats.component_ids(), near_texts(sketches.drain(), fetch, rows_at_once(table))
    )
