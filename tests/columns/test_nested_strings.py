"""The strings inside nested values are the same however the values are stored."""

import json
import random

import pyarrow as pa
import pytest

from splitcli.columns.nested_strings import nested_strings

KEYS = ["role", "from", "content", "system", "system_prompt", "roles", "a:b", 'q"', ""]
STRINGS = ["system", "developer", "developers", "user", "role", "", "a\\", '\\"', "{[:", "é\n😀"]


def random_value(rng, depth):
    kind = rng.randrange(4 if depth else 2)
    if kind == 0:
        return rng.choice([None, 1.5, True, *STRINGS])
    if kind == 1:
        return rng.choice(STRINGS)
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}


def walk(value, is_instruction=False):
    if isinstance(value, str):
        yield is_instruction, value
    elif isinstance(value, list):
        for item in value:
            yield from walk(item, is_instruction)
    elif isinstance(value, dict):
        is_instruction |= any(value.get(key) in ("system", "developer") for key in ("role", "from"))
        for key, item in value.items():
            yield from walk(item, is_instruction or key.startswith("system"))


def expected(values):
    return sorted((at, *found) for at, value in enumerate(values) for found in walk(value))


def found(column):
    cells, is_instruction, values = nested_strings(column)[1]
    return sorted(zip(cells.tolist(), is_instruction.tolist(), values.to_pylist(), strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_json_text_gives_what_a_parser_finds(seed):
    rng = random.Random(seed)
    values = [random_value(rng, 4) for _ in range(rng.choice([3, 600]))]
    values = [value if isinstance(value, list | dict) else [value] for value in values]
    style = {"ensure_ascii": seed % 2, "indent": [None, 1][seed % 3 == 0]}
    assert found(pa.array([json.dumps(value, **style) for value in values])) == expected(values)


TURN = pa.struct({"role": pa.string(), "content": pa.large_string(), "n": pa.int8()})


@pytest.mark.parametrize(
    "kind", [pa.list_(TURN), pa.large_list(TURN), pa.list_(pa.map_(pa.string(), pa.string()))]
)
def test_arrow_types_give_what_a_parser_finds(kind):
    rng = random.Random(0)

    def turn():
        return {"role": rng.choice(STRINGS[:4]), "content": rng.choice([None, *STRINGS])}

    chats = [rng.choice([None, [], [turn(), None, turn()]]) for _ in range(100)]
    assert found(pa.array(chats, kind)[7:]) == expected(chats[7:])


def test_only_whole_json_values_are_nested():
    cells = ['["a", NaN]', '[1] "Cited"', '["b', 'c"]', None, "", ' {"k": "\\ud83d"}', "[{'a': 1}]"]
    is_nested, strings = nested_strings(pa.array(cells))
    assert is_nested.nonzero()[0].tolist() == [0, 6]
    assert strings.values.to_pylist() == ["a", "\\ud83d"]
    assert not nested_strings(pa.array(['["b', 'c"]', "[1][2]"]))[0].any()
