"""Chats: a shared prompt ties rows, and a system prompt neither ties them nor hides a copy."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.survey import texts
from tests.helpers import findings
from tests.survey.tables import sentence

STYLES = {
    "messages": ("role", "content", ["system", "user", "assistant"]),
    "conversations": ("from", "value", ["system", "human", "gpt"]),
}


class Chats:
    """Makes, saves and reads chats in one style and format."""

    def __init__(self, column, extension):
        self.column, self.extension = column, extension

    def row(self, topic, question, answer, system=None):
        """Rows with one `topic`, a small number, must stay together."""
        role, content, speakers = STYLES[self.column]
        turns = zip(speakers, [system, question, answer], strict=True)
        chat = [{role: speaker, content: text} for speaker, text in turns if text]
        return {"n": topic, self.column: chat}

    def save(self, name, rows):
        path = Path(f"{name}.{self.extension}")
        if self.extension == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=500)
        else:
            # Writers differ in how they escape text, even within a file that was joined.
            lines = (json.dumps(row, ensure_ascii=at % 2) + "\n" for at, row in enumerate(rows))
            path.write_text("".join(lines), encoding="utf-8")
        return path.name

    def topics(self, part, folder="splits"):
        path = Path(folder, f"{part}.{self.extension}")
        if self.extension == "parquet":
            return pq.read_table(path)["n"].to_pylist()
        return [json.loads(line)["n"] for line in path.read_bytes().splitlines()]

    def parted(self):
        return set(self.topics("train")) & set(self.topics("test"))


@pytest.fixture(params=[(c, e) for c in STYLES for e in ("jsonl", "parquet")], ids="-".join)
def chats(request):
    return Chats(*request.param)


def answered_thrice(chats, count=200):
    rng = random.Random(0)
    questions = [f'{sentence(rng)} "café"?\n{sentence(rng, 3)}' for _ in range(count)]
    rows = [
        chats.row(at, question, sentence(rng, 30), "You are a helpful assistant.")
        for at, question in enumerate(questions)
        for _ in range(3)
    ]
    rng.shuffle(rows)
    return rows


def test_no_prompt_is_parted(cli, chats):
    source = chats.save("data", answered_thrice(chats))
    cli("random", source)
    assert not chats.parted()
    assert len(chats.topics("test")) == 120
    cli("check splits")
    cli("random --like-sklearn -o theirs", source)
    files = f"theirs/train.{chats.extension} theirs/test.{chats.extension}"
    leaked = set(chats.topics("train", "theirs"))
    (finding,) = findings(cli(f"check {files} --json", status=1), "overlap")
    assert finding["rows"] == sum(topic in leaked for topic in chats.topics("test", "theirs"))


@pytest.mark.parametrize(
    ("prompts", "words", "is_in_question"), [(1, 150, False), (40, 300, False), (40, 60, True)]
)
def test_a_system_prompt_ties_nothing_and_hides_no_copy(cli, chats, prompts, words, is_in_question):
    rng = random.Random(0)
    systems = [". ".join(sentence(rng, 15) for _ in range(words // 15)) for _ in range(prompts)]
    said = [(at, sentence(rng, 20), sentence(rng, 25)) for at in range(2000)]
    said += [(at, f"{question} please", f"well {answer}") for at, question, answer in said[:100]]
    rows = []
    for at, question, answer in said:
        system = systems[at % prompts]
        if is_in_question:
            rows.append(chats.row(at, f"{system}.\n{question}", answer))
        else:
            rows.append(chats.row(at, question, answer, system))
    assert "200 rows with the same or an edited text" in cli("random", chats.save("data", rows)).out
    assert not chats.parted()
    files = chats.save("train", rows[:1600]), chats.save("test", rows[1600:])
    (finding,) = findings(cli("check --json", *files, status=1), "near-overlap")
    assert finding["rows"] == 100


def test_the_same_questions_with_other_answers_are_found(cli, chats):
    rng = random.Random(0)
    questions = [sentence(rng) for _ in range(1000)]
    train, test = (
        [chats.row(at, question, sentence(rng, 60)) for at, question in enumerate(some)]
        for some in (questions, questions[:200])
    )
    result = cli("check --json", chats.save("train", train), chats.save("test", test), status=1)
    assert findings(result, "overlap")[0]["rows"] == 200


@pytest.mark.parametrize("is_nested", [False, True])
def test_swapped_sentences_are_found(cli, chats, is_nested):
    rng = random.Random(0)
    pairs = [(sentence(rng), sentence(rng)) for _ in range(500)]
    pairs += [(second, first) for first, second in pairs[:60]]
    rows = [chats.row(0, *pair) if is_nested else {"s1": pair[0], "s2": pair[1]} for pair in pairs]
    files = chats.save("train", rows[:400]), chats.save("test", rows[400:])
    assert findings(cli("check --json", *files, status=1), "overlap")[0]["rows"] == 60


@pytest.mark.parametrize("column", STYLES)
def test_every_format_gives_the_same_parts(cli, column):
    tests = []
    for extension in ("jsonl", "parquet"):
        chats = Chats(column, extension)
        cli(f"random -o {extension}", chats.save("data", answered_thrice(chats, 900)))
        tests.append(chats.topics("test", extension))
    assert tests[0] == tests[1]


def test_a_large_table_has_its_texts_hashed_in_the_first_scan(cli, chats, monkeypatch, limits):
    rows = answered_thrice(chats)
    rows += [chats.row(at, "A short one", "AND ITS ANSWER " * 2 + str(at)) for at in range(20)]
    rows += [chats.row(at, "a  short one", "and its answer " * 2 + str(at)) for at in range(20)]
    line = f"random {chats.save('data', rows)} --dry-run"
    monkeypatch.setattr(texts, "_searched_for_edits", lambda *_: ([], []))
    expected = cli(f"{line} --json").json["fingerprint"]
    limits(least_text_probe_bytes=0)
    monkeypatch.delattr(texts, "_hashed")  # which a second scan would call
    assert cli(f"{line} --json").json["fingerprint"] == expected
    assert "40 rows with a copy" in cli(line).out
