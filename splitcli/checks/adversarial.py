"""Whether a model can tell the parts apart, and by which columns."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from splitcli.checks.finding import Finding, NotChecked
from splitcli.checks.view import View
from splitcli.engine.seeded import Priority, Use
from splitcli.errors import listing

WHY = "The parts differ in some combination of columns, so a score on one may not hold for another."
LEAST_AUC = 0.6
_LEAST_ROWS = 20


def run(view: View) -> Iterator[Finding]:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.inspection import permutation_importance
    from sklearn.metrics import roc_auc_score

    if not (columns := view.features):
        raise NotChecked("the parts have no feature in common")
    values = np.array(
        [c.categories(200)[0] if c.measure is None else c.measure for c in columns], float
    ).T
    # The model is scored on groups and repeats that it has not met, or it would just recall them.
    ties = view.facts.groups if view.facts.groups is not None else view.ties.all_sets()
    units = view.sample if ties is None else ties[view.sample]
    codes, is_scored = view.codes[view.sample], Priority(0, Use.SAMPLE).of(units) % 5 < 2
    has_fitted = False
    for part in range(1, len(view.names)):
        is_later, is_used = codes == part, (codes == part) | (codes == 0)
        fit, scored = is_used & ~is_scored, is_used & is_scored
        counts = [len(np.unique(units[scored & side])) for side in (~is_later, is_later)]
        if min(*counts, (fit & is_later).sum(), (fit & ~is_later).sum()) < _LEAST_ROWS:
            continue
        has_fitted = True
        known = np.nan_to_num(values, nan=np.nanmin(values, initial=0) - 1)
        model = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
        model.fit(known[fit], is_later[fit])
        auc = roc_auc_score(is_later[scored], model.predict_proba(known[scored])[:, 1])
        by_chance = np.sqrt((sum(counts) + 1) / (12 * counts[0] * counts[1]))
        if auc < max(LEAST_AUC, 0.5 - NormalDist().inv_cdf(view.chance) * by_chance):
            continue
        some = min(1.0, 3000 / scored.sum()) if 20 * min(counts) > sum(counts) else 1.0
        drops = permutation_importance(
            model,
            known[scored],
            is_later[scored],
            scoring="roc_auc",
            n_repeats=2,
            random_state=0,
            max_samples=some,
        ).importances_mean
        telling = [
            columns[at].name for at in np.argsort(-drops)[:5] if drops[at] >= drops.max() / 5
        ]
        names = view.named((0, part))
        message = (
            f"A model tells {names[1]} from {names[0]} with AUC {auc:.2f}, mostly by "
            f"{listing(telling)}."
        )
        if view.is_by_time:
            yield Finding(
                "note",
                names,
                f"{message} That is expected across time.",
                "Nothing.",
                view.sizes[part],
                telling[0],
            )
        else:
            yield Finding(
                "warn",
                names,
                message,
                view.mender.resplit(),
                view.sizes[part],
                next(iter(telling), None),
            )
    if not has_fitted:
        raise NotChecked("there are too few rows to fit a model on")
