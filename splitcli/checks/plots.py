"""The numbers behind a report's charts."""

import numpy as np

from splitcli.arrays.types import Array
from splitcli.checks.findings import Plot
from splitcli.checks.view import SplitView
from splitcli.columns.profile import Profile

MOST_BARS = 10


def sample_plot(view: SplitView, name: str, ids: Array, labels: list[str]) -> Plot:
    """`ids` has a position in `labels` for each row of the sample."""
    codes, shares = view.codes[view.sample], {}
    for at, part in enumerate(view.names):
        counts = np.bincount(ids[codes == at], minlength=len(labels))
        shares[str(part)] = (counts / counts.sum()).tolist()
    return Plot(name, labels, shares)


def column_plot(view: SplitView, column: Profile) -> Plot:
    """A column's commonest values in the sample, or a histogram of its numbers or lengths."""
    values = column.measure
    if values is None or len(column.values) <= MOST_BARS or np.isnan(values).all():
        return sample_plot(view, column.name, *column.categories(MOST_BARS))
    low, high = np.nanquantile(values, [0.01, 0.99])
    edges = np.linspace(low, high, MOST_BARS + 1)[:-1]
    ids = np.where(np.isnan(values), MOST_BARS, np.searchsorted(edges[1:], values, "right"))
    # As few decimals as tell the ranges apart, so that the labels fit under their bars.
    decimals = 2 - int(np.floor(np.log10(high - low))) if 0 < high - low < np.inf else 4
    labels = [f"{round(float(edge), decimals):g}" for edge in edges]
    if np.isnan(values).any():
        labels.append("")
    plot = sample_plot(view, column.name, ids, labels)
    return plot._replace(kind="lengths" if column.numbers is None else "ranges")


def class_plot(view: SplitView, classes: Array) -> Plot | None:
    """The shares of the first of some classes, which are given by position."""
    labels, counts = view.keys.labels, view.class_counts
    if labels is None or counts is None or not view.shows_details:
        return None
    shown = classes[:MOST_BARS]
    shares = {
        str(part): (counts[shown, at] / view.sizes[at]).tolist()
        for at, part in enumerate(view.names)
    }
    return Plot(", ".join(view.recipe.target), [labels.names[at] for at in shown], shares)
