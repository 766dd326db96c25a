"""Balance beside other splitters: the mean miss, in points, over 5 folds and several seeds."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.model_selection import StratifiedGroupKFold, train_test_split

import splitcli
from tests.benchmarks.timing import REAL, print_table

FOLDS, SEEDS = 5, range(3)


def miss(folds, labels):
    """`labels` has a 0/1 column for each label. The rows count as one more."""
    counts = np.c_[labels, np.ones(len(folds))]
    shares = np.array([counts[folds == fold].sum(axis=0) for fold in range(FOLDS)])
    return 100 * np.abs(shares / counts.sum(axis=0) - 1 / FOLDS).mean()


def folds_from(held_out, rows):
    folds = np.full(rows, -1)
    for fold, positions in enumerate(held_out):
        folds[positions] = fold
    return folds


def ours(labels, groups, seed):
    frame = pd.DataFrame({"row": range(len(labels))})
    if groups is not None:
        frame["group"] = groups
    if (labels.sum(axis=1) == 1).all():
        frame["label"], options = labels.argmax(axis=1), {"bins": 0}
    else:
        frame["label"], options = [np.flatnonzero(row) for row in labels], {"multilabel": True}
    options |= {} if groups is None else {"group": "group"}
    parts = splitcli.split_table(frame, "kfold", target="label", seed=seed, **options).positions
    return folds_from([rows for name, rows in parts.items() if name.endswith("val")], len(labels))


def sklearn_groups(labels, groups, seed):
    if groups is None or (labels.sum(axis=1) != 1).any():
        return None
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
    splits = splitter.split(labels, labels.argmax(axis=1), groups)
    return folds_from([held for _, held in splits], len(labels))


def iterative(labels, groups, seed):
    from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

    if groups is not None:
        return None
    splits = MultilabelStratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(labels, labels)
    return folds_from([held for _, held in splits], len(labels))


def splitkit(labels, groups, seed):
    from splitkit import split

    frame = pd.DataFrame(labels).add_prefix("label")
    names = list(frame)
    frame["group"] = range(len(frame)) if groups is None else groups
    ratios = {f"fold{fold}": 1 / FOLDS for fold in range(FOLDS)}
    result = split(frame, ratios, group_col="group", label_cols=names, seed=seed)
    return folds_from(result.indices.astuple(), len(labels))


def one_hot(values):
    return pd.get_dummies(values).to_numpy(int)


def grouped(seed, groups, classes, purity, tail):
    rng = np.random.default_rng(seed)
    sizes = 1 + np.minimum(rng.pareto(tail, groups) * 8, 8 * groups / 12).astype(int)
    group = np.repeat(np.arange(groups), sizes)
    odds = rng.dirichlet(np.full(classes, 1.5))
    own, stray = (rng.choice(classes, count, p=odds) for count in (groups, len(group)))
    return one_hot(np.where(rng.random(len(group)) < purity, own[group], stray)), group


def tagged(seed, rows, labels, each):
    rng = np.random.default_rng(seed)
    odds = 1 / np.arange(2, labels + 2)
    tags = (rng.random((rows, labels)) < odds * each / odds.sum()).astype(int)
    return tags[:, tags.any(axis=0)]


def tables():
    if REAL.exists():
        voices = pd.read_csv(REAL / "parkinsons_updrs.data")
        yield "parkinsons, 42 groups", one_hot(pd.qcut(voices.total_UPDRS, 4)), voices["subject#"]
        emotions = pd.read_csv(REAL / "goemotions-dev.tsv", sep="\t", header=None, dtype=str)
        yield "goemotions, 28 labels", emotions[1].str.get_dummies(",").to_numpy(), None
        covid = pd.read_csv(REAL / "covid-austria-districts.csv", sep=";")
        yield "covid, 94 districts", one_hot(pd.qcut(covid.AnzahlFaelleSum, 5)), covid.Bezirk
        homes = pd.read_csv(REAL / "california-housing.csv")
        squares = homes.groupby([homes.latitude // 0.2, homes.longitude // 0.2]).ngroup()
        yield "california, map squares", one_hot(homes.ocean_proximity), squares
    yield "20 groups, 3 classes", *grouped(1, 20, 3, 0.5, 3)
    yield "150 pure groups, 8 classes", *grouped(2, 150, 8, 1, 2)
    yield "400 uneven groups, 30 classes", *grouped(3, 400, 30, 0.6, 1.2)
    yield "3,000 groups, 200 classes", *grouped(4, 3000, 200, 0.3, 2)
    yield "500 rows, 20 dense labels", tagged(5, 500, 20, 5), None
    yield "10,000 rows, 300 labels", tagged(6, 10_000, 300, 4), None
    yield (
        "300 groups, 25 labels",
        tagged(7, 4000, 25, 2),
        np.random.default_rng(7).integers(0, 300, 4000),
    )


def measured(splitter, labels, groups):
    began = time.perf_counter()
    folds = [splitter(labels, groups, seed) for seed in SEEDS]
    if folds[0] is None:
        return ""
    seconds = (time.perf_counter() - began) / len(SEEDS)
    return f"{np.mean([miss(each, labels) for each in folds]):.3f} ({seconds:.1f} s)"


def continuous():
    homes = pd.read_csv(REAL / "california-housing.csv")
    values, distances = homes.median_house_value, []
    for seed in range(10):
        parts = splitcli.split_table(homes, target="median_house_value", seed=seed).values()
        bins = pd.qcut(values, 10, duplicates="drop")
        theirs = train_test_split(values, test_size=0.2, stratify=bins, random_state=seed)
        mine = [part.median_house_value for part in parts]
        distances.append([ks_2samp(*mine).statistic, ks_2samp(*theirs).statistic])
    means = [f"{mean:.5f}" for mean in np.mean(distances, axis=0)]
    print_table(
        ["KS distance, 80/20", "splitcli", "scikit-learn, 10 bins"], [["california", *means]]
    )


def group_sizes_in_test():
    """How often groups of each size reach a test set of 20%."""
    labels, group = grouped(8, 120, 3, 0.7, 1.5)
    frame = pd.DataFrame({"row": range(len(group)), "group": group, "label": labels.argmax(axis=1)})
    tests = [
        np.isin(
            np.arange(120),
            splitcli.split_table(frame, target="label", group="group", seed=seed)["test"].group,
        )
        for seed in range(100)
    ]
    by_size = np.mean(tests, axis=0)[np.argsort(np.bincount(group), kind="stable")]
    shares = [f"{part.mean():.0%}" for part in (*np.split(by_size, 3), by_size[-5:])]
    print_table(
        ["Groups in test", "small", "middle", "large", "largest 5"], [["100 seeds", *shares]]
    )


def run():
    warnings.simplefilter("ignore")
    splitters = {
        "splitcli": ours,
        "StratifiedGroupKFold": sklearn_groups,
        "iterative-stratification": iterative,
        "splitkit": splitkit,
    }
    rows = (
        [name, *(measured(s, labels, groups) for s in splitters.values())]
        for name, labels, groups in tables()
    )
    print_table(["Table", *splitters], rows)
    if REAL.exists():
        continuous()
    group_sizes_in_test()
