"""The promises, over every kind of split in every format."""

from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
import xxhash

import splitcli
from tests.helpers import manifest, parts, read, records, snapshot, write

SPLITS = {
    "random": "random",
    "stratify": "stratify --target label",
    "threeway": "threeway --target label --order input",
    "continuous": "stratify --target x --balance label",
    "grouped": "threeway --target label --group shop",
    "multilabel": "stratify --target note --multilabel",
    "similar": "random --duplicates similar",
    "drop": "stratify --target label --duplicates drop",
    "key": "threeway --key id",
    "extend": "stratify --target label --extend splits",
    "time": "timeseries --time day",
    "time-gap": "threeway --time day --gap 3d --test-size 20d",
    "time-per": "timeseries --time day --per label --order shuffle",
    "walk": "timeseries --time day -k 3 --val-size 10d --test-size 10d --window 60d",
    "kfold": "kfold --target label -k 3 --repeats 2 --test-size 0.2",
    "kfold-group": "kfold --group shop -k 4",
    "named": "stratify --target label --ratios train=60,val=15,calib=10,test=15",
    "named-group": "random --group shop --ratios fit=3,tune=1,report=1",
    "time-named": "timeseries --time day --ratios train=60,calib=20,test=20",
    "hold-out": "threeway --target label --hold-out note=plain",
    "hold-out-part": "stratify --target label --group shop --hold-out shifted:x>=68",
    "hold-out-folds": "kfold -k 3 --test-size 0.2 --hold-out late:day>2023-04-15",
    "time-hold-out": "timeseries --time day --hold-out odd:label=c",
    "unused": "stratify --target label --train-size 100 --test-size 50",
    "time-unused": "timeseries --time day --train-size 0.3 --test-size 0.2",
    "walk-step": "timeseries --time day -k 3 --val-size 20d --step 7d --test-size 10d",
    "time-in-order": "timeseries --in-order --gap 5",
    "both": "random --group both(shop,label)",
    "either": "random --group either(shop,id)",
    "match": "threeway --group 'match(day,^\\d+-\\d+-(\\d+))'",
    "contents": "threeway --group contents(shop)",
    "grid": "random --group grid(x,id,20)",
}
FORMATS = ["csv", "parquet", "jsonl"]


def table():
    rows = records(300)
    return rows + rows[10:40:3]


@pytest.fixture(autouse=True)
def files_named_by_shops(in_empty_folder):
    for shop in range(75):
        Path(f"u{shop}").write_text(str(shop % 40))


def rows_of(frame):
    return Counter(frame.itertuples(index=False, name=None))


def rounds(names):
    folds = {name.split("/")[0] for name in names if "/" in name}
    return [
        (f"{f}/", [n for n in names if n.startswith(f"{f}/") or "/" not in n]) for f in folds
    ] or [("", names)]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("kind", SPLITS)
def test_promises(cli, kind, suffix):
    source = write(f"data.{suffix}", table())
    before = source.read_bytes()
    cli(SPLITS[kind], source)
    record, frames, everything = manifest(), parts(), rows_of(read(source))
    for prefix, names in rounds(list(frames)):
        held = [rows_of(frames[name]) for name in names]
        dropped = sum(n for why, n in record["dropped"].items() if why.startswith(prefix))
        assert sum(held, Counter()) <= everything
        assert sum(len(frames[name]) for name in names) + dropped == record["rows"] == 310
        assert all(held) and not any(a & b for a, b in combinations(held, 2))
        for earlier, later in combinations([frames[name] for name in names], 2):
            assert "--group shop" not in SPLITS[kind] or not set(earlier.shop) & set(later.shop)
            is_by_day = "--time day" in SPLITS[kind] and kind not in ("time-per", "time-hold-out")
            assert not is_by_day or earlier.day.max() < later.day.min()
    for name, part in record["parts"].items():
        (file,) = part["files"]
        data = Path("splits", file["path"]).read_bytes()
        assert (file["path"], part["rows"]) == (f"{name}.{suffix}", len(frames[name]))
        assert (file["bytes"], file["checksum"]) == (
            len(data),
            "xxh3-128:" + xxhash.xxh3_128_hexdigest(data),
        )
    assert source.read_bytes() == before
    written = snapshot()
    listed = {part["files"][0]["path"] for part in record["parts"].values()}
    assert {name for name in written if name[0] != "."} == {*listed, "manifest.json"}
    cli(SPLITS[kind], source)
    assert snapshot() == written
    cli("replay splits -o again")
    assert snapshot("again") == written
    cli("check splits")


@pytest.mark.parametrize("kind", SPLITS)
def test_same_split_in_any_format_and_any_chunks(cli, kind, request, monkeypatch):
    def split(suffix):
        cli(SPLITS[kind].replace("splits", "none"), write(f"data.{suffix}", table()), "--force")
        return manifest()["fingerprint"], {name: list(part.id) for name, part in parts().items()}

    expected, whole = split("csv"), snapshot()
    request.getfixturevalue("tiny_chunks")
    monkeypatch.setenv("SPLITCLI_THREADS", "5")
    assert split("csv") == expected
    assert snapshot() == whole
    assert split("parquet") == split("jsonl") == expected


@pytest.mark.parametrize("kind", [kind for kind in SPLITS if kind[:4] not in ("time", "walk")])
def test_another_seed_gives_another_split(cli, kind):
    line = f"{SPLITS[kind]} {write('data.csv', table())} --dry-run --json --seed"
    assert cli(line, 1).json["fingerprint"] != cli(line, 2).json["fingerprint"]
    assert not Path("splits").exists()


@pytest.mark.parametrize("kind", [kind for kind in SPLITS if kind != "extend"])
def test_a_table_in_memory_gets_the_split_of_its_file(cli, kind):
    source = write("data.parquet", table())
    record = cli(SPLITS[kind], source, "--dry-run", "--json").json
    options = {name: value for name, value in record["options"].items() if name != "inferred"}
    split = splitcli.split_table(read(source), record["command"], **options)
    assert split.manifest["fingerprint"] == record["fingerprint"]
