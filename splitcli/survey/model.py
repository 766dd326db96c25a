"""One quick model, to measure what a leak is worth.

It is a small forest of extremely randomised trees. Trees remember rows, as most flexible models do,
need no scaling, and run on one thread. Rows, columns, words and classes are all bounded, so the
cost of a fit is too.
"""

import warnings
from collections.abc import Collection
from math import hypot, sqrt
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc
lazy from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
lazy from sklearn.feature_extraction.text import HashingVectorizer

from splitcli.arrays.hashing import mix
from splitcli.arrays.types import Array, Floats, Mask, RowIds
from splitcli.columns.labels import Labels
from splitcli.columns.names import compared_columns
from splitcli.columns.profile import Profile, profiles, sample_size
from splitcli.expressions import stored_columns
from splitcli.survey.copies import is_row_id
from splitcli.survey.roles import holds_file_paths
from splitcli.survey.series import read_column_times
from splitcli.survey.survey import Survey

Metric = Literal["r2", "accuracy", "balanced_accuracy"]
METRIC_NAMES: dict[Metric, str] = {
    "r2": "R²",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
}

_MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES, _MOST_CATEGORIES = 4000, 300, 100, 1000
_MOST_TEXT_COLUMNS, _MOST_CHARACTERS, _WORD_BUCKETS = 4, 600, 512
_TREES, _LEAST_TRIED_FEATURES, _MOST_DEPTH = 20, 12, 64
_DOMINANT_SHARE = 0.8  # of one class, beyond which plain accuracy says little


class NoScore(Exception):
    """Raised, with the reason, where no model can be fitted."""


class Estimate(NamedTuple):
    score: float
    noise: float  # two standard errors

    def exceeds(self, other: Estimate, errors: float = 2) -> bool:
        """Whether it is higher by more than so many standard errors of the difference."""
        return self.score - other.score > errors * hypot(self.noise, other.noise) / 2

    def __str__(self) -> str:
        return f"{self.score:.2f} ± {max(self.noise, 0.01):.2f}"


class Dataset(NamedTuple):
    """Some rows of a table as a model takes them."""

    features: Floats  # float32 of shape (rows, features)
    target: Array  # of shape (rows,): numbers, or class codes
    metric: Metric

    def predict(self, fitted: Mask, scored: Mask) -> Array:
        """Fit on some rows, and predict others. The result has shape (scored rows,)."""
        count = self.features.shape[1]
        forest = ExtraTreesRegressor if self.metric == "r2" else ExtraTreesClassifier
        model = forest(
            n_estimators=_TREES,
            max_depth=_MOST_DEPTH,
            max_features=min(count, max(_LEAST_TRIED_FEATURES, int(sqrt(count)))),
            random_state=0,
        )
        with warnings.catch_warnings():
            # The caller has settled that these are classes, however few rows each has.
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(self.features[fitted], self.target[fitted])
        return np.asarray(model.predict(self.features[scored]))

    def estimate(
        self, predicted: Array, scored: Mask, clusters: Array, among: Mask | None = None
    ) -> Estimate:
        """The score on the `scored` rows. Every argument has shape (rows,).

        Rows of one cluster may err together, so the standard error is cluster-robust. With
        `among`, R² is taken against the variance of those rows, so that subsets can be compared.
        """
        truth, guess = self.target[scored], predicted[scored]
        # Each score is 1 - sum(losses) / sum(baselines).
        if self.metric == "r2":
            losses, baselines = (guess - truth) ** 2, (truth - truth.mean()) ** 2
            if among is not None or not baselines.any():
                variance = 0 if among is None else self.target[among].var()
                baselines = np.full(len(truth), variance or self.target.var())
        else:
            baselines = np.ones(len(truth))
            if self.metric == "balanced_accuracy":
                baselines /= np.bincount(truth)[truth]
            losses = baselines * (guess != truth)
        ratio = float(losses.sum() / baselines.sum())
        members = np.unique(clusters[scored], return_inverse=True)[1]
        deviations = np.bincount(members, losses - ratio * baselines) / baselines.sum()
        count = len(deviations)
        return Estimate(1 - ratio, 2 * sqrt(deviations @ deviations * count / max(1, count - 1)))


def most_rows(survey: Survey) -> int:
    """How many rows a dataset may have."""
    return sample_size(survey.table, _MOST_ROWS)


def scorable_rows(labels: Labels, rows: int) -> Mask:
    """bool of shape (rows,): whether a row has a target and, if a class, one of the largest."""
    strata = labels.strata
    is_known = np.ones(rows, bool)
    if strata.rows is None:
        is_known = np.array([bool(name) for name in labels.names])[strata.ids]
    if strata.along is not None:
        return is_known & np.isfinite(strata.along)
    classes = _classes(labels, rows)
    values, counts = np.unique(classes[is_known], return_counts=True)
    return is_known & np.isin(classes, values[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]])


def _classes(labels: Labels, rows: int) -> Array:
    """Of shape (rows,): each row's class or, if it has several labels, a hash of their set."""
    strata = labels.strata
    if strata.rows is None:
        return strata.ids
    hashes = np.zeros(rows, np.uint64)
    np.add.at(hashes, strata.rows, mix(strata.ids.astype(np.uint64) + np.uint64(1)))
    return hashes


def read_dataset(survey: Survey, labels: Labels, rows: RowIds, groups: Collection[str]) -> Dataset:
    """Read the rows at these ascending positions. Ids and the `groups` columns are no features."""
    target, metric = _target(labels, rows, survey.table.rows)
    if np.ptp(target) == 0:
        raise NoScore("the target has only one value")
    return Dataset(_features(survey, rows, groups), target, metric)


def _target(labels: Labels, rows: RowIds, table_rows: int) -> tuple[Array, Metric]:
    if labels.strata.along is not None:
        values = labels.strata.along[rows].astype(float)
        # Scaled, since trees take tiny differences for none, and huge ones overflow when squared.
        return (values - values.min()) / (np.ptp(values) or 1), "r2"
    classes = _classes(labels, table_rows)[rows]
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    if len(counts) > max(2, len(rows) // 2):
        raise NoScore("the classes have too few rows each")
    is_dominated = counts.max() > _DOMINANT_SHARE * len(rows)
    return codes, "balanced_accuracy" if is_dominated else "accuracy"


def _features(survey: Survey, rows: RowIds, groups: Collection[str]) -> Floats:
    table, recipe = survey.table, survey.recipe
    left_out = {*stored_columns(recipe.target, table.columns), *groups, *survey.sample.blobs}
    names = [name for name in compared_columns(survey.names, recipe.ignore) if name not in left_out]
    names = names[:: 1 + len(names) // (_MOST_COLUMNS + 1)]
    columns = profiles(table, names, rows) if names else {}
    blocks, texts = [], []
    for name, whole in columns.items():
        column = whole
        if whole.mean_bytes > _MOST_CHARACTERS:
            beginnings = pc.utf8_slice_codeunits(whole.text, 0, _MOST_CHARACTERS)
            column = Profile(name, beginnings, table.rows)
        is_time = name == recipe.time or name in survey.time_columns
        if len(column.values) == 1 or (not is_time and _is_id(survey, column)):
            continue
        if column.is_text and not is_time:
            texts.append(column)
        else:
            blocks.append(_ordinal(column, is_time))
    texts = texts[:_MOST_TEXT_COLUMNS]
    blocks += [_words(column, _WORD_BUCKETS // len(texts)) for column in texts]
    if not blocks:
        raise NoScore("no column but ids is left to learn from")
    return np.column_stack(blocks).astype(np.float32)


def _is_id(survey: Survey, column: Profile) -> bool:
    surveyed = survey.sample.columns.get(column.name, column)
    return surveyed.is_named_id or is_row_id(surveyed) or holds_file_paths(column)


def _ordinal(column: Profile, is_time: bool) -> Array:
    """Of shape (rows,): the ranks of numbers and times, or the codes of categories."""
    times = read_column_times(column) if is_time else None
    values = column.numbers if times is None else times.values
    if values is None:
        return column.categories(_MOST_CATEGORIES)[0]
    # Ranks fit in float32 whatever the numbers are. Missing values come last.
    return np.unique(values, return_inverse=True)[1]


def _words(column: Profile, buckets: int) -> Array:
    """Of shape (rows, buckets): whether a text has a word of each hash. Nothing is fitted."""
    # In scripts that use no spaces, each character counts as a word.
    words = HashingVectorizer(
        n_features=buckets,
        token_pattern=r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+",
        binary=True,
        norm=None,
        dtype=np.float32,
    )
    return np.asarray(words.transform(column.text.to_pylist()).toarray())
