"""What a run found out from the data. The manifest stores it, so that a replay infers nothing."""

from typing import Literal

from msgspec import Struct


class TextLayout(Struct, frozen=True, omit_defaults=True):
    """How text files were read. A field is None if it does not apply, or the files differ in it."""

    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    header_rows: int | None = None
    keep_empty_rows: bool = False


class LabelKind(Struct, frozen=True, omit_defaults=True):
    """How a target column was read."""

    kind: Literal["text", "classes", "continuous"]
    decimal: str | None = None


class SimilarityRule(Struct, frozen=True, omit_defaults=True):
    """For `--duplicates similar`: the columns to compare loosely, and those of free text."""

    columns: tuple[str, ...]
    text: tuple[str, ...]
    as_stored: tuple[str, ...] = ()  # those of images or vectors, which have only one spelling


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
    as_stored: tuple[str, ...] = ()  # the columns of long bytes, which have only one spelling
    is_algorithm_1: bool = False  # one hash for each row: of the id if there is one, else of all


class Inferred(Struct, frozen=True, omit_defaults=True):
    """The manifest's `options.inferred`."""

    reading: TextLayout = TextLayout()
    converted: bool = False  # --format changed the rows' bytes
    sharded: bool = False
    verbatim: bool = False  # a part may be another program's file, with its title and footer
    written_by_tasks: bool = False  # on a cluster, so a replay must cut the same shards
    copied_by_tasks: bool = False  # likewise by 0.1.0, which ordered rows only within each task
    labels: dict[str, LabelKind] = {}
    time_reading: str | None = None
    label_end_reading: str | None = None
    similar: SimilarityRule | None = None
    survey: SurveyRules | None = None
