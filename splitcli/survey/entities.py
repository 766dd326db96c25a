"""Entities: a person, subject or device that several rows describe."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import matches
from splitcli.arrays.sorting import distinct, merge_components
from splitcli.arrays.types import Array
from splitcli.columns.keys import KeyColumn, name_words
from splitcli.columns.names import compared_columns
from splitcli.columns.numbers import MOST_NUMERIC_CLASSES
from splitcli.columns.profile import Profile
from splitcli.survey.agreement import GIVES_AWAY, SUSPECT, Target, agreement, pairs_with_same_code
from splitcli.survey.sample import Sample

LEAST_REPEATED_VALUES = 10

# These name an entity whatever the values look like.
_PEOPLE = (
    "patient|subj|participant|person|user|customer|cust|speaker|author|student|player|employee"
    "|respondent|individual|indiv|donor|reviewer|visitor|borrower|applicant|athlete|pupil"
)
# Alone, these may also be a category (`device` is "phone") or a quantity (`family` is 4).
_MAYBE_ENTITIES = (
    "subject|client|member|account|household|hh|family|child|mother|animal|mouse|rat|cow|device|sensor"
    "|machine|session|video|recording|driver|worker|writer|learner|guest|buyer|pat|pt"
)
_ID_WORD = "id|ids|key|uuid|guid|hash|email|identifier"
_NUMBER_WORD = "no|nr|nbr|num|number|code|name|ref"
_SURE_NAME = re.compile(
    rf"id( ?(code|no|num|number))?|u?subjid|mrn|ssn|uid|pid|ptid|imei|e ?mail( address)?"
    rf"|screen name|{_PEOPLE}|(.* )?({_PEOPLE}) ?({_ID_WORD}|{_NUMBER_WORD})"
    rf"|(.* )?({_MAYBE_ENTITIES}) ?({_ID_WORD})|id ?({_PEOPLE}|{_MAYBE_ENTITIES})"
)
_POSSIBLE_NAME = re.compile(rf"({_MAYBE_ENTITIES})( ?({_NUMBER_WORD}))?")
_CODE_NAME = re.compile(rf"(.* )?({_ID_WORD}|code|zip|zipcode|postcode|fips)")
_ITEM = re.compile(
    r"(item|movie|film|product|song|track|book|article|anime|game|business|recipe|joke|ad|news"
    r"|question|problem|exercise|artist|video|content)"
    rf"( ?({_ID_WORD}|{_NUMBER_WORD}|title))?|isbn|asin|sku"
)


class Entity(NamedTuple):
    column: str
    values: int  # that repeat
    score: float  # the agreement of the target between rows of one value; 0 with no target
    target: str | None = None


def _spaced(name: str) -> str:
    return " ".join(name_words(name))


def _repeated_values(column: Profile) -> Array:
    """The sample rows of each value that is there more than once."""
    counts = np.bincount(column.codes[~column.missing])
    return np.asarray(counts[counts > 1])


def holds_codes(column: Profile) -> bool:
    """Whether its values could name things: no decimals, dates, vectors or free text."""
    if not column.filled or column.has_decimals or column.is_date or column.is_vector:
        return False
    return column.numbers is not None or column.words < 5


def _looks_like_ids(column: Profile) -> bool:
    """Values with digits, none of which is far more common than the rest."""
    has_digit = matches(column.values, r"(?s).*\d.*|[A-Z]{1,3}")[column.codes][~column.missing]
    most = np.bincount(column.codes[~column.missing]).max()
    return bool(has_digit.mean() > 0.9 and 7 * most <= column.filled)


def name_rank(column: Profile) -> int | None:
    """0 for a column named for a person, 1 for another entity, and None for any other column."""
    name = _spaced(column.name)
    is_sure = _SURE_NAME.fullmatch(name)
    if not (is_sure or _POSSIBLE_NAME.fullmatch(name)) or not holds_codes(column):
        return None
    if not (is_sure or _looks_like_ids(column)):
        return None
    return 0 if re.search(f"{_PEOPLE}|subject|mrn|email", name) else 1


def _score(column: Profile, targets: Sequence[Target]) -> tuple[float, Target | None]:
    """The best agreement that rows of one value have on any target, and that target."""
    scores = [
        agreement(target, *pairs_with_same_code(column.codes, ~column.missing & target.known))
        for target in targets
    ]
    if not scores:
        return 0.0, None
    return max(scores), targets[int(np.argmax(scores))]


def _restates(column: Profile, target: Target, is_named: bool) -> bool:
    """Whether the column is the target under other names, or the target cut into bands."""
    rows = np.flatnonzero(~column.missing & target.known)
    codes, values = column.codes[rows].astype(np.int64), target.values[rows]
    code_count, value_count = len(distinct(codes)), len(distinct(values))
    pair_count = len(distinct(codes << 32 | values))
    if pair_count > 1.02 * value_count:  # the target does not tell the code
        return False
    if pair_count <= 1.02 * code_count:
        # One number for each entity is a trait of it. One class for each is the entity itself.
        is_classes = not target.is_numeric or value_count <= MOST_NUMERIC_CLASSES
        return is_classes or _same_order(column, target, rows)
    line = codes[np.argsort(values, kind="stable")]
    return not is_named and int(np.count_nonzero(np.diff(line))) <= 1.1 * code_count


def _same_order(column: Profile, target: Target, rows: Array) -> bool:
    if column.numbers is None:
        return False
    line = rows[np.argsort(column.numbers[rows], kind="stable")]
    return bool((np.diff(target.values[line]) >= 0).all())


def _is_measure(column: Profile, target: Target) -> bool:
    """Whether rows of neighbouring numbers have like targets too, as with an age or a weight."""
    if column.numbers is None:
        return False
    rows = np.flatnonzero(~np.isnan(column.numbers) & target.known)
    line = rows[np.argsort(column.numbers[rows], kind="stable")]
    ordered = column.numbers[line]
    # Each row is paired with one of the next higher number.
    starts = np.searchsorted(ordered, ordered, "right")
    has_next = starts < len(line)
    starts = starts[has_next]
    sizes = np.searchsorted(ordered, ordered[starts], "right") - starts
    partners = line[starts + np.arange(len(starts)) % sizes]
    return agreement(target, line[has_next], partners) > 0.5


def _is_interaction(column: Profile, others: Sequence[Profile]) -> bool:
    """Whether some other column names items, each of which many of these entities meet."""
    for item in others:
        if item is column or not _ITEM.fullmatch(_spaced(item.name)) or not holds_codes(item):
            continue
        pairs = len(distinct(column.codes.astype(np.int64) << 32 | item.codes))
        is_crossed = pairs > 1.2 * max(len(column.values), len(item.values))
        is_sparse = pairs > 0.95 * len(item.codes) and len(_repeated_values(item)) > 0
        if len(item.values) >= LEAST_REPEATED_VALUES and (is_crossed or is_sparse):
            return True
    return False


def _restarts_in_each_file(column: Profile, sample: Sample) -> bool:
    """Whether it is a row number, which repeats only because each file counts from the start."""
    table = sample.table
    if column.numbers is None or len(table.sources) == 1:
        return False
    first_rows: dict[object, int] = {}  # of each file
    for chunk, start in zip(table.chunks, table.starts.tolist(), strict=False):
        first_rows.setdefault(chunk.source, start)
    starts = np.array(list(first_rows.values()))
    in_own_file = sample.rows - starts[np.searchsorted(starts, sample.rows, "right") - 1]
    return bool(np.ptp(column.numbers - in_own_file) == 0)


def _repeats_only_in_copies(column: Profile, sample: Sample) -> bool:
    """Whether it is a row id, which repeats only because whole rows do."""
    first_of_value = np.unique(column.codes, return_index=True)[1][column.codes]
    names = sorted(compared_columns(list(sample.columns), ()), key=sample.is_spread, reverse=True)
    others = (sample.spread([name])[name] for name in names)  # read only as far as they agree
    return not sample.long and all((one.codes[first_of_value] == one.codes).all() for one in others)


def named_candidates(
    sample: Sample, columns: Sequence[Profile], targets: Sequence[Target]
) -> list[Entity]:
    """The columns that are named for an entity and repeat in the sample, people first."""
    ranked: list[tuple[int, float, int, int, Entity]] = []
    for column in columns:
        rank = name_rank(column)
        if rank is None or (
            _spaced(column.name) == "id" and _restarts_in_each_file(column, sample)
        ):
            continue
        repeated = len(_repeated_values(column))
        # In a sample of a large table, few rows meet another of their entity.
        is_whole = len(sample.rows) == sample.table.rows
        if repeated < (LEAST_REPEATED_VALUES if is_whole else 1):
            continue
        if _repeats_only_in_copies(column, sample):
            continue
        score, target = _score(column, targets)
        if target and score >= GIVES_AWAY and _restates(column, target, is_named=True):
            continue
        if score < GIVES_AWAY and _is_interaction(column, columns):
            continue
        entity = Entity(column.name, repeated, score, target.name if target else None)
        ranked.append((rank, -round(score, 1), -len(column.values), len(ranked), entity))
    return [entity for *_, entity in sorted(ranked)]


def confirmed(
    candidates: Sequence[Entity], keys: Sequence[KeyColumn]
) -> list[tuple[Entity, KeyColumn]]:
    """The candidates that repeat in the whole table, and that can be kept whole together.

    Patients who each see many doctors would chain into one group, so the later column gives way.
    """
    kept: list[tuple[Entity, KeyColumn]] = []
    groups = None
    for entity, key in zip(candidates, keys, strict=True):
        repeated = int(np.count_nonzero(np.bincount(key.component_ids) > 1))
        both = merge_components(groups, key.component_ids)
        assert both is not None
        if repeated < LEAST_REPEATED_VALUES:
            continue
        if groups is not None:
            largest_before, largest = int(np.bincount(groups).max()), int(np.bincount(both).max())
            if np.array_equal(both, groups) or largest > max(largest_before, len(both) // 20):
                continue
        kept.append((entity._replace(values=repeated), key))
        groups = both
    return kept


def scored_codes(columns: Sequence[Profile], targets: Sequence[Target]) -> list[Entity]:
    """The columns of codes that most rows share with another row, the most telling first."""
    scored = []
    for column in columns:
        repeated = _repeated_values(column)
        if len(repeated) < LEAST_REPEATED_VALUES or not holds_codes(column):
            continue
        is_sparse_sample = len(column.codes) < column.table_rows
        if 2 * repeated.sum() < len(column.codes) and not is_sparse_sample:
            continue
        score, target = _score(column, targets)
        if target is None or score <= 0:
            continue
        if not (_is_measure(column, target) or _restates(column, target, is_named=False)):
            scored.append(Entity(column.name, len(repeated), score, target.name))
    return sorted(scored, key=lambda entity: -entity.score)


def suspects(
    columns: Sequence[Profile], targets: Sequence[Target], scored: Sequence[Entity]
) -> list[Entity]:
    """Columns that are named for an entity, then codes that tell something of the target.

    `scored` is what `scored_codes` gave. Plain numbers are left out, as most are measures.
    """
    found = []
    for column in columns:
        repeated = _repeated_values(column)
        is_shared = len(repeated) > 1 and 10 * repeated.sum() > len(column.codes)
        if is_shared and name_rank(column) is not None:
            score, target = _score(column, targets)
            found.append(Entity(column.name, len(repeated), score, target.name if target else None))
    named = {entity.column for entity in found}
    codes = {one.name for one in columns if one.name not in named and _looks_like_codes(one)}
    return found + [one for one in scored if one.score >= SUSPECT and one.column in codes]


def _looks_like_codes(column: Profile) -> bool:
    """Words, numbers under a name such as `zip`, or numbers that count from 1 with none missing."""
    if column.numbers is None or _CODE_NAME.fullmatch(_spaced(column.name)):
        return True
    numbers = distinct(column.numbers[~np.isnan(column.numbers)])
    return np.array_equal(numbers, np.arange(1, len(numbers) + 1))
