"""How often `check` cries wolf."""

from collections import Counter

import numpy as np
import pandas as pd

import splitcli
from tests.benchmarks.tables import sentences
from tests.benchmarks.timing import print_table

TRIALS = {400: 100, 4000: 100, 40_000: 30, 500_000: 10}


def honest(rows, seed):
    """A table with no leak, cut at random or by group, and not by splitcli."""
    rng = np.random.default_rng([rows, seed])
    is_grouped = seed % 3 == 0
    group = rng.integers(0, max(40, rows // 20), rows)
    trait = rng.normal(size=group.max() + 1)[group] if is_grouped else rng.normal(size=rows)
    signal = trait + rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "trait": trait.round(3),
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(3, 1, rows).round(2)),
            "share": rng.random(rows).round(rng.choice([2, 4, 8])),
            "visits": rng.poisson(3, rows),
            "city": rng.zipf(1.5, rows) % 50,
            "plan": rng.choice(["a", "b", "c"], rows, p=[0.7, 0.25, 0.05]),
            "text": sentences(rng, rows, 12).to_pandas(),
            "label": signal.round(2) if seed % 4 == 0 else np.digitize(signal, [0, 2]),
        }
    )
    options = {"group": "group"} if is_grouped else {}
    in_test = (
        rng.permutation(group.max() + 1)[group] % 5 == 0 if is_grouped else rng.random(rows) < 0.2
    )
    frame = frame.assign(group=group) if is_grouped else frame
    report = splitcli.check(frame[~in_test], frame[in_test], target="label", **options)
    return {finding.check for finding in report.findings} - {"size"}


def false_alarms(rows, trials):
    raised = [honest(rows, seed) for seed in range(trials)]
    by_check = Counter(check for checks in raised for check in checks)
    return [
        f"{rows:,}",
        f"{sum(map(bool, raised))} of {trials}",
        ", ".join(f"{c} {n}" for c, n in by_check.items()),
    ]


def run():
    print_table(
        ["Rows", "Honest splits that raise more than `size`", "By check"],
        (false_alarms(*t) for t in TRIALS.items()),
    )
