"""`clean`, and what `check` offers and reports for it."""

import csv
import gzip
import random
from pathlib import Path

import pytest

from tests.helpers import findings, manifest, parts, read, records, snapshot, warnings_of, write

FORMATS = ["csv", "parquet", "jsonl"]
LEAKS = ("overlap", "near-overlap", "group-overlap", "time-order")


def sentences(count, seed, words=14):
    rng = random.Random(seed)
    vocabulary = ["".join(rng.choices("abcdefghilmnoprstu", k=6)) for _ in range(2000)]
    return [" ".join(rng.choices(vocabulary, k=words)) + "?" for _ in range(count)]


def leaky(suffix="csv"):
    """Train has 5 copies of test rows, and 4 rows that are those of test in capitals."""
    rows = [{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(sentences(300, 1))]
    train, test = rows[:240], rows[240:]
    train[10:10] = test[:5]
    train[100:100] = [{**row, "text": row["text"].upper()} for row in test[5:9]]
    return write(f"train.{suffix}", train), write(f"test.{suffix}", test)


def report(path="rows.csv"):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def leaks(result):
    return [finding for finding in findings(result) if finding["check"] in LEAKS]


@pytest.mark.parametrize("suffix", FORMATS)
def test_test_is_kept_and_train_loses_what_leaks(cli, suffix):
    train, test = leaky(suffix)
    out = cli("clean --target label -o out", train, test).out
    assert manifest("out")["dropped"] == {"overlap": 5, "near-overlap": 4}
    assert "5 rows for overlap, 4 rows for near-overlap" in out
    assert Path(f"out/test.{suffix}").read_bytes() == test.read_bytes()
    assert list(parts("out")["train"].text) == sentences(300, 1)[:240]
    assert not leaks(cli("check out --json"))
    written = snapshot("out")
    cli("clean --target label -o out", train, test)
    cli("replay out -o again")
    assert snapshot("out") == snapshot("again") == written
    write(train, read(train)[1:].to_dict("records"))
    assert "changed" in cli("replay out -o third", status=2).err


def test_a_test_file_keeps_its_title_and_compression(cli):
    train, test = leaky()
    packed = Path("test.csv.gz")
    packed.write_bytes(gzip.compress(b"Exported today\n\n" + test.read_bytes()))
    cli("clean -o out", train, packed)
    assert Path("out/test.csv.gz").read_bytes() == packed.read_bytes()
    assert not leaks(cli("check out --json"))


def test_check_offers_to_clean_a_foreign_split_only(cli):
    found = leaks(cli("check --target label --json", *leaky(), status=1))
    assert {one["fix"] for one in found} == {
        "splitcli clean train.csv test.csv --target label -o cleaned"
    }
    assert found[0]["alternative"].startswith("splitcli stratify")
    cli("random", write("data.csv", records()))
    (ours,) = leaks(cli("check splits --group shop --json", status=1))
    assert ours["fix"].startswith("splitcli random") and ours["alternative"] is None


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_report_lists_every_row_with_its_counterpart(cli, suffix):
    train, test = leaky(suffix)
    header = suffix == "csv"
    pairs = [(1 + at + header, 11 + at + header) for at in range(5)]
    pairs += [(6 + at + header, 101 + at + header) for at in range(4)]
    cli("check --report rows.csv", train, test, status=1)
    assert [(int(row["line"]), int(row["other_line"])) for row in report()] == pairs
    assert {
        (row["part"], row["file"], row["other_part"], row["other_file"]) for row in report()
    } == {("test", str(test), "train", str(train))}
    cli("clean --report rows.csv -o out", train, test)
    assert [(int(row["other_line"]), int(row["line"])) for row in report()] == pairs
    assert [row["check"] for row in report()] == ["overlap"] * 5 + ["near-overlap"] * 4


def test_lines_count_the_breaks_inside_cells(cli, tiny_chunks):
    rows = records(120)
    train, test = write("a.csv", rows[:100] + rows[110:111]), write("b.csv", rows[100:])
    cli("check --report rows.csv", train, test, status=1)
    (row,) = report()
    assert test.read_text().split("\n")[int(row["line"]) - 1].startswith("110,")
    assert train.read_text().split("\n")[int(row["other_line"]) - 1].startswith("110,")


def test_a_name_like_a_formula_stays_text(cli):
    train, test = leaky()
    cli("check --report rows.csv", train.rename("=1+1.csv"), test.rename("@a.csv"), status=1)
    assert {(row["file"], row["other_file"]) for row in report()} == {("'@a.csv", "'=1+1.csv")}


@pytest.mark.parametrize("line", ["check", "clean -o out"])
def test_a_report_never_replaces_an_input(cli, line):
    train, test = leaky()
    benchmark, before = write("bench.csv", {"q": sentences(5, 9)}), test.read_bytes()
    for victim in (test, benchmark):
        error = cli(f"{line} --against {benchmark} --report {victim}", train, test, status=2).err
        assert "one of the files" in error
    assert test.read_bytes() == before


def test_groups_and_times_are_cleaned_from_val_and_train(cli):
    rows = sorted(records(400), key=lambda row: row["day"])
    for at, row in enumerate(rows):
        row["shop"] = f"s{(at + 3) // 8}"
    rows[5]["day"] = "2024-01-01"
    files = [write(f"{n}.csv", p) for n, p in enumerate([rows[:240], rows[240:320], rows[320:]])]
    cli("clean --group shop --time day -o out", *files)
    train, val, test = parts("out").values()
    assert train.day.max() < val.day.min() and val.day.max() < test.day.min()
    assert not set(train.shop) & set(val.shop) and not set(val.shop) & set(test.shop)
    assert manifest("out")["dropped"]["group-overlap"] == 6 and len(test) == 80
    assert not leaks(cli("check out --json"))


def test_an_empty_train_is_an_error_and_a_lost_class_a_warning(cli):
    rows = records(100)
    write("a.csv", rows[:50]), write("b.csv", rows)
    assert "train would be empty" in cli("clean a.csv b.csv -o out", status=2).err
    assert not Path("out/manifest.json").exists()
    rows[60]["label"] = "rare"
    write("a.csv", rows[:61]), write("b.csv", rows[60:])
    cli("clean a.csv b.csv --target label -o out")
    assert "'rare'" in warnings_of("out")["class-lost"]


def test_folds_and_shards_of_our_own_are_cleaned(cli):
    rows = [{**row, "shop": f"s{row['id'] // 2}"} for row in records(300)]
    write("data/a.parquet", rows[:150]), write("data/b.parquet", rows[150:])
    cli("kfold data -k 3 --test-size 0.1")
    cli("check splits --group shop", status=1)
    cli("clean splits --group shop -o out")
    assert list(manifest("out")["parts"]) == list(manifest()["parts"])
    assert manifest("out")["parts"]["test"]["files"] == manifest()["parts"]["test"]["files"]
    assert "fold-2/group-overlap" in manifest("out")["dropped"]
    assert not leaks(cli("check out --json"))
    assert "never written" in cli("clean splits -o splits --force", status=2).err


def test_a_dry_run_counts_and_writes_nothing(cli):
    counted = cli("clean -o out --dry-run --json", *leaky()).json["dropped"]
    assert counted == {"overlap": 5, "near-overlap": 4} and not Path("out").exists()


def corpus_and_benchmarks(suffix):
    questions = sentences(60, 2, words=20)
    documents = [
        {"body": f"{a} {b}"} for a, b in zip(sentences(200, 3), sentences(200, 4), strict=True)
    ]
    for at in range(50):
        documents[4 * at]["body"] += f" {questions[at].title()} Think before you answer."
    first = write("one.jsonl", {"question": questions[:30]})
    return write(f"corpus.{suffix}", documents), first, write("two.csv", {"q": questions[30:]})


@pytest.mark.parametrize("suffix", FORMATS)
def test_one_table_is_checked_and_cleaned_against_benchmarks(cli, suffix):
    corpus, one, two = corpus_and_benchmarks(suffix)
    against = f"--against {one} --against {two}"
    result = cli(f"check {corpus} {against} --json --report rows.csv", status=1)
    found = findings(result, "contamination")
    assert [finding["rows"] for finding in found] == [30, 20]
    assert "20 of the 30 items of two.csv" in found[1]["message"]
    assert result.json["checks"] == ["contamination"] and len(report()) == 50
    assert (report()[31]["other_file"], report()[31]["other_line"]) == ("two.csv", "3")
    cli(found[0]["fix"].removeprefix("splitcli"))
    assert manifest("cleaned")["dropped"] == {"contamination": 50}
    assert list(parts("cleaned")["train"].body) == [
        body for at, body in enumerate(read(corpus).body) if at % 4
    ]
    assert not findings(cli(f"check cleaned {against} --json"))
    cli("replay cleaned -o again")
    assert snapshot("again") == snapshot("cleaned")


def test_a_contaminated_test_set_is_kept_with_a_warning(cli):
    corpus, one, _ = corpus_and_benchmarks("csv")
    cli("random", corpus)
    cli(f"clean splits --against {one} -o out")
    assert Path("out/test.csv").read_bytes() == Path("splits/test.csv").read_bytes()
    (left,) = findings(cli(f"check out --against {one} --json"), "contamination")
    assert (left["severity"], left["parts"]) == ("warn", ["test"])


def test_without_a_benchmark_contamination_is_not_checked(cli):
    cli("random", write("data.csv", records()))
    unchecked = cli("check splits --json").json["not_checked"]
    assert {one["check"]: one["flag"] for one in unchecked}["contamination"] == "--against"
    write("numbers.csv", {"a": range(20), "b": range(20)})
    assert "no text" in cli("check splits --against numbers.csv", status=2).err


@pytest.mark.parametrize(
    "fold", ["fold{}/{}", "Fold_{}/{}", "fold={}/{}", "split_{}/{}", "{1}_fold{0}"]
)
def test_another_tools_folds_are_cleaned(cli, fold):
    rows = records(200)
    for number, (train, val) in enumerate([(rows[:105], rows[100:]), (rows[100:], rows[:100])]):
        write(f"cv/{fold.format(number, 'train')}.csv", train)
        write(f"cv/{fold.format(number, 'val')}.csv", val)
    for _ in range(2):
        cli("clean cv -o out")
    assert [len(part) for part in parts("out").values()] == [100] * 4
    assert not leaks(cli("check out --json"))


def test_labels_in_files_of_their_own_are_a_warning(cli):
    Path("xy").mkdir()
    for file in leaky():
        write(f"xy/y_{file}", {"label": read(file).label})
        file.rename(f"xy/X_{file}")
    assert "y_train.csv was not cleaned" in cli("clean xy -o out").err


def test_a_benchmark_with_no_header_keeps_its_first_item(cli):
    corpus, _, two = corpus_and_benchmarks("csv")
    two.write_text(two.read_text().partition("\n")[2])
    cli(f"clean {corpus} --against {two} -o out")
    assert manifest("out")["dropped"] == {"contamination": 20}


def test_slices_that_pandas_saved_pass_after_cleaning(cli):
    table = read(write("data.csv", records(300)))
    table[50:210].to_parquet("train.parquet")
    table[200:].to_parquet("test.parquet")
    cli("clean train.parquet test.parquet -o out")
    assert parts("out")["train"].equals(table[50:200])
    assert not findings(cli("check out --json"), "schema")
