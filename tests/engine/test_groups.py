from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import homes, manifest, numbered, parts, read, records, sizes, warnings_of, write


@pytest.mark.parametrize("seed", range(10))
def test_each_fold_gets_one_group_of_each_class(cli, seed):
    source = numbered(g=[n // 4 for n in range(24)], y=[n // 12 for n in range(24)])
    cli("kfold -k 3 --group g --target y --seed", seed, source)
    assert all(Counter(p.y) == {0: 4, 1: 4} for n, p in parts().items() if n.endswith("val"))


@pytest.mark.parametrize("seed", range(10))
def test_a_positive_patient_on_each_side(cli, seed):
    source = numbered(g=[n // 3 for n in range(30)], y=[int(n < 6) for n in range(30)])
    cli("stratify --group g --target y --test-size 0.3 --seed", seed, source)
    assert [(part.g.nunique(), part.y.sum()) for part in parts().values()] == [(7, 3), (3, 3)]


def test_sizes_count_rows(cli):
    cli("random --group g", numbered(g=["big"] * 60 + list("abcd") * 10))
    assert sizes() == [80, 20] and [part["groups"] for part in manifest()["parts"].values()] == [
        3,
        2,
    ]


def test_a_group_too_large_is_named_and_the_rest_are_even(cli):
    cli("kfold --group g", numbered(g=["whale"] * 60 + list(range(40))))
    assert sorted(sizes()[1::2]) == [10, 10, 10, 10, 60]
    assert "'whale' has 60 rows" in warnings_of()["size-missed"]


def test_too_few_groups(cli):
    assert "2 groups" in cli("threeway --group g", numbered(g=[1, 2] * 9), status=2).err


def test_several_group_columns_tie_transitively(cli):
    source = numbered(
        a=[n // 2 for n in range(60)], b=[(n + 1) // 2 + n // 6 * 99 for n in range(60)]
    )
    cli("kfold --group a --group b", source)
    home = homes()
    assert manifest()["groups"] == 10 and all(home[n] == home[n // 6 * 6] for n in range(60))


def test_groups_compare_as_trimmed_text_and_blanks_stand_alone(cli):
    cli("random --group g", numbered(g=["007", "7", " 7 ", "7.0", "", "", "Ann", "ann"]))
    assert manifest()["groups"] == 5


def test_large_integers_are_different_groups(cli):
    keys = [9007199254740993, 9007199254740992, None]
    pq.write_table(pa.table({"g": keys, "id": [1, 2, 3]}), "data.parquet")
    cli("threeway data.parquet --group g")
    tables = [pq.read_table(path) for path in Path("splits").glob("*.parquet")]
    assert Counter(table["g"][0].as_py() for table in tables) == Counter(keys)


def test_min_per_class_with_groups(cli):
    source = numbered(g=[n // 2 for n in range(200)], y=[int(n < 12) for n in range(200)])
    cli("stratify --group g --target y --min-per-class 6", source)
    assert [part.y.sum() for part in parts().values()] == [6, 6]


def test_folds_hold_each_row_out_once_in_each_repeat(cli):
    cli("kfold -k 4 --repeats 2 --test-size 20 --target label", write("data.csv", records(100)))
    ids = {name: set(part.id) for name, part in parts().items()}
    for folds in ((1, 2, 3, 4), (5, 6, 7, 8)):
        held = [row for fold in folds for row in ids[f"fold-{fold}/val"]]
        assert sorted([*held, *ids["test"]]) == list(range(100))
    assert ids["fold-1/val"] not in [ids[f"fold-{fold}/val"] for fold in (5, 6, 7, 8)]
    assert list(ids)[-3:] == ["fold-8/train", "fold-8/val", "test"]


def test_leave_one_out(cli):
    source = numbered(g=list("aabccc") + list(range(24)))
    cli("kfold --leave-one-out", source)
    assert sizes() == [29, 1] * 30
    cli("kfold --leave-one-out --group g --force", source)
    assert sizes()[1:6:2] == [2, 1, 3] and not Path("splits/fold-28").exists()
    assert "1,000" in cli("kfold --leave-one-out -o many", numbered(g=range(1001)), status=2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "line", ["threeway --target label", "kfold --group shop", "kfold --test-size 0.1"]
)
def test_mark_gives_the_same_split_in_one_file(cli, suffix, line):
    source = write(f"data.{suffix}", records(80))
    cli(line, source)
    cli(f"{line} --mark part -o marked", source)
    marked = read(f"marked/data.{suffix}")
    assert marked.drop(columns="part").equals(read(source))
    expected = {
        row: name.removeprefix("fold-").removesuffix("/val") for row, name in homes().items()
    }
    assert dict(zip(marked.id, marked.part.astype(str), strict=True)) == expected
    assert [file["path"] for file in manifest("marked")["files"]] == [f"data.{suffix}"]
    cli("check marked")


def test_mark_to_stdout_pads_short_rows(cli):
    Path("data.csv").write_bytes(b"a;b\r\n1;x\r\n2\r\n")
    assert cli("kfold data.csv -k 2 --leave-one-out --mark f -o -", status=2).out == ""
    assert cli("kfold data.csv --leave-one-out --mark f -o -").out == "a;b;f\r\n1;x;1\r\n2;;2\r\n"
    assert "a column already" in cli("random data.csv --mark A", status=2).err


def test_repeats_stay_together_spread_or_go(cli):
    source = write("data.csv", {"id": range(120), "x": [n % 80 for n in range(120)]})
    cli("random --ignore id", source)
    assert sizes() == [96, 24] and not set(parts()["train"].x) & set(parts()["test"].x)
    cli("random --ignore id --duplicates drop --force", source)
    assert manifest()["dropped"] == {"duplicate": 40} and set(homes()) == set(range(80))
    cli("random --duplicates spread --force", write("same.csv", {"x": ["a"] * 50}), "--header")
    assert sizes() == [40, 10]


@pytest.mark.parametrize("values", [[n % 40 for n in range(100)], [0] * 101 + list(range(1, 900))])
def test_many_repeats_need_a_choice(cli, values):
    source = write("data.csv", {"x": values})
    assert "--duplicates" in cli("random", source, status=2).err
    cli("random --duplicates together", source)
    assert not set(parts()["train"].x) & set(parts()["test"].x)


def test_quoting_line_ends_and_a_saved_index_hide_no_repeat(cli, tiny_chunks):
    spellings = ['{n},{m},a,1,5" disk\n', '{n},"{m}","a",1,"5"" disk"\r\n']
    rows = [
        spelling.format(n=2 * m + at, m=m)
        for at, spelling in enumerate(spellings)
        for m in range(60)
    ]
    Path("data.csv").write_bytes((",m,s,t,u\n" + "".join(rows)).encode())
    cli("random data.csv")
    assert not set(parts()["train"].m) & set(parts()["test"].m)
    cli("check splits")


def test_cells_do_not_run_together(cli):
    Path("data.csv").write_text('p,q,r\n"a,b",c,d\na,"b,c",d\nab,,cd\na,b,cd\n')
    cli("random data.csv --duplicates drop --header")
    assert manifest()["dropped"] == {}
