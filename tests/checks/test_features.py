"""Unseen categories, interpolated rows and shared places, and how folds and reports show them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.checks.helpers import table
from tests.helpers import findings


def cut(frame):
    frame = frame.sample(frac=1, random_state=0)
    return frame[len(frame) // 5 :], frame[: len(frame) // 5]


def oversampled(rows):
    """The rows, and two new ones on the way from each of the first 100 to a near neighbour."""
    rng, few = np.random.default_rng(1), rows[:100]
    nearest = np.linalg.norm(few[:, None] - few, axis=2).argsort(axis=1)
    starts = np.arange(200) % 100
    ends = nearest[starts, rng.integers(1, 6, 200)]
    return np.r_[rows, few[starts] + rng.random((200, 1)) * (few[ends] - few[starts])]


def numbers(values):
    return pd.DataFrame(values).add_prefix("x")


def test_a_common_category_that_train_lacks_and_not_the_rare_ones(audit, mended):
    train, test = table(), table(400, 1)
    train.loc[:99, "city"] = [f"a{at}" for at in range(100)]
    test.loc[:29, "city"] = [f"b{at}" for at in range(30)]
    assert not findings(audit(train, test), "unseen-category")
    test.loc[100:119, "city"] = "Steyr"
    (finding,) = findings(audit(train, test), "unseen-category")
    assert (finding["severity"], finding["rows"], finding["column"]) == ("warn", 20, "city")
    assert mended(finding)


def test_oversampling_before_the_split_and_not_after(audit):
    rows = np.random.default_rng(0).normal(size=(800, 6)).round(3)
    result = audit(*cut(numbers(oversampled(rows))), "--report rows.csv")
    (finding,) = findings(result, "interpolation")
    assert 20 < finding["rows"] == (pd.read_csv("rows.csv").check == "interpolation").sum()
    after = audit(numbers(oversampled(rows[:600])), numbers(rows[600:]), "")
    assert not findings(after, "interpolation")


@pytest.mark.parametrize("shape", ["grid", "curve", "multiples"])
def test_rows_that_line_up_by_nature(audit, shape):
    rng = np.random.default_rng(0)
    along = rng.random((2000, 1))
    values = {
        "grid": np.unique(rng.integers(0, 25, (2000, 3)), axis=0) / 7,
        "curve": np.sin(along * np.arange(1, 9)),
        "multiples": along * rng.random((700, 6))[rng.integers(0, 700, 2000)],
    }[shape]
    assert not findings(audit(*cut(numbers(values)), "--skip near-overlap"), "interpolation")


@pytest.mark.parametrize("unknown", [0, -999])
def test_shared_places(audit, mended, unknown):
    rng = np.random.default_rng(0)
    places = (rng.random((500, 2)) + np.array([47, 15])).round(4)[rng.integers(0, 500, 1000)]
    places[:5] = unknown
    frame = pd.DataFrame(places, columns=["lat", "lon"]).assign(size=rng.random(1000))
    (finding,) = findings(audit(*cut(frame), ""), "same-place")
    assert finding["severity"] == "warn" and "grid(lat,lon," in finding["fix"] and mended(finding)


def test_a_leak_in_a_fold_that_is_not_sampled(cli):
    frame = table(400).assign(fold=np.arange(400) % 20)
    pd.concat([frame, frame[1:2].assign(fold=2)]).to_csv("marked.csv", index=False)
    found = findings(cli("check marked.csv --mark fold --json", status=1), "overlap")
    assert [one["parts"][1] for one in found] == ["fold-1/val", "fold-2/val"]


def test_folds_read_from_their_vals_have_the_same_leaks(cli):
    table(200).assign(shop=np.arange(200) % 50).to_csv("shops.csv", index=False)
    cli("kfold shops.csv -k 6 --independent -o folds")
    quick, whole = (
        findings(cli(f"check folds --group shop --json {more}", status=1), "group-overlap")
        for more in ("", "--skip integrity")
    )
    assert len(quick) == 6
    assert [one["message"] for one in quick] == [one["message"] for one in whole]


def test_the_page_marks_a_difference_and_keeps_text_as_text(audit):
    train, test = table(), table(400, 1)
    test.loc[0] = train.loc[0]
    test.loc[0, "id"] = 10**7
    train.loc[0, "city"] = test.loc[0, "city"] = "<b>Graz"
    audit(train, test, "--target label --report page.html", status=1)
    page = Path("page.html").read_text("utf-8")
    assert "<td><mark>0</mark></td><td><mark>10000000</mark></td>" in page
    assert "&lt;b&gt;Graz" in page and "<b>Graz" not in page and "Or: <code>splitcli" in page
