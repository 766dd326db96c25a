"""What a leak is worth, and how often the survey cries wolf."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GroupShuffleSplit, train_test_split

import splitcli
from tests.benchmarks.tables import sentences
from tests.benchmarks.timing import REAL, print_table

SURVEY = REAL.parent / "survey"
SEEDS = range(5)
MADE_UP_TABLES = 300


def leaky_tables():
    """Each table's name, rows, target, metric, id columns, and entity if it has one."""
    wine = pd.read_csv(REAL / "winequality-white.csv", sep=";").rename_axis("id").reset_index()
    yield "White wine with an `id` column", wine, "quality", "accuracy", ["id"], None
    diabetes = pd.read_csv(SURVEY / "MLDataR-diabetes_data.csv")
    yield (
        "Diabetes symptoms with row numbers",
        diabetes,
        "DiabeticClass",
        "accuracy",
        ["rownames"],
        None,
    )
    voices = pd.read_csv(REAL / "parkinsons_updrs.data").drop(columns="motor_UPDRS")
    yield "Parkinson's, 42 subjects", voices, "total_UPDRS", "R²", ["subject#"], "subject#"
    wages = pd.read_csv(SURVEY / "AER-PSID7682.csv")
    yield "PSID wages, `id` repeats", wages, "wage", "R²", ["rownames", "id"], "id"


def scores(name, frame, target, metric, ids, entity):
    features, labels = pd.get_dummies(frame.drop(columns=[target, *ids])), frame[target]
    units = frame[entity] if entity else features.groupby(list(features)).ngroup()
    forest = RandomForestClassifier if metric == "accuracy" else RandomForestRegressor
    results = {"plain": [], "default": [], "honest": []}
    for seed in SEEDS:
        honest = GroupShuffleSplit(1, test_size=0.2, random_state=seed)
        splits = {
            "plain": train_test_split(np.arange(len(frame)), test_size=0.2, random_state=seed),
            "default": splitcli.split_table(frame, target=target, seed=seed).positions.values(),
            "honest": next(honest.split(frame, groups=units)),
        }
        for way, (train, test) in splits.items():
            model = forest(100, random_state=seed, n_jobs=-1)
            model.fit(features.iloc[train], labels.iloc[train])
            results[way].append(model.score(features.iloc[test], labels.iloc[test]))
    cells = [f"{np.mean(each):.2f} ± {np.std(each, ddof=1):.2f}" for each in results.values()]
    return [name, metric, *cells]


def made_up(seed):
    """Independent rows, with the kinds of column that could be mistaken for a leak."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([100, 300, 1000, 5000, 30_000]))
    size = rng.integers(10, 60, rows)
    columns = {
        "size": size,
        "weight": (size * rng.lognormal(0, 0.1, rows)).round(int(rng.integers(3))),
        "sex": rng.choice(["f", "m"], rows),
        "town": [f"town {n}" for n in rng.zipf(1.4, rows) % 80],
        "shop_id": rng.integers(0, 25, rows),
        "device": rng.choice([f"{letter}phone" for letter in "abcdefghijkl"], rows),
        "joined": pd.Timestamp("2020") + pd.to_timedelta(np.sort(rng.integers(0, 900, rows)), "D"),
        "rating": np.clip(size // 12 + rng.integers(-1, 2, rows), 1, 5),
        "comment": sentences(rng, rows, 12).to_pandas(),
    }
    chosen = rng.permutation(list(columns))[: rng.integers(3, len(columns) + 1)]
    frame = pd.DataFrame({"id": np.arange(rows), **{name: columns[name] for name in chosen}})
    signal = size + rng.normal(0, rng.choice([1, 10]), rows)
    return frame.assign(y=signal.round(1) if seed % 2 else signal > 40), "y"


def public():
    expected = pd.read_csv(SURVEY / "expected.tsv", sep="\t")
    for row in expected[expected.expected == "split"].itertuples():
        yield pd.read_csv(SURVEY / row.file), row.target
    yield pd.read_csv(REAL / "penguins.csv"), "species"
    yield pd.read_csv(REAL / "california-housing.csv"), "median_house_value"
    yield pd.read_csv(REAL / "abalone.csv", header=None).rename(columns=str), "8"


def outcome(frame, target):
    try:
        split = splitcli.split_table(frame, target=target)
    except splitcli.InputError:
        return "stopped"
    if "groups" in split.manifest:
        return "grouped"
    plain = splitcli.split_table(frame, target=target, independent=True, duplicates="together")
    return "same" if split.manifest["fingerprint"] == plain.manifest["fingerprint"] else "copies"


def false_alarms(name, tables):
    counts = Counter(outcome(*table) for table in tables)
    kinds = ("stopped", "grouped", "copies", "same")
    return [name, str(counts.total()), *(str(counts[kind]) for kind in kinds)]


def run():
    warnings.simplefilter("ignore")
    header = ["Table", "Metric", "`train_test_split`", "splitcli's default", "Honest split"]
    print_table(header, (scores(*table) for table in leaky_tables()))
    header = [
        "Independent rows",
        "Tables",
        "Stopped",
        "Grouped",
        "Copies kept together",
        "Unchanged",
    ]
    tables = {"Public": public(), "Made up": map(made_up, range(MADE_UP_TABLES))}
    print_table(header, (false_alarms(name, some) for name, some in tables.items()))
