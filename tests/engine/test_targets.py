import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.helpers import manifest, numbered, parts, sizes, warnings_of, write


def counts(part="test"):
    return {name: entry["rows"] for name, entry in manifest()["parts"][part]["classes"].items()}


@pytest.mark.parametrize(
    ("classes", "options", "expected"),
    [
        ({"a": 70, "b": 30}, "", {"a": 14, "b": 6}),
        ({"neg": 48, "pos": 2}, "", {"neg": 9, "pos": 1}),
        ({"neg": 950, "pos": 50}, "--ratios 1:1", {"neg": 475, "pos": 25}),
        ({"a": 94, "b": 6}, "--min-per-class 3", {"a": 17, "b": 3}),
        ({"a": 10, "b": 10, "c": 5}, "--min-per-class 4", {"a": 4, "b": 4, "c": 2}),
        ({"a": 40, "": 10}, "", {"a": 8, "": 2}),
    ],
)
def test_classes_in_test(cli, classes, options, expected):
    cli(f"stratify --target y {options}", numbered(y=list(Counter(classes).elements())))
    assert counts() == expected == Counter(parts()["test"].y)


def test_a_class_of_one_row_goes_to_train_and_is_named(cli):
    result = cli("stratify --target y", numbered(y=list("aaaaabbbbc")))
    assert counts("train")["c"] == 1
    assert "'c'" in warnings_of()["class-absent"] and "'c'" in result.err


def test_combinations_are_not_confused(cli):
    source = numbered(s=["a b"] * 4 + ["a"] * 4, t=["c"] * 4 + ["b c"] * 4)
    cli("stratify --target s --target t --ratios 1:1", source)
    assert list(counts().values()) == [2, 2]
    cli("stratify --target '[st]' --force", numbered(s=["a | b", "a"] * 4, t=["c", "b | c"] * 4))
    assert len(counts()) == 2


def test_labels_compare_trimmed_and_as_numbers(cli):
    cli("stratify --target y", numbered(y=["1", "1.0", " 1 ", "2", "2.00", "NA", ""] * 5))
    assert {n: c["rows"] for n, c in manifest()["classes"].items()} == {"1": 15, "2": 10, "": 10}
    cli("stratify --target y --force", numbered(y=["é", "e\u0301 ", "Yes", "yes"] * 5))
    assert len(counts()) == 3 and "'Yes' and 'yes'" in warnings_of()["case-differs"]


def test_spelling_changes_no_split(cli):
    labels = random.Random(0).choices(range(3), k=90)
    spellings = (["z", "m", "a"], [0, 1, 2], ["1,5", "0,5", "7"])
    prints = {
        cli("stratify --target y --dry-run --json", numbered(y=[s[n] for n in labels])).json[
            "fingerprint"
        ]
        for s in spellings
    }
    assert len(prints) == 1


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([n * 1.5 for n in range(20)] * 5, "classes"),
        ([n * 1.5 for n in range(21)] * 5, "continuous"),
        (list(range(100)) * 5, "classes"),
        (list(range(100)) * 4, "continuous"),
        (list(range(18, 90)) * 9, "continuous"),
    ],
)
def test_kind_of_a_numeric_target(cli, values, kind):
    result = cli("stratify --target y", numbered(y=values))
    assert manifest()["options"]["inferred"]["labels"]["y"]["kind"] == kind
    assert kind in result.out


def test_continuous_target_is_matched_along_its_order(cli):
    values = np.random.default_rng(0).lognormal(size=3000)
    cli("stratify --target y", numbered(y=values))
    train, test = parts().values()
    assert ks_2samp(train.y, test.y).statistic < 2.5 / 600
    assert list(counts().values()) == [60] * 10


def test_missing_values_are_a_stratum(cli):
    cli("stratify --target y", numbered(y=[n / 7 for n in range(80)] + ["", "NA"] * 10))
    assert sizes() == [80, 20] and counts()[""] == 4


def test_zeros_and_prices_are_both_balanced(cli):
    cli("stratify --target y", numbered(y=[0] * 300 + [9.5 + n for n in range(100)]))
    assert counts()["0"] == 60 and all(counts().values()) and (parts()["test"].y > 0).sum() == 20


def test_bins(cli):
    source = numbered(y=[n / 2 for n in range(40)] * 5)
    cli("stratify --target y --bins 4", source)
    assert counts() == {"[0, 4.5]": 10, "[5, 9.5]": 10, "[10, 14.5]": 10, "[15, 19.5]": 10}
    cli("stratify --target y --bins 0 --force", source)
    assert list(counts().values()) == [1] * 40


def test_balance_spreads_a_feature_and_keeps_the_target_exact(cli):
    rng = random.Random(1)
    source = numbered(
        y=rng.choices("ab", k=500), site=[f"s{rng.randrange(40)}" for _ in range(500)]
    )
    cli("stratify --target y --balance site", source)
    train, test = parts().values()
    for columns in (["y"], ["y", "site"]):
        held = test.value_counts(columns)
        total = train.value_counts(columns).add(held, fill_value=0)
        assert (total * 0.2).sub(held, fill_value=0).abs().max() < 1
    assert set(counts()) == {"a", "b"}


def test_multilabel_in_every_spelling(cli):
    rng = random.Random(2)
    tags = [
        [t for t, odds in zip("pqr", (0.5, 0.3, 0.25), strict=True) if rng.random() < odds]
        for _ in range(20)
    ]
    flags = {f"tag_{t}": [int(t in row) for row in tags] for t in "pqr"}
    for source, options in (
        (numbered("a.csv", tags=[",".join(row) for row in tags]), "--target tags"),
        (numbered("b.csv", tags=["|".join(row) for row in tags]), "--target tags --label-sep '|'"),
        (numbered("c.parquet", tags=tags), "--target tags"),
        (numbered("d.jsonl", tags=tags), "--target tags"),
        (numbered("e.csv", **flags), "--target 'tag_*'"),
    ):
        cli(f"stratify {source} --multilabel --test-size 4 --force {options}")
        assert sizes() == [16, 4]
        held = Counter(tag for row in parts()["test"].id for tag in tags[row])
        assert all(abs(held[t] - sum(flags[f"tag_{t}"]) / 5) < 1 for t in "pqr")


def test_a_record_of_flags_is_named_field_by_field(cli):
    source = numbered("data.parquet", tags=[{"p": at % 2, "q": at % 3 // 2} for at in range(30)])
    assert "'tags.p'" in cli("stratify --multilabel --target tags", source, status=2).err
    cli("stratify --multilabel --target tags.p --target tags.q", source)
    assert counts()["tags.p"] == 3


def test_multilabel_columns_must_be_flags(cli):
    source = numbered(p=[0, 1, 2, 1], q=[1, 0, 0, 1])
    assert "line 4" in cli("stratify --multilabel --target p --target q", source, status=2).err


@pytest.mark.parametrize("spell", ["{:,.2f}", "$ {:,.2f}", "comma", "points"])
def test_numbers_as_people_write_them(cli, spell):
    values = [round(random.Random(n).uniform(1, 90_000), 2) for n in range(100)]
    european = {"comma": "{:.2f}", "points": "{:,.2f}"}
    swap = str.maketrans(",.", ".,") if spell in european else {}
    spelled = [european.get(spell, spell).format(value).translate(swap) for value in values]
    clean, odd = (
        cli("stratify --target y --dry-run --json", numbered(y=y)).json for y in (values, spelled)
    )
    assert (odd["fingerprint"], odd["classes"]) == (clean["fingerprint"], clean["classes"])


def test_doubtful_numbers_name_the_flag(cli):
    source = numbered(y=[f"{n:,}" for n in range(900, 1100, 3)])
    assert "--decimal" in cli("stratify --target y", source, status=2).err
    assert "1098]" in cli("stratify --target y --decimal .", source).out
    source = write("dirty.csv", {"y": [*(n / 3 for n in range(50)), "#REF!"]})
    assert "line 52: '#REF!'" in cli("stratify --target y --force", source, status=2).err


def test_a_file_sorted_by_class_comes_out_shuffled(cli):
    cli("stratify --target y", numbered(y=["a"] * 200 + ["b"] * 200))
    assert all((part.y != part.y.shift()).sum() > len(part) / 4 for part in parts().values())


def test_min_per_class_with_labels_folds_and_fixed_rows(cli):
    source = numbered(a=[1, 0] * 250, b=[1] * 20 + [0] * 480)
    cli("stratify --target a --target b --multilabel --min-per-class 8", source)
    assert sizes() == [400, 100] and counts()["b"] == 8
    source = numbered(y=["a"] * 53 + ["b"] * 47)
    cli("kfold --target y --min-per-class 11 --force", source)
    assert sizes()[1::2] == [20] * 5
    cli("stratify --target y --force", source)
    cli("stratify --target y --min-per-class 20 --extend splits --force", source)
    assert "'a', 'b'" in warnings_of()["class-short"]


def test_folds_and_test_are_rounded_together(cli):
    cli("kfold --target y --test-size 0.2", numbered(y=["a"] * 98 + ["b"] * 2))
    assert all(counts(f"fold-{fold}/train")["b"] for fold in range(1, 6))
    totals = {"a": 49, "b": 14, "c": 29}
    cli("kfold --target y --test-size 0.2 --force", numbered(y=list(Counter(totals).elements())))
    for name, part in manifest()["parts"].items():
        misses = [abs(rows - totals[c] * part["rows"] / 92) for c, rows in counts(name).items()]
        assert max(misses) < 1 + name.endswith("train")


def test_repeats_in_one_class_do_not_unbalance_another(cli):
    rows = [{"id": n, "y": y} for n, y in enumerate("aaabbbcccccdddddef")]
    cli("stratify --target y --ratios 2:1:1", write("data.csv", [*rows, rows[17], rows[0]]))
    assert all(counts("train")[name] in (2, 3) for name in "cd")


def test_bins_need_numbers(cli):
    assert "--bins" in cli("stratify --target y --bins 3", numbered(y="abab"), status=2).err


def test_a_decimal_target_in_a_few_rows_is_continuous(cli):
    cli("stratify --target y", numbered(y=[n * 1.37 for n in range(20)]))
    assert manifest()["options"]["inferred"]["labels"]["y"]["kind"] == "continuous"
    cli("check splits")
