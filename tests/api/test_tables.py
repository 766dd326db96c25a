"""Tables of each library, and values in place of a column's name."""

from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import splitcli
from tests.helpers import records, write


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


@pytest.fixture
def frame():
    rows = records() + records(20)
    return pd.DataFrame(rows, index=np.arange(len(rows))[::-1] + 1000)


def positions(split):
    return {name: rows.tolist() for name, rows in split.positions.items()}


def verdict(report):
    return [(finding.check, finding.severity, finding.rows) for finding in report.findings]


@pytest.mark.parametrize("text", ["String", "Categorical", "Enum"])
@pytest.mark.parametrize(
    "options", [{"target": "label"}, {"group": "shop", "folds": 3}, {"time": "day"}]
)
def test_polars_gets_the_split_of_pandas(pl, frame, text, options):
    polars = pl.DataFrame(frame.to_dict("list"))
    for name in ("label", "shop", "day"):
        kind = pl.Enum(sorted(set(frame[name]))) if text == "Enum" else getattr(pl, text)
        polars = polars.with_columns(pl.col(name).cast(kind))
    split, expected = (splitcli.split_table(one, **options) for one in (polars, frame))
    assert positions(split) == positions(expected)
    for name, part in split.items():
        assert part.schema == polars.schema and part["id"].to_list() == list(expected[name].id)
    assert verdict(splitcli.check(split)) == verdict(splitcli.check(expected))
    assert not splitcli.check(polars[:150], polars[140:]).ok


def test_every_polars_type(pl):
    numbers = [*range(40), *range(10)]
    frame = pl.DataFrame(
        {
            "wide": pl.Series([2**100 + n for n in numbers], dtype=pl.Int128),
            "thing": pl.Series([frozenset([n]) for n in numbers], dtype=pl.Object),
            "tags": pl.Series([[f"t{n}"] for n in numbers]).cast(pl.List(pl.Categorical)),
            "meta": [{"source": f"s{n % 8}"} for n in numbers],
            "vector": pl.Series([[n, 0.5] for n in map(float, numbers)]).cast(pl.Array(float, 2)),
            "price": [Decimal(n) / 4 for n in numbers],
            "day": [date(2024, 1, 1 + n % 28) for n in numbers],
            "blob": [bytes([n]) for n in numbers],
            "nothing": [None] * 50,
        }
    )
    split = splitcli.split_table(frame, group="meta.source")
    assert split["test"].schema == frame.schema and splitcli.check(split).ok
    assert ("overlap", "fail", 10) in verdict(splitcli.check(frame[:40], frame[40:]))


def test_a_lazy_frame_is_told_to_collect(pl, frame):
    lazy = pl.LazyFrame(frame.to_dict("list"))
    with pytest.raises(splitcli.UsageError, match=r"collect\(\)"):
        splitcli.split_table(lazy)
    with pytest.raises(splitcli.UsageError, match=r"collect\(\)"):
        splitcli.check(lazy, lazy)
    with pytest.raises(splitcli.UsageError, match="not a polars Series"):
        splitcli.split_table(pl.Series([1, 2, 3]))


def test_other_arrow_sources(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    expected = splitcli.split_table(table, target="label")["test"]
    for stream in (table.to_reader(), duckdb.from_arrow(table)):
        split = splitcli.split_table(stream, target="label")
        assert split["test"].to_pylist() == expected.to_pylist() and splitcli.check(split).ok
    (batch,) = table.combine_chunks().to_batches()
    assert splitcli.split_table(batch, target="label")["test"] == expected.to_batches()[0]


def test_large_arrays_in_cells_are_compared_whole():
    images = [np.zeros((40, 40)) for _ in range(20)]
    for at, image in enumerate(images):
        image[20, 20] = at
    frame = pd.DataFrame({"image": images})
    assert splitcli.check(frame[:15], frame[15:]).ok
    assert not splitcli.check(frame[:15], frame[14:]).ok


AS_VALUES = [lambda s: s, pd.Series.to_numpy, list, pd.Index, pa.array, pd.Series.to_frame]


@pytest.mark.parametrize("as_values", AS_VALUES)
@pytest.mark.parametrize(
    ("option", "column"), [("target", "label"), ("group", "shop"), ("time", "day")]
)
def test_values_give_the_split_of_their_column(frame, as_values, option, column):
    expected = splitcli.split_table(frame, **{option: column})
    for table in (frame.drop(columns=column), frame):
        split = splitcli.split_table(table, **{option: as_values(frame[column])})
        assert positions(split) == positions(expected)
        assert split["test"].equals(table.iloc[split.positions["test"]])
        report, expected_report = splitcli.check(split), splitcli.check(expected)
        assert verdict(report) == verdict(expected_report)
        assert report.checks == expected_report.checks


def test_a_polars_series(pl, frame):
    polars = pl.DataFrame(frame.to_dict("list"))
    split = splitcli.split_table(polars.drop("label"), target=polars["label"].cast(pl.Categorical))
    assert positions(split) == positions(splitcli.split_table(frame, target="label"))


def test_lists_of_names_and_of_values(frame):
    expected = positions(splitcli.split_table(frame, target=["label", "note"]))
    both = frame[["label", "note"]]
    for target in (["label", frame.note], both, both.to_numpy(), both.columns):
        assert positions(splitcli.split_table(frame, target=target)) == expected
    numbered = pd.DataFrame(np.arange(200).reshape(100, 2))
    split = splitcli.split_table(numbered, target=[0, 0, 0, 1] * 25)  # labels, and not columns
    assert [count["rows"] for count in split.manifest["parts"]["test"]["classes"].values()] == [
        15,
        5,
    ]


def test_a_series_with_the_name_of_another_column(frame):
    split = splitcli.split_table(frame, target=frame.label == "a")
    assert len(split.manifest["classes"]) == 2


@pytest.mark.parametrize("as_values", AS_VALUES)
def test_the_wrong_number_of_values(frame, as_values):
    with pytest.raises(splitcli.UsageError, match="target has 219 values, but the table has 220"):
        splitcli.split_table(frame, target=as_values(frame.label[1:]))


def test_a_series_in_another_order_is_refused(frame):
    with pytest.raises(splitcli.UsageError, match="index of group differs"):
        splitcli.split_table(frame, group=frame.shop.sort_index())


def test_values_do_not_go_with_files(frame):
    with pytest.raises(splitcli.UsageError, match="name of a column"):
        splitcli.split(write("data.csv", records()), target=frame.label)


def test_values_in_a_check():
    frame = pd.DataFrame(records()).sample(frac=1, random_state=0)
    X, shops = frame.drop(columns="shop"), frame.shop
    expected = verdict(splitcli.check(frame[:150], frame[150:], group="shop"))
    assert expected[0][:2] == ("group-overlap", "fail")
    for group in (
        [shops[:150], shops[150:]],
        (list(shops[:150]), list(shops[150:])),
        shops.sort_index(),
    ):
        assert verdict(splitcli.check(X[:150], X[150:], group=group)) == expected
    assert verdict(splitcli.check(splitcli.split_table(X), group=shops))[0][0] == "group-overlap"
    with pytest.raises(splitcli.UsageError, match="for each part"):
        splitcli.check(X[:150], X[150:], group=shops.to_numpy())
    with pytest.raises(splitcli.UsageError, match="for each part"):
        splitcli.check(X[:150].reset_index(), X[150:].reset_index(), group=shops)
