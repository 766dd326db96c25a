from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import splitcli
from tests.helpers import records, write

MARKUP = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def frame():
    return pd.DataFrame(records()).replace({"label": {"a": MARKUP}})


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({"folds": 2, "test_size": 0.2}, [(f"fold-{n}/train", f"fold-{n}/val") for n in (1, 2)]),
        ({"folds": 2, "time": "day"}, [(f"fold-{n}/train", f"fold-{n}/val") for n in (1, 2)]),
        ({"ratios": (60, 20, 20)}, [("train", "val")]),
        ({}, [("train", "test")]),
    ],
)
def test_cv(frame, options, pairs):
    split = splitcli.split_table(frame, **options)
    expected = [[list(split.positions[name]) for name in pair] for pair in pairs]
    assert [[list(rows) for rows in pair] for pair in split.cv] == expected
    assert len(cross_val_score(Ridge(), frame[["id"]], frame.x, cv=split.cv)) == len(pairs)


def test_a_split_in_a_notebook(frame):
    frame.loc[0, "label"] = "<b>rare"
    page = Page(splitcli.split_table(frame, target="label")._repr_html_())
    assert page.tags.keys() == {"pre", "span"}
    assert "Split 200 rows into 2 parts" in page.text and MARKUP in page.text
    assert "warning: 1 class is absent from test: '<b>rare'" in page.text


def test_a_report_in_a_notebook(frame):
    outer = Page(splitcli.check(frame[:150], frame[140:], target="label")._repr_html_())
    assert outer.tags.keys() == {"p", "b", "iframe"} and "Failed" in outer.text
    inner = Page(outer.tags["iframe"]["srcdoc"])
    assert "script" not in inner.tags and MARKUP in inner.text and "overlap" in inner.text


def test_writing_a_report(frame):
    report = splitcli.check(frame[:150], frame[140:], report=["asked.html", Path("asked.md")])
    assert isinstance(report, splitcli.Report)
    for ending in ("html", "md"):
        report.write(Path(f"later.{ending}"))
        report.write(Path(f"later.{ending}"))
        text = Path(f"asked.{ending}").read_text("utf-8")
        assert "overlap" in text and text == Path(f"later.{ending}").read_text("utf-8")
    with pytest.raises(splitcli.UsageError, match="must end in"):
        report.write("report.pdf")


def test_a_report_never_replaces_a_checked_file():
    train = Path(write("train.csv", records())).rename("train.md")
    before = train.read_bytes()
    parts = train, write("test.csv", records(50, seed=1, first=200))
    with pytest.raises(splitcli.UsageError, match="files to check"):
        splitcli.check(*parts, report=train)
    with pytest.raises(splitcli.UsageError, match="files to check"):
        splitcli.check(*parts).write(train)
    assert train.read_bytes() == before


def test_an_inspection_in_a_notebook(frame):
    page = Page(splitcli.inspect(frame.rename(columns={"note": "<i>note"}))._repr_html_())
    assert page.tags.keys() == {"pre", "span"}
    assert "200 rows" in page.text and "<i>note" in page.text and "Recommended" in page.text


def test_every_offending_row_of_tables(frame):
    splitcli.check(frame[:150], frame[140:], report="rows.csv")
    rows = pd.read_csv("rows.csv").query("check == 'overlap'")
    assert set(zip(rows.part, rows.other_part, strict=True)) == {("test", "train")}
    assert list(rows.other_line - rows.line) == [140] * 10


def test_a_report_never_replaces_a_benchmark(frame):
    benchmark = Path(write("benchmark.csv", {"question": ["What is the capital city of Peru?"]}))
    before = benchmark.read_bytes()
    with pytest.raises(splitcli.UsageError, match="files to check"):
        splitcli.check(frame, against=benchmark, report=benchmark)
    assert benchmark.read_bytes() == before
