import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn import model_selection as theirs
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import splitcli
from splitcli.model_selection import KFold, LeakWarning, TimeSeriesSplit, train_test_split
from tests.helpers import SAMPLES, code_blocks

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def as_lists(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds]


def parted(labels, train, test):
    """The labels that are in both parts."""
    return set(np.asarray(labels)[train]) & set(np.asarray(labels)[test])


def split_rows(X, *others, **options):
    """The positions of train and test."""
    rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    return train_test_split(X, *others, rows, random_state=0, **options)[-2:]


def sentence(row):
    return " ".join(f"w{int(abs(number) * 1e4)}" for number in row)


KINDS = {
    "array": lambda X: X,
    "fortran": lambda X: np.asfortranarray(X, np.float32),
    "images": lambda X: (X * 40).astype(np.int8).reshape(-1, 2, 3, 2),
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "ragged": lambda X: [row[: 6 + (row[0] > 0)].tolist() for row in X],
    "list of images": lambda X: [row[: 8 + 2 * (row[0] > 0)].reshape(2, -1) for row in X],
    "dicts": lambda X: [{"a": row[0], "b": row[1], "c": row[2]} for row in X],
    "texts": lambda X: list(map(sentence, X)),
    "paths": lambda X: [f"images/{int(abs(row[0]) * 1e9)}.png" for row in X],
    "series": lambda X: pd.Series(map(sentence, X), index=np.arange(len(X))[::-1]),
    "frame": lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
    "wide frame": lambda X: pd.DataFrame(np.pad(X, [(0, 0), (150, 150)])),
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "polars": lambda X: pytest.importorskip("polars").DataFrame(X),
}


@pytest.mark.parametrize("kind", KINDS)
def test_types_and_order_are_scikit_learns(kind):
    X, y = KINDS[kind](numbers(50, 12)), list("ab" * 25)
    ours = train_test_split(X, y, np.arange(50), random_state=0)
    expected = theirs.train_test_split(X, y, np.arange(50), random_state=0)
    assert list(map(type, ours)) == list(map(type, expected))
    assert sorted([*ours[4], *ours[5]]) == list(range(50)) and len(ours[5]) == len(expected[5])
    for part, labels, rows in (ours[::2], ours[1::2]):
        taken = sklearn.utils._safe_indexing(sklearn.utils.indexable(X)[0], rows)
        assert str(part) == str(taken) and labels == [y[row] for row in rows]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("copies", [40, 400])
def test_copies_stay_together(kind, copies):
    source = np.r_[np.arange(200), np.arange(copies) % 200]
    X, y = KINDS[kind](numbers(200, 12)[source]), source % 2
    assert not parted(source, *split_rows(X, y))
    for cv in (KFold(3), KFold(3, shuffle=True, random_state=0)):
        assert not any(parted(source, *fold) for fold in cv.split(X, y))


def test_copies_with_other_labels_or_stored_zeros():
    source = np.r_[np.arange(200), np.arange(60)]
    X = numbers(200, 6)[source]
    assert not parted(source, *split_rows(X, np.arange(260) // 200))
    X[:, 0] = 0
    stored = sparse.csr_matrix(X + (np.arange(260) >= 200)[:, None] * np.eye(6)[0] * 99)
    stored.data[stored.data == 99] = 0
    assert not parted(source, *split_rows(stored))


def test_arrow_tables():
    table = pa.table({"x": numbers(40)})
    train, test, _, labels = train_test_split(table, table["x"])
    assert (len(train), len(test)) == (30, 10) and test["x"] == labels


SIZES = [
    {},
    {"test_size": 0.33},
    {"train_size": 0.7},
    {"test_size": 1},
    {"train_size": 0.6, "test_size": 0.4},
    {"train_size": 3, "test_size": 2},
]


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("rows", [7, 10, 101])
def test_sizes_are_scikit_learns(rows, sizes):
    expected = theirs.train_test_split(list(range(rows)), shuffle=False, **sizes)
    assert train_test_split(list(range(rows)), shuffle=False, **sizes) == expected
    assert list(map(len, train_test_split(range(rows), **sizes))) == list(map(len, expected))


FEW_VALUES = {
    "labels": np.arange(200) % 2,
    "many labels": np.arange(200) % 40,
    "words": ["spam", "ham"] * 100,
    "letters that give y away": list("abcdefghij") * 20,
    "undecodable": ["a\udc80", "b"] * 100,
    "zeros": np.zeros((200, 3)),
    "no columns": np.zeros((200, 0)),
    "bits": numbers(200, 4) > 0,
    "one-hot": np.eye(10)[np.arange(200) % 10],
    "multiples": np.outer(np.arange(200) % 10, [1, 2, 3, 4]),
    "categories": pd.DataFrame({"sex": ["f", "m"] * 100, "class": [1, 2, 3, 3, 3] * 40}),
    "empty rows": sparse.random(200, 30, density=0.005, random_state=0),
}


@pytest.mark.parametrize("kind", FEW_VALUES)
def test_few_values_split_as_usual(kind):
    X, y = FEW_VALUES[kind], np.arange(200) % 5 == 0
    _, test = split_rows(X, test_size=0.2, stratify=y)
    assert (len(test), y[test].sum()) == (40, 8)
    assert as_lists(KFold(3).split(X, y)) == as_lists(theirs.KFold(3).split(X, y))
    assert as_lists(TimeSeriesSplit().split(X)) == as_lists(theirs.TimeSeriesSplit().split(X))


def test_tiny_arrays():
    assert train_test_split([1, 1]) == [[1], [1]]
    y = [0, 0, 1, 1]
    assert list(map(sorted, train_test_split(y, stratify=y, test_size=0.5))) == [[0, 1], [0, 1]]
    assert len(list(KFold(4, shuffle=True).split(np.ones((4, 2)), y))) == 4


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(600) % 60 * 1000,
        np.arange(600) % 60 / 7,
        (np.arange(600) % 3).astype(">i4"),
        [" a", "a", "NA", "", "1", "01"] * 100,
        pd.Series([None, "a", "b"] * 200, dtype="category"),
        np.c_[np.arange(600) % 2, np.arange(600) % 3],
    ],
)
def test_stratification_is_exact(labels):
    _, test = split_rows(numbers(600, 3), test_size=0.2, stratify=labels)
    names = pd.Series(map(str, list(labels)))
    assert (5 * names[test].value_counts()).to_dict() == names.value_counts().to_dict()


def test_a_continuous_target_is_stratified_and_a_lone_class_is_no_error():
    y = numbers(500)
    _, test = split_rows(numbers(500, 3), test_size=0.2, stratify=y)
    assert np.bincount(y.argsort().argsort()[test] // 50).tolist() == [10] * 10
    assert 0 in split_rows(numbers(20, 3), stratify=[1] + [0] * 19)[0]


def test_sizes_that_leave_rows_over_are_stratified():
    source, y = np.arange(1000) % 900, np.arange(1000) % 10 == 0
    train, test = split_rows(numbers(900, 4)[source], train_size=500, test_size=100, stratify=y)
    assert (len(train), len(test), y[train].sum(), y[test].sum()) == (500, 100, 50, 10)
    assert not parted(source, train, test)


def test_random_state():
    def test_rows(random_state):
        return train_test_split(list(range(100)), random_state=random_state)[1]

    assert test_rows(1) == test_rows(np.int64(1)) != test_rows(2)
    state = np.random.RandomState(0)
    assert test_rows(np.random.RandomState(0)) == test_rows(state) != test_rows(state)
    np.random.seed(0)
    assert test_rows(np.random.RandomState(0)) == test_rows(None) != test_rows(None)


def test_it_is_the_split_of_split_table():
    frame = pd.read_csv(SAMPLES / "churn.csv")
    test = train_test_split(frame, test_size=0.2, random_state=7, stratify=frame.churned)[1]
    assert test.equals(splitcli.split_table(frame, target="churned", seed=7)["test"])


@pytest.mark.parametrize("shuffle", [True, False])
def test_groups_stay_whole(shuffle):
    X, groups = numbers(300, 4), [f"g{row % 30}" for row in range(300)]
    train, test = split_rows(X, groups=groups, test_size=0.2, shuffle=shuffle)
    assert len(test) == 60 and not parted(groups, train, test)
    folds = list(KFold(shuffle=shuffle).split(X, groups=groups))
    assert not any(parted(groups, *fold) for fold in folds)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(300))


def test_rows_with_no_group_are_free():
    groups = [None] * 90 + ["a"] * 5 + ["b"] * 5
    assert len(split_rows(numbers(100, 2), groups=groups, test_size=0.5)[1]) == 50


def test_copies_link_groups_unless_that_leaves_too_few():
    source, groups = np.r_[np.arange(298), 0, 10], np.arange(300) // 10
    folds = list(KFold(shuffle=True).split(numbers(300, 4)[source], groups=groups))
    assert not any(parted(source, *fold) or parted(groups, *fold) for fold in folds)
    with pytest.warns(LeakWarning, match="link too many groups"):
        folds = list(KFold(3).split(numbers(100, 4)[np.arange(300) % 100], groups=groups // 10))
    assert not any(parted(groups // 10, *fold) for fold in folds)


def test_entities_of_a_frame_stay_whole():
    visits = pd.read_csv(SAMPLES / "visits.csv")
    X, y = visits.drop(columns="diagnosis"), visits.diagnosis
    assert not parted(visits.patient_id, *split_rows(X, y, stratify=y))
    assert not any(parted(visits.patient_id, *fold) for fold in KFold().split(X, y))
    assert split_rows(X, shuffle=False, test_size=100)[1].tolist() == list(X.index[-100:])


@pytest.mark.parametrize("index", ["patient_id", ["patient_id", "visit_date"]])
def test_an_entity_in_the_index_stays_whole(index):
    parts = train_test_split(pd.read_csv(SAMPLES / "visits.csv").set_index(index), random_state=1)
    train, test = (set(part.index.get_level_values("patient_id")) for part in parts)
    assert not train & test


def test_a_likely_entity_stays_whole():
    site = np.arange(600) % 40
    X = pd.DataFrame({"site": [f"s{n}" for n in site], "x": numbers(600)})
    assert not parted(site, *split_rows(X, numbers(40, seed=1)[site] + numbers(600, seed=2) / 20))


def test_shuffling_a_series_warns():
    X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=600), "x": numbers(600)})
    y = numbers(600, seed=1).cumsum()
    with pytest.warns(LeakWarning, match="'date'") as caught:
        assert len(train_test_split(X, y)[1]) == 150
    assert caught[0].filename == __file__
    assert len(train_test_split(X, y, shuffle=False)[1]) == 150 and list(KFold().split(X, y))


@pytest.mark.parametrize(
    "call",
    [
        lambda: train_test_split(),
        lambda: train_test_split([]),
        lambda: train_test_split([1, 2, 3], [1, 2]),
        lambda: train_test_split([1, 2, 3], groups=[1, 2]),
        lambda: train_test_split([1, 2, 3], groups=[1, 1, 1]),
        lambda: train_test_split([1, 2, 3], test_size=1.5),
        lambda: train_test_split([1, 2, 3], random_state="a"),
        lambda: train_test_split([1, 2, 3], stratify=[1, 1, 1], shuffle=False),
        lambda: KFold(1),
        lambda: KFold(random_state=0),
        lambda: list(KFold().split([1, 2, 3])),
        lambda: list(TimeSeriesSplit(gap=50).split(range(20))),
    ],
)
def test_bad_arguments_raise_value_errors(call):
    with pytest.raises(ValueError):
        call()


def test_folds_in_order_are_scikit_learns():
    rng = np.random.default_rng(0)
    for _ in range(25):
        X, folds = numbers(int(rng.integers(40, 90)), 2), int(rng.integers(2, 6))
        assert as_lists(KFold(folds).split(X)) == as_lists(theirs.KFold(folds).split(X))
        options = {
            "max_train_size": rng.choice([None, 1, 9, 500]),
            "test_size": rng.choice([None, 1, 5]),
            "gap": rng.choice([0, 1, 4]),
        }
        expected = theirs.TimeSeriesSplit(folds, **options).split(X)
        assert as_lists(TimeSeriesSplit(folds, **options).split(X)) == as_lists(expected)


def test_shuffled_folds_are_stratified():
    X, y = numbers(200, 3), np.arange(200) < 20
    cv = KFold(shuffle=True, random_state=0)
    assert [(len(test), y[test].sum()) for _, test in cv.split(X, y)] == [(40, 4)] * 5
    assert as_lists(cv.split(X, y)) == as_lists(cv.split(X, y))


def test_walking_forward_leaves_out_test_rows_that_train_has():
    X = numbers(120, 4)
    X[110] = X[3]
    *_, (train, test) = TimeSeriesSplit().split(X, groups=(np.arange(120) + 2) // 4)
    assert list(train) == list(range(100)) and list(test) == [*range(102, 110), *range(111, 120)]
    with pytest.warns(LeakWarning, match="groups"):
        *_, (train, test) = TimeSeriesSplit().split(X, groups=np.arange(120) % 4)
    assert list(test) == [*range(100, 110), *range(111, 120)]


@pytest.mark.parametrize(
    ("name", "options"),
    [("KFold", {"shuffle": True, "random_state": 3}), ("TimeSeriesSplit", {"gap": 2})],
)
def test_repr_pickle_and_clone(name, options):
    cv, X = getattr(splitcli.model_selection, name)(4, **options), numbers(50, 2)
    assert repr(cv) == repr(getattr(theirs, name)(4, **options)) and cv.get_n_splits() == 4
    search = clone(theirs.GridSearchCV(LogisticRegression(), {}, cv=cv))
    for copy in (pickle.loads(pickle.dumps(cv)), search.cv):
        assert type(copy) is type(cv) and as_lists(copy.split(X)) == as_lists(cv.split(X))


def test_searches_in_two_processes_on_sparse_copies():
    source = np.arange(400) % 200
    X = sparse.random(200, 300, density=0.05, format="csr", random_state=0)[source]
    y = (numbers(200) > 0)[source]  # noise, which only a copy gives away
    model, options = KNeighborsClassifier(1), {"shuffle": True, "random_state": 0}
    assert theirs.cross_val_score(model, X, y, cv=theirs.KFold(**options)).mean() > 0.8
    search = theirs.GridSearchCV(model, {"n_neighbors": [1, 3]}, cv=KFold(**options), n_jobs=2)
    assert search.fit(X, y).best_score_ < 0.65
    assert theirs.cross_val_score(search, X, y, cv=KFold(2), n_jobs=2).mean() < 0.65


@pytest.mark.parametrize("cv", [KFold(shuffle=True, random_state=0), TimeSeriesSplit(3)])
def test_groups_are_routed(cv):
    X, y, groups = numbers(120, 3), np.arange(120) % 2, (np.arange(120) + 2) // 4
    with sklearn.config_context(enable_metadata_routing=True):
        result = theirs.cross_validate(
            LogisticRegression(), X, y, cv=cv, params={"groups": groups}, return_indices=True
        )
        assert len(theirs.cross_val_score(LogisticRegression(), X, y, cv=cv)) == cv.n_splits
    folds = zip(result["indices"]["train"], result["indices"]["test"], strict=True)
    assert not any(parted(groups, *fold) for fold in folds)


SCRIPT = """
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.model_selection import KFold, train_test_split

X, y = load_iris(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
cv = KFold(n_splits=3, shuffle=True, random_state=0)
search = GridSearchCV(LogisticRegression(max_iter=500), {"alpha": [1, 0.1]}, cv=cv)
search.fit(X_train, y_train)
score = search.score(X_test, y_test)
shapes = [X_train.iloc[test].shape for _, test in cv.split(X_train)], list(y_test.value_counts())
"""


def test_a_script_runs_with_only_its_import_changed():
    before, after = {}, {}
    exec(SCRIPT, before)
    exec(
        SCRIPT.replace("sklearn.model_selection import K", "splitcli.model_selection import K"),
        after,
    )
    assert after["KFold"] is KFold and after["shapes"] == before["shapes"] and after["score"] > 0.85


def test_the_example_in_the_docs():
    shutil.copytree(SAMPLES, "sample_data")
    (block,) = code_blocks("docs/api.md", "py")
    exec(block, names := {})
    assert len(names["scores"]) == 5
