"""JSON values as cells, against Python's `json`."""

import json
import random
import struct

import pytest

from tests.formats.helpers import opened

CHARACTERS = [*'ab xuU"\\/\n\t\b\f\0\x1f\x7f\x80é\xffд中\u2028\uffff😀', "U0001f600", ", ", ":"]
NUMBERS = [0, -1, 2**63, -(2**70), 0.0, -0.0, 1.0, 1e-4, 9.9e-5, 1e15, 1e16, 1e22, 5e-324]


def random_value(rng, depth):
    kind = rng.randrange(5) if depth else rng.randrange(2, 5)
    if kind == 0:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 1:
        return {random_text(rng): random_value(rng, depth - 1) for _ in range(rng.randrange(4))}
    if kind == 2:
        return random_text(rng)
    any_float = struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))[0]
    scaled = rng.random() * 10 ** rng.randint(-6, 18)
    return rng.choice([*NUMBERS, None, True] if kind == 3 else [any_float, scaled])


def random_text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(6)))


def cell(value):
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return text.encode("utf-8", "surrogatepass")


@pytest.mark.parametrize("odd", ["[]", "[NaN]", "[1e999]", '["\\ud83d"]', "[1.50, 1E2, -0]"])
def test_nested_values_are_spelled_as_python_spells_them(tmp_path, odd):
    rng = random.Random(odd)
    tokens = [
        json.dumps(random_value(rng, 3), ensure_ascii=n % 2, separators=(" ,", ":"))
        for n in range(2000)
    ] + [odd]
    path = tmp_path / "data.jsonl"
    path.write_text("".join(f'{{"v": {token}}}\n' for token in tokens), encoding="utf-8")
    batch = opened(path).head
    values = list(map(json.loads, tokens))
    assert batch.columns(["v"])[0].to_pylist() == list(map(cell, values))
    assert batch.raw_columns(["v"])[0].to_pylist() == [
        token.encode() if isinstance(value, list | dict) else cell(value)
        for token, value in zip(tokens, values, strict=True)
    ]
