"""Cells of megabytes are compared in memory that is in proportion to them."""

import random
import tracemalloc

import numpy as np
import pyarrow as pa

from splitcli.columns.free_text import near_among
from splitcli.columns.profile import profiles
from tests.formats.test_json_cells import opened
from tests.helpers import write
from tests.survey.tables import sentence


def books(count, words):
    rng = random.Random(0)
    paragraphs = [sentence(rng, 100) for _ in range(2000)]
    return [" ".join(rng.choices(paragraphs, k=words // 100)) for _ in range(count)]


def test_near_copies_among_books_take_less_than_twice_their_size():
    texts = books(39, 150_000)
    values = pa.array([*texts, f"Preface. {texts[3]}"])
    tracemalloc.start()
    try:
        component_ids = near_among(values)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert component_ids.tolist() == [*range(39), 3]
    assert peak < 2 * values.nbytes


def test_a_profile_holds_only_beginnings_but_knows_lengths_and_differences(tmp_path):
    (book,) = books(1, 50_000)
    texts = [book + " the end" * count for count in (1, 2, 3, 3)] + ["a short one"]
    path = tmp_path / "data.jsonl"
    write(path, [{"text": text} for text in texts])
    table = opened(path)
    table.scan([])
    column = profiles(table, ["text"], np.arange(5))["text"]
    assert column.text.nbytes < 500_000
    assert column.codes.tolist() == [0, 1, 2, 2, 3]
    assert column.measure.tolist() == list(map(len, texts))
