"""A table with no leak to plant one in, and its one finding."""

import random

import numpy as np
import pandas as pd

from tests.helpers import findings

WORDS = ["".join(random.Random(n).choices("etaoinshrdlu", k=3 + n % 5)) for n in range(3000)]


def table(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, rows).round(4)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 10**6 * seed,
            "x": x,
            "z": rng.lognormal(size=rows).round(4),
            "city": rng.choice(["Graz", "Linz", "Wels"], rows),
            "text": [" ".join(rng.choice(WORDS, 12)) for _ in range(rows)],
            "label": np.where(x + rng.normal(0, 10, rows) > 55, "yes", "no"),
        }
    )


def only(result):
    (finding, *others) = findings(result)
    assert not others
    assert finding["why"] and finding["fix"]
    return finding
