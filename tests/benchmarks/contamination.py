"""`check --against` beside AllenAI's decon, on 193 MB of text made from GSM8K's problems.

decon has no build for Python 3.15, so it has its own environment. SPLITCLI_BENCH_DECON may name
the Python of another one.
"""

import csv
import json
import os
import random
import re
import shutil
from functools import partial
from pathlib import Path

from tests.benchmarks.timing import (
    FAILED,
    OUT,
    REAL,
    ROOT,
    SPLITCLI,
    WORK,
    Step,
    alternating,
    print_table,
    ratio,
    scaled,
    typical,
)

PROBLEMS = REAL / "gsm8k-train.jsonl"
DECON_PYTHON = Path(os.environ.get("SPLITCLI_BENCH_DECON", ROOT / ".venv-decon/bin/python"))
DOCUMENTS = 97_600
SENTENCES = 24  # in each document
ITEMS = 1319  # as many as GSM8K's test set has
PLANTED = 300
SHARDS = 8  # decon gives each file one thread
DECON = """
import sys, decon
corpus, evals, reports = sys.argv[1:]
decon.detect(decon.Config(training_dir=corpus, evals_dir=evals, report_output_dir=reports))
"""
# `check` exits with 1 when it finds something, which the stopwatch would take for a failure.
EXPECT_FINDINGS = ["sh", "-c", '"$@"; test $? = 1', "sh"]


def edited(question, kind, rng):
    """The question as it is, in another spelling, or with a word or two changed."""
    words = question.split()
    if kind == 1:
        return re.sub(r"[^\w\s]", "", question).upper()
    if kind == 2:
        return question.replace("'", "’").replace(". ", ".\n").replace(" ", "\u00a0", 5)
    if kind == 3:
        words[rng.randrange(len(words))] = "something"
    if kind == 4:
        del words[rng.randrange(len(words))]
        words.insert(rng.randrange(len(words)), "really")
    return " ".join(words)


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def build(folder):
    """Write the benchmark and the corpus. Returns the file name and line of each planted row.

    Documents are sentences drawn from the problems that are not in the benchmark. Each of those
    problems is also in one document whole, since many are worded like one of the benchmark's.
    """
    rng = random.Random(0)
    problems = [json.loads(line) for line in PROBLEMS.read_text("utf-8").splitlines()]
    rng.shuffle(problems)
    questions = [problem["question"] for problem in problems[:ITEMS]]
    others = [f"{problem['question']}\n{problem['answer']}" for problem in problems[ITEMS:]]
    sentences = [sentence for text in others for sentence in re.split(r"(?<=[.?])\s+", text)]
    count = max(scaled(DOCUMENTS), PLANTED + len(others))
    rows = rng.sample(range(count), PLANTED + len(others))
    copies = [edited(question, at % 5, rng) for at, question in enumerate(questions[:PLANTED])]
    inserts = dict(zip(rows, copies + others, strict=True))

    def document(row):
        chunks = rng.choices(sentences, k=SENTENCES)
        if row in inserts:
            chunks.insert(rng.randrange(SENTENCES), inserts[row])
        return {"id": row, "text": " ".join(chunks)}

    for shard in range(SHARDS):
        write_lines(folder / f"corpus/{shard}.jsonl", map(document, range(shard, count, SHARDS)))
    write_lines(folder / "benchmark.jsonl", ({"question": question} for question in questions))
    write_lines(folder / "evals/items.jsonl", map(decon_item, range(ITEMS), questions, strict=True))
    return {(f"{row % SHARDS}.jsonl", row // SHARDS + 1) for row in rows[:PLANTED]}


def decon_item(number, question):
    return {
        "eval_key": "gsm8k",
        "split": "test",
        "eval_instance_index": number,
        "doc_id": number,
        "fingerprint": str(number),
        "question": question,
    }


def flagged_by_splitcli():
    with (OUT / "splitcli/rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["check"] == "contamination"]
    return {(Path(row["file"]).name, int(row["line"])) for row in rows}


def flagged_by_decon():
    reports = (OUT / "decon").rglob("*.jsonl")
    hits = [json.loads(line) for report in reports for line in report.read_bytes().splitlines()]
    return {(Path(hit["training_file"]).name, hit["training_line"] + 1) for hit in hits}


def empty_folder(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def run():
    needed = {PROBLEMS: "It is the training set of GSM8K.", DECON_PYTHON: "`make bench` builds it."}
    for path, advice in needed.items():
        if not path.exists():
            print(f"\n{path} is missing. {advice}")
            FAILED.append("contamination")
            return
    folder = WORK / "contamination"
    planted = build(folder)
    corpus = folder / "corpus"
    options = ["--against", folder / "benchmark.jsonl", "--report", OUT / "splitcli/rows.csv"]
    commands = {
        "splitcli": [*EXPECT_FINDINGS, *SPLITCLI, "check", corpus, *options],
        "decon": [DECON_PYTHON, "-c", DECON, corpus, folder / "evals", OUT / "decon"],
    }
    steps = [Step(command, partial(empty_folder, OUT / name)) for name, command in commands.items()]
    our_runs, their_runs = alternating(steps)
    results = [
        ("splitcli", our_runs, flagged_by_splitcli()),
        ("decon", their_runs, flagged_by_decon()),
    ]
    megabytes = sum(file.stat().st_size for file in corpus.iterdir()) / 1e6
    print_table(
        [f"{megabytes:,.0f} MB", "Time, peak memory", "Speed", "Planted rows found", "Other rows"],
        (
            [
                name,
                str(typical(runs)),
                f"{ratio(their_runs, runs):.1f}×",
                f"{len(flagged & planted)} of {PLANTED}",
                str(len(flagged - planted)),
            ]
            for name, runs, flagged in results
        ),
    )
