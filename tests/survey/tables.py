"""Made-up tables whose rows depend on each other in one way each."""

import random
from datetime import date, timedelta

from tests.checks.helpers import WORDS


def sentence(rng, words=12):
    return " ".join(rng.choices(WORDS, k=words))


def measurements(rng, columns=5):
    return {f"x{at}": round(rng.gauss(0, 1), 3) for at in range(columns)}


def with_ids(rows, name="id"):
    return [{name: at, **row} for at, row in enumerate(rows)]


def independent(count=600, seed=0):
    rng = random.Random(seed)
    return [measurements(rng) | {"y": rng.choice("ab")} for _ in range(count)]


def with_copies(count=600, copies=100, seed=0):
    """Rows with a `source` that is no column of theirs: (rows, the source of each id)."""
    rng = random.Random(seed)
    rows = independent(count, seed)
    sources = [*range(count), *rng.choices(range(count), k=copies)]
    rng.shuffle(sources)
    return with_ids(rows[source] for source in sources), sources


def panel(column, entities=40, each=12, seed=0, spread=10):
    """Each entity has a level of its own, which its target stays near."""
    rng = random.Random(seed)
    levels = [rng.gauss(0, spread) for _ in range(entities)]
    rows = [
        {column: entity + 1, **measurements(rng, 2), "y": round(level + rng.gauss(0, 1), 3)}
        for entity, level in enumerate(levels)
        for _ in range(each)
    ]
    rng.shuffle(rows)
    return rows


def series(days=400, cities=("Oslo",), seed=0):
    rng, rows = random.Random(seed), []
    for city in cities:
        level = 0
        for day in range(days):
            level = 0.98 * level + rng.gauss(0, 1)
            when = str(date(2020, 1, 1) + timedelta(day))
            rows.append({"city": city, "date": when, "x": rng.random(), "y": round(level, 3)})
    return rows


def answers(prompts=100, each=3, seed=0):
    rng = random.Random(seed)
    questions = [sentence(rng) + "?" for _ in range(prompts)]
    rows = [
        {"prompt": question, "answer": sentence(rng, 20), "y": rng.choice("ab")}
        for question in questions
        for _ in range(each)
    ]
    rng.shuffle(rows)
    return rows
