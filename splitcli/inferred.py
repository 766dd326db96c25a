"""What a run found out from the data. The manifest stores it, so that a replay infers nothing."""

from msgspec import Struct


class CopyRule(Struct, frozen=True, omit_defaults=True):
    """Rows are copies if they are equal, whatever their spelling, in all columns but these."""

    row_ids: tuple[str, ...] = ()
    target: tuple[str, ...] = ()


class TextRule(Struct, frozen=True, omit_defaults=True):
    """Rows are tied if these columns hold the same text, or edited copies of one."""

    columns: tuple[str, ...]
    least_bytes: int  # a shorter text ties nothing
    most_rows: int  # nor does one that more rows share
    edited: tuple[str, ...] = ()  # the columns in which edited copies count
    templated: tuple[str, ...] = ()  # those whose common sentences are set aside first


class SurveyRules(Struct, frozen=True, omit_defaults=True):
    """Which rows the survey keeps together. A rule that is None was not applied."""

    entities: tuple[str, ...] = ()
    copies: CopyRule | None = None
    texts: TextRule | None = None


class RowKey(Struct, frozen=True, omit_defaults=True):
    """The columns by which a ledger recognises rows."""

    columns: tuple[str, ...] = ()
    id: str | None = None
    is_algorithm_1: bool = False  # one hash for each row: of the id if there is one, else of all
