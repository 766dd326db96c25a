"""The check for a feature's categories that train lacks.

Any split leaves some rare categories out of train. If a share `s` of the rows is held out, a
category of `m` rows is held out whole with a chance of at most `s ** m`. So a category counts only
if it is so large that the chance of this, summed over all that are as large, is below the audit's.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import take, to_numpy
from splitcli.arrays.sorting import distinct, merge_components
from splitcli.arrays.text import trimmed
from splitcli.arrays.types import Array, Mask
from splitcli.checks.distributions import unless_expected
from splitcli.checks.findings import Finding, NotChecked, Offenders
from splitcli.checks.plots import MOST_BARS, sample_plot
from splitcli.checks.view import SplitView, check
from splitcli.columns.coded import one_spelling
from splitcli.columns.labels import coded_columns, label_reader
from splitcli.columns.profile import Profile
from splitcli.errors import listing, quote

_MOST_DISTINCT_SHARE = 0.5  # beyond it, values name rows and not kinds of rows
_MOST_READ_COLUMNS = 8  # for each part


def _is_categorical(column: Profile) -> bool:
    if column.numbers is not None or column.distinct_share > _MOST_DISTINCT_SHARE:
        return False
    return column.numeric_share < 0.5 and not (column.is_vector or column.is_nested)


@check(
    "unseen-category",
    why="A model has learned nothing about such a value, and some encoders stop at it.",
    is_sampled=True,
)
def unseen_category(view: SplitView) -> Iterator[Finding]:
    columns = list(filter(_is_categorical, view.features))
    if not columns:
        raise NotChecked("no feature holds categories")
    codes = view.codes[view.sample]
    for part in range(1, len(view.names)):
        read_columns = 0
        for column in columns:
            suspects = _unseen(view, column, codes == 0, codes == part, view.chance / len(columns))
            if len(suspects) and read_columns < _MOST_READ_COLUMNS:
                read_columns += 1
                yield from _confirmed(view, column, part, suspects)


def _unseen(
    view: SplitView, column: Profile, in_train: Mask, in_part: Mask, chance: float
) -> Array:
    """The codes of the values that the sample of train lacks beyond chance, the largest first."""
    count = len(column.values)
    is_unseen = np.bincount(column.codes[in_train], minlength=count) == 0
    is_unseen &= np.bincount(column.codes[in_part & ~column.missing], minlength=count) > 0
    if not is_unseen.any():
        return np.zeros(0, np.intp)
    # Rows of one group, and copies, go to a part together, so they count once.
    ties = merge_components(view.keys.groups, view.scanned.near_sets)
    units = (view.sample if ties is None else ties[view.sample]).astype(np.int64)
    is_used = in_train | in_part
    cells = distinct(units[is_used] * count + column.codes[is_used])
    sizes = np.bincount(cells % count, minlength=count)
    # Large groups are spread as rows are, and small ones as groups are. The larger share is safe.
    share = max(
        len(distinct(units[in_part])) / len(distinct(units[is_used])),
        in_part.sum() / is_used.sum(),
    )
    by_size = np.bincount(sizes) * share ** np.arange(sizes.max() + 1)
    expected = np.cumsum(by_size[::-1])[::-1]  # unseen categories of each size or larger
    found = np.flatnonzero(is_unseen & (expected[sizes] < chance))
    return found[np.argsort(-sizes[found], kind="stable")]


def _confirmed(view: SplitView, column: Profile, part: int, suspects: Array) -> Iterator[Finding]:
    """Read the whole column, since train may have a value outside its sample."""
    reader = label_reader([column.name])
    view.table.scan([reader])
    cells = coded_columns(reader)[column.name]
    values = one_spelling(view.table, trimmed(cells.values))
    wanted = take(column.values, suspects)
    positions = pc.index_in(values.cast(wanted.type), wanted).fill_null(pa.scalar(-1, pa.int32()))
    suspect_of = cells.expand(to_numpy(positions))
    lacking = np.setdiff1d(np.arange(len(suspects)), suspect_of[view.codes == 0])
    rows = np.flatnonzero(np.isin(suspect_of, lacking) & (view.codes == part))
    if not len(rows):
        return
    names = take(wanted, lacking).to_pylist()
    message = (
        f"{view.share_of(len(rows), part)} have a value of {quote(column.name)} "
        f"that {view.names[0]} lacks: {listing(names)}."
    )
    fix = view.fixes.resplit(balance=[column.name])
    finding = Finding("warn", view.named((0, part)), message, fix, len(rows), column.name)
    finding.examples, finding.offenders = view.examples(rows, [column.name]), Offenders(rows)
    shown = suspects[lacking][:MOST_BARS]
    bars = np.full(len(column.values), len(shown))
    bars[shown] = np.arange(len(shown))
    labels = [*names[:MOST_BARS], "(other)"]
    finding.plot = sample_plot(view, column.name, bars[column.codes], labels)
    yield unless_expected(view, finding)
