"""Series: a time column along which neighbouring rows have like values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import keep, matches
from splitcli.arrays.sorting import distinct
from splitcli.arrays.text import MISSING
from splitcli.arrays.types import Array
from splitcli.columns.keys import name_words
from splitcli.columns.profile import Profile
from splitcli.columns.time_parser import try_parse_times, try_time_format
from splitcli.engine.timeline import Times
from splitcli.survey.agreement import GIVES_AWAY, Target, agreement, shuffled
from splitcli.survey.entities import holds_codes

_LEAST_INSTANTS, _LEAST_STEPS = 10, 30
_MOST_KEYS = 6
_CLOSEST_PAIRS = 400
_TIME_NAME = re.compile(
    r"(.* )?(date|time|timestamp|datetime|ts|year|yr|epoch)( id)?|(date|time) .*"
)
_STEP_NAME = re.compile(r"t|time|timestamp|step|timestep|time step|day|week|month|period|quarter")
_NOT_OF_THE_ROW = re.compile(r"birth|born|\bdob\b|built|founded")


class Series(NamedTuple):
    column: str
    score: float  # the agreement between neighbours in time
    follows: str  # the column that they agree on
    per: str | None = None  # the column that tells several series apart


def read_column_times(column: Profile) -> Times | None:
    """The column as times, with NaN where a row has none, or None if it does not hold times.

    Dates count under any name. Numbers count if they are named for time and are years, epoch
    times, or even steps.
    """
    name = " ".join(name_words(column.name))
    is_filled = ~matches(column.values, f"{MISSING}|NaT")
    if _NOT_OF_THE_ROW.search(name) or np.count_nonzero(is_filled) < _LEAST_INSTANTS:
        return None
    values = keep(column.values, is_filled)
    is_named = _TIME_NAME.fullmatch(name) or _STEP_NAME.fullmatch(name)
    if column.numbers is None:
        times = try_parse_times(values)
    elif is_named:
        times = try_time_format(values, None)
    else:
        times = try_parse_times(values) if matches(values[:20], r"\d{8}").all() else None
    if times is None or (times.per_second is None and not _are_steps(name, times.values)):
        return None
    by_value = np.full(len(is_filled), np.nan)
    by_value[is_filled] = times.values
    return times._replace(values=by_value[column.codes])


def _are_steps(name: str, numbers: Array) -> bool:
    """Whether plain numbers count time, and are not durations or ages."""
    if 1000 <= numbers.min() <= numbers.max() <= 2200 and "year" in name:
        return True
    steps = np.diff(np.sort(numbers))
    if not _STEP_NAME.fullmatch(name) or len(steps) < _LEAST_STEPS:
        return False
    return bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.05)) > 0.9)


def _neighbours(times: Array, usable: Array, per: Array, share: float) -> tuple[Array, Array]:
    """Pairs of sample rows of one series that follow each other in time.

    In a sample that holds only a `share` of the table, the closest pairs stand for neighbours.
    """
    rows = shuffled(np.flatnonzero(usable & ~np.isnan(times)))
    line = rows[np.lexsort((times[rows], per[rows]))]
    same = per[line[:-1]] == per[line[1:]]
    left, right = line[:-1][same], line[1:][same]
    closest = np.argsort(times[right] - times[left], kind="stable")
    closest = closest[: max(_CLOSEST_PAIRS, int(share * len(closest)))]
    return left[closest], right[closest]


def _series_keys(times: Array, columns: Sequence[Profile]) -> list[Profile]:
    """Columns such as a city, each of whose values has many times, and each time once."""
    instants = np.unique(times, return_inverse=True)[1]
    if instants.max() >= 0.95 * len(instants):
        return []
    keys = []
    for column in columns:
        if 1 < len(column.values) <= len(times) // _LEAST_STEPS and holds_codes(column):
            pairs = len(distinct(column.codes.astype(np.int64) << 32 | instants))
            if pairs >= 0.98 * len(times):
                keys.append(column)
    return sorted(keys, key=lambda column: len(column.values))[:_MOST_KEYS]


def scored_series(
    name: str,
    times: Array,
    columns: Sequence[Profile],
    targets: Sequence[Target],
    entities: Array | None,
) -> list[Series]:
    """For each target, how well its neighbours in time agree, in one series or in several.

    `times` and `entities` have shape (sample rows,). Rows of one entity stay together anyway, so
    they are not paired.
    """
    share = len(times) / columns[0].table_rows
    ways: list[tuple[str | None, Array]] = [(None, np.zeros(len(times), np.int8))]
    if entities is None:
        others = [column for column in columns if column.name != name]
        ways += [(key.name, key.codes) for key in _series_keys(times, others)]
    found = []
    neighbours = {}  # targets that are known on the same rows have the same ones
    for target in targets:
        scores = []
        for per, codes in ways:
            key = per, target.known.tobytes()
            if key not in neighbours:
                neighbours[key] = _neighbours(times, target.known, codes, share)
            left, right = neighbours[key]
            if entities is not None:
                apart = entities[left] != entities[right]
                left, right = left[apart], right[apart]
            scores.append(Series(name, agreement(target, left, right, codes), target.name, per))
            if scores[-1].score >= GIVES_AWAY:
                break
        found.append(max(scores, key=lambda series: series.score))
    return found


def is_calendar_part(name: str) -> bool:
    """Whether a column's name says that it only restates a time."""
    words = " ".join(name_words(name))
    return bool(_TIME_NAME.fullmatch(words) or _STEP_NAME.fullmatch(words))
