"""Skewed classes, drift and give-away features are found, and honest splits pass."""

import numpy as np
import pandas as pd
import pytest

from tests.checks.helpers import only, table
from tests.helpers import findings, numbered


@pytest.mark.parametrize("seed", range(8))
def test_honest_splits_raise_nothing(audit, seed):
    frame = table([400, 3000][seed % 2], seed)
    result = audit(
        frame[len(frame) // 5 :], frame[: len(frame) // 5], "--target label --deep --strict"
    )
    assert result.json["ok"] and not findings(result)


def test_unseen_class(audit, mended):
    train, test = table(), table(400, 1)
    test.loc[:2, "label"] = "maybe"
    finding = only(audit(train, test))
    assert (finding["check"], finding["severity"], finding["rows"]) == ("unseen-class", "warn", 3)
    assert mended(finding)
    test.loc[:250, "label"] = "maybe"
    assert findings(audit(train, test, status=1), "unseen-class")[0]["severity"] == "fail"


def test_class_balance(audit, mended):
    test = table(400, 1).assign(label="no")
    finding = only(audit(table(), test))
    assert (
        finding["check"] == "class-balance" and "absent" in finding["message"] and mended(finding)
    )


def test_size_gives_the_margin(audit):
    (finding,) = findings(audit(table(), table(100, 1)), "size")
    assert finding["severity"] == "note" and "±9.8" in finding["message"]


@pytest.mark.parametrize("rows", [500, 500_000])
def test_a_shift_too_small_to_matter_is_no_drift(audit, rows):
    rng = np.random.default_rng(0)
    train, test = (pd.DataFrame({"x": rng.normal(mean, 1, rows)}) for mean in (0, 0.02))
    assert not findings(audit(train, test, ""))


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("x", lambda c: c + 6),
        ("city", lambda c: c.replace("Wels", "Graz")),
        ("z", lambda c: c.mask(c.index % 3 == 0)),
    ],
)
def test_drift(audit, mended, column, change):
    test = table(400, 1)
    finding = only(audit(table(), test.assign(**{column: change(test[column])})))
    assert (finding["check"], finding["column"]) == ("drift", column) and mended(finding)


def test_drift_allows_for_groups_and_is_expected_across_time(audit, cli):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"g": np.arange(4000) // 100, "x": rng.normal(size=40).repeat(100), "z": rng.random(4000)}
    )
    assert findings(audit(frame[:3200], frame[3200:], "--ignore g"), "drift")
    assert not findings(audit(frame[:3200], frame[3200:], "--group g --deep"))
    cli("timeseries --time t", numbered(t=range(2000), x=np.arange(2000) / 9 + rng.random(2000)))
    assert only(cli("check splits --strict --json"))["severity"] == "note"


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("label", lambda f: f.label.map({"yes": "refunded", "no": "kept"})),
        ("label", lambda f: (f.label == "yes") * 10 + f.z % 1),
        ("label", lambda f: f.text.where(f.label == "yes")),
        ("z", lambda f: np.log(f.z) * 3 + 1),
    ],
)
def test_target_leak(audit, target, leak):
    frame = table(seed=2).assign(leak=leak)
    finding = only(audit(frame[:1200], frame[1200:], f"--target {target}"))
    assert (finding["check"], finding["column"]) == ("target-leak", "leak")


def standardised(column, by):
    return (column - by.mean()) / by.std(ddof=0)


def ranged(column, by):
    return (column - by.min()) / (by.max() - by.min())


def filled(column, by):
    return column.fillna(by.mean())


@pytest.mark.parametrize("step", [standardised, ranged, filled])
@pytest.mark.parametrize("fitted_on", ["train", "all", "each"])
def test_preprocessing(audit, step, fitted_on):
    frame = table().assign(x=lambda f: f.x.mask(f.index % 9 == 0))
    frame.loc[1499, "x"] = 95.0
    train, test = frame[:1200], frame[1200:]
    done = [
        part.assign(x=step(part.x, {"train": train, "all": frame, "each": part}[fitted_on].x))
        for part in (train, test)
    ]
    found = findings(audit(*done), "preprocessing")
    is_leak = fitted_on == "all" or (fitted_on == "each" and step is not filled)
    assert [finding["column"] for finding in found] == ["x"] * is_leak


def test_a_model_finds_what_no_single_column_shows(audit):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 3000))
    train = pd.DataFrame({"a": a, "b": b, "c": c})[:2000]
    test = pd.DataFrame({"a": a, "b": 0.9 * a + 0.436 * b, "c": c})[2000:]
    assert not findings(audit(train, test, ""))
    finding = only(audit(train, test, "--deep"))
    assert (
        "'a'" in finding["message"]
        and "'b'" in finding["message"]
        and "'c'" not in finding["message"]
    )


def test_a_balanced_panel_scaled_on_train_passes(audit):
    frame = pd.DataFrame({"day": np.arange(1000) // 10, "area": np.tile(np.arange(10) ** 1.5, 100)})
    frame["area"] = standardised(frame.area, frame.area[:800])
    assert not findings(audit(frame[:800], frame[800:], "--time day"))


@pytest.mark.parametrize("seed", range(3))
def test_rare_categories_are_no_drift(audit, seed):
    towns = np.random.default_rng(seed).integers(0, 3000, 400)
    frame = pd.DataFrame({"id": range(400), "town": [f"St {town}" for town in towns]})
    assert not findings(audit(frame[:200], frame[200:], "--deep --skip near-overlap"))
