import json
import pickle
import random
import string
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.checks.benchmarks import find_contamination
from splitcli.executors import Threads
from splitcli.formats.arrow import Memory
from splitcli.formats.table import Table
from tests.formats.helpers import opened
from tests.helpers import REAL, needs_shared, write

FORMATS = ["csv", "jsonl", "json", "parquet", "memory"]
QUESTION = "Zoë's café sells 1,200 well-made cakes. How many doesn't it sell on \"fair\" days?"
CHINESE = "小明有五个苹果，他给了小红两个，请问小明现在还剩下几个苹果？"


def sentences(count, words, seed):
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 11)))

    return [" ".join(word() for _ in range(words)) for _ in range(count)]


def table(name, columns, suffix="jsonl"):
    if suffix == "memory":
        source = Memory(pa.table(columns), name)
        return Table([], [source], source.chunks(), Threads())
    path = Path(f"{name}.{suffix}")
    if suffix == "json":
        path.write_text(json.dumps(pa.table(columns).to_pylist(), indent=2))
        return opened(path)
    return opened(write(path, columns))


def pairs(corpus, benchmark):
    (found,) = find_contamination(corpus, corpus.columns, [benchmark])
    return list(zip(found.rows.tolist(), found.item_rows.tolist(), strict=True))


def search(documents, items, suffix="jsonl"):
    """The pairs of a document and an item. `items` is a list of questions, or columns."""
    columns = items if isinstance(items, dict) else {"question": items}
    corpus = table("corpus", {"id": range(len(documents)), "text": documents}, suffix)
    return pairs(corpus, table("benchmark", columns))


def inside(text):
    before, after = sentences(2, 30, seed=text)
    return f"{before}.\n{text}\n{after}."


def chat(*messages):
    roles = ["user", "assistant"]
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(messages)]


@pytest.mark.parametrize("suffix", FORMATS)
def test_questions_inside_longer_documents_under_another_name(suffix):
    questions = sentences(80, 20, seed=1)
    documents = sentences(500, 60, seed=2)
    for item in range(50):
        documents[10 * item] = inside(questions[item])
    corpus = table("corpus", {"id": range(500), "body": documents}, suffix)
    items = {"question": questions, "answer": sentences(80, 30, seed=3)}
    (found,) = find_contamination(corpus, corpus.columns, [table("benchmark", items, suffix)])
    assert found.rows.tolist() == list(range(0, 500, 10))
    assert found.item_rows.tolist() == list(range(50))
    assert (found.items, found.benchmark.rows, corpus.rows) == (80, 80, 500)


@pytest.mark.parametrize("suffix", FORMATS)
def test_case_punctuation_spacing_and_unicode_forms(suffix):
    spellings = [
        QUESTION.upper(),
        QUESTION.translate(str.maketrans("", "", string.punctuation)),
        QUESTION.translate(str.maketrans(string.punctuation, " " * 32)),
        QUESTION.replace("'", "’").replace('"', "”").replace("-", "–"),
        QUESTION.replace(" ", "\u00a0"),
        QUESTION.replace(" ", " \r\n\t"),
        QUESTION.replace("ë", "e").replace("é", "e"),
        QUESTION.replace("l", "l\u00ad"),
        unicodedata.normalize("NFD", QUESTION),
        QUESTION.translate({code: code + 0xFEE0 for code in range(33, 127)}),
        QUESTION.translate({ord("a") + at: 0x1D41A + at for at in range(26)}),
        json.dumps(json.dumps(QUESTION.replace(" ", "\n"))),
    ]
    found = search([inside(text) for text in spellings], [QUESTION], suffix)
    assert found == [(row, 0) for row in range(len(spellings))]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_other_scripts(suffix):
    russian = "Сколько яблок осталось у Маши после обеда?"
    thai = "แม่ซื้อส้มมาสิบผลแล้วแบ่งให้น้องสามผล"
    documents = [
        f"今天的作业如下{CHINESE.replace('，', ' ').replace('请问', '问')}答案是三个",
        f"Задача. {russian.upper()} Ответ: три.",
        f"โจทย์{thai}ตอบ",
        "小明有五个苹果，但是今天天气很好，我们一起去公园散步。",
        russian.replace("осталось", "останется"),
    ]
    assert search(documents, [CHINESE, russian, thai], suffix) == [(0, 0), (1, 1), (2, 2)]


def test_light_edits_match_and_heavy_ones_do_not():
    words = sentences(1, 40, seed=4)[0].split()
    edited = [
        [*words[:20], "other", *words[21:]],
        [*words[:10], *words[12:]],
        [*words[:15], "a", "few", "more", "words", *words[15:]],
        ["other" if at % 9 == 0 else word for at, word in enumerate(words)],
        words[:36],
        words[:32],
        [*words[:12], *["other"] * 12, *words[24:]],
        [*words[:20], *sentences(1, 300, seed=5), *words[20:]],
    ]
    found = search([inside(" ".join(text)) for text in edited], [" ".join(words)])
    assert found == [(row, 0) for row in range(5)]


def test_a_problem_with_other_numbers_is_another_problem():
    problem = "A {} covers {} miles in 3 {}. At that rate, how long does it take to cover {} miles?"
    documents = [
        problem.format("barge", 70, "weeks", 90),
        problem.format("ferry", 75, "days", 90),
        problem.format("ferry", 75, "days", 95),
    ]
    assert search(documents, [problem.format("ferry", 70, "days", 90)]) == [(0, 0), (1, 0)]


def test_an_item_is_not_chunkd_together_from_two_rows():
    words = sentences(1, 20, seed=6)[0].split()
    documents = [" ".join(words[:10]), " ".join(words[10:]), "what is the capital of", "France"]
    assert search(documents, [" ".join(words), "What is the capital of France?"]) == []


def test_a_short_question_must_be_whole():
    documents = [
        inside("what is the capital of france"),
        inside("What is the capital of Spain?"),
        "WHO WROTE HAMLET",
        inside("the man who wrote Hamlet"),
        "Hamlet wrote who?",
        "Why not?",
    ]
    questions = ["What is the capital of France?", "Who wrote Hamlet?", "Why not?"]
    assert search(documents, questions) == [(0, 0), (2, 1)]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "memory"])
def test_chats_on_both_sides(suffix):
    answer = sentences(1, 30, seed=7)[0]
    chats = [
        chat("Hello there", "Hello", f"Solve this:\n{QUESTION}"),
        None,
        chat("Who wrote “Hamlet”?", "A playwright"),
        chat('I know "who wrote Hamlet" well', "New York City"),
        chat("Go on", inside(answer)),
    ]
    items = [chat(QUESTION, "New York City"), chat("Who wrote Hamlet?", answer)]
    corpus = table("corpus", {"messages": chats}, suffix)
    found = pairs(corpus, table("benchmark", {"messages": items}, suffix))
    assert found == [(0, 0), (2, 1), (4, 1)]


@pytest.mark.parametrize("count", [2, 4, 40])
@pytest.mark.parametrize("joint", [".\nQuestion: ", " "])
def test_a_shared_instruction_is_no_match_and_hides_none(count, joint):
    instruction = sentences(1, 80, seed=8)[0]
    questions = sentences(count + 1, 15, seed=9)
    prompts = [f"{instruction}{joint}{question}\nAnswer:" for question in questions]
    documents = [instruction, prompts[count], inside(questions[0]), prompts[1]]
    assert search(documents, {"prompt": prompts[:count]}) == [(2, 0), (3, 1)]


def test_an_instruction_in_its_own_column_is_no_match():
    instruction = sentences(1, 40, seed=10)[0] + "?"
    inputs = sentences(20, 6, seed=11)
    items = {"instruction": [instruction] * 20, "input": inputs}
    assert search([instruction, inside(inputs[7])], items) == [(1, 7)]


def test_short_questions_of_one_template():
    prompts = [f"Answer briefly.\nWhat is the capital of {x}?" for x in sentences(30, 1, seed=12)]
    documents = ["Answer briefly.\nWhat is the capital of Peru?", prompts[3].split("\n")[1]]
    assert search(documents, prompts) == [(1, 3)]


def test_answers_labels_and_stock_phrases_are_no_match():
    phrases = [
        "New York City",
        "None of the above",
        "The United States of America",
        "Which of the following is true?",
        "high school world history",
        "B",
    ]
    items = {
        "question": ["Big apple?", phrases[3], "Where is Ohio?"],
        "choices": [phrases[:3], phrases[1:3], ["Peru"]],
        "subject": [phrases[4]] * 3,
        "answer": [phrases[0], "B", phrases[2]],
    }
    corpus = table("corpus", {"text": [*phrases, *map(inside, phrases)]})
    (found,) = find_contamination(corpus, ["text"], [table("benchmark", items)])
    assert (found.items, len(found.rows)) == (1, 0)


def test_an_answer_is_short_without_its_template():
    template = sentences(1, 20, seed=19)[0]
    answers = sentences(10, 6, seed=20)
    items = {"q": sentences(10, 20, seed=21), "answer": [f"{template}: {x}" for x in answers]}
    assert search([template, *answers], items) == []


@pytest.mark.parametrize("layout", ["{}?\nA. {}\nB. {}\nAnswer:", "Question: {}? Answer: {} {}"])
def test_a_question_counts_without_the_rest_of_its_cell(layout):
    questions, first, second = (sentences(10, 9, seed) for seed in (22, 23, 24))
    items = {"text": list(map(layout.format, questions, first, second, strict=True))}
    assert search([inside(first[4]), inside(questions[4])], items) == [(1, 4)]


def test_a_question_with_many_answers_is_no_boilerplate():
    questions = sentences(10, 20, seed=13)
    items = {"question": questions * 8, "answer": sentences(80, 4, seed=14)}
    assert search([inside(questions[2])], items) == [(0, row) for row in range(2, 80, 10)]


def test_each_benchmark_has_its_own_result():
    first, second = sentences(3, 20, seed=15), sentences(3, 20, seed=16)
    columns = {"a": [first[2], "nothing", f"{first[1]} {first[0]}"], "b": [first[2], second[1], ""]}
    benchmarks = [
        table("first", {"q": first}),
        table("numbers", {"x": [1, 2], "day": ["2024-01-01 10:00:00", None]}, "csv"),
        table("second", {"q": [*second, first[2]]}, "parquet"),
    ]
    found = find_contamination(table("corpus", columns), ["a", "b"], benchmarks)
    assert [(each.items, each.rows.tolist(), each.item_rows.tolist()) for each in found] == [
        (3, [0, 2, 2], [2, 0, 1]),
        (0, [], []),
        (4, [0, 1], [3, 1]),
    ]


@pytest.mark.parametrize("suffix", FORMATS)
def test_tables_without_text(suffix):
    numbers = {"x": [1, 2, 3], "y": [0.5, None, 2.5]}
    for corpus_columns, items in [(numbers, {"q": [QUESTION]}), ({"q": [QUESTION] * 3}, numbers)]:
        corpus = table("corpus", {"id": [1, 2, 3], **corpus_columns}, suffix)
        assert pairs(corpus, table("benchmark", items)) == []
        assert corpus.rows == 3


def test_only_the_given_columns_are_searched():
    corpus = table("corpus", {"a": [QUESTION, "no"], "b": ["no", QUESTION]})
    (found,) = find_contamination(corpus, ["b"], [table("benchmark", {"q": [QUESTION]})])
    assert found.rows.tolist() == [1]


def test_arrow_types():
    def column(row, value, kind):
        return pa.array([value if at == row else None for at in range(6)], kind)

    columns = {
        "large": column(0, QUESTION, pa.large_string()),
        "coded": column(1, QUESTION, pa.string()).dictionary_encode(),
        "bytes": column(2, QUESTION.encode(), pa.binary()),
        "map": column(3, [("key", QUESTION)], pa.map_(pa.string(), pa.string())),
        "lists": column(4, [[], ["no", QUESTION]], pa.list_(pa.list_(pa.string()))),
        "image": column(5, b"\xff\xd8 not text \xc3", pa.binary()),
        "vector": column(5, [0.5, 1.5], pa.list_(pa.float32())),
    }
    pq.write_table(pa.table(columns), "types.parquet")
    for types in (opened(Path("types.parquet")), table("types", columns, "memory")):
        assert pairs(types, table("one", {"q": [QUESTION]})) == [(row, 0) for row in range(5)]
        assert pairs(table("one", {"q": [QUESTION]}), types) == [(0, row) for row in range(5)]


def test_broken_escapes_and_characters_hide_nothing():
    endings = [b"\\", b"\\u", b"\\u12", b"\\ud83d", b"\xf0\x9f", b"\xc3", b"\xf7\xbf\xbf\xbf"]
    text = b"nine of these words are all that there is"
    lines = [b"%d,%s %s\n" % (at, text, ending) for at, ending in enumerate(endings)]
    Path("corpus.csv").write_bytes(b"id,text\n" + b"".join(lines))
    found = pairs(opened(Path("corpus.csv")), table("benchmark", {"q": [text.decode()]}))
    assert found == [(row, 0) for row in range(len(endings))]


class Pickling(Threads):
    """Sends work and results through pickle, as a cluster does."""

    def _results(self, work, items):
        for item in items:
            result = pickle.loads(pickle.dumps(work))(item)
            yield pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("executor", [Threads, Pickling])
def test_chunks_slices_and_workers_change_nothing(suffix, executor, tiny_chunks, limits):
    limits(search_slice_bytes=300)
    questions = sentences(20, 12, seed=17)
    documents = sentences(140, 12, seed=18)
    documents[::7] = map(inside, questions)
    corpus = table("corpus", {"id": range(140), "text": documents}, suffix)
    benchmark = table("benchmark", {"q": questions})
    corpus.executor = benchmark.executor = executor()
    assert pairs(corpus, benchmark) == [(7 * item, item) for item in range(20)]


@needs_shared
def test_gsm8k_problems_that_are_worded_alike_are_no_match():
    lines = (REAL / "gsm8k-train.jsonl").read_text("utf-8").splitlines()
    problems = [json.loads(line) for line in lines]
    documents = [f"{row['question']}\n{row['answer']}" for row in problems[1000:]]
    planted = [inside(row["question"]) for row in problems[:300]]
    benchmark = opened(write("benchmark.jsonl", problems[:1000]))
    found = pairs(table("corpus", {"text": planted + documents}), benchmark)
    assert found[:300] == [(row, row) for row in range(300)]
    assert len(found) - 300 <= 0.02 * len(found)  # a few problems are others with a new ending
