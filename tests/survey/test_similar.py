"""`--duplicates similar` on columns of bytes."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import manifest
from tests.survey.tables import sentence


def split_similar(cli, cells):
    """Splits cells whose second half may repeat the first. Returns the rule and parted pairs."""
    pq.write_table(pa.table({"id": range(len(cells)), "cell": cells}), "data.parquet")
    cli("random data.parquet --duplicates similar --test-size 0.5")
    half = len(cells) // 2
    train, test = (
        {row % half for row in pq.read_table(f"splits/{part}.parquet")["id"].to_pylist()}
        for part in ("train", "test")
    )
    return manifest()["options"]["inferred"]["similar"], train & test


@pytest.mark.parametrize("wrap", [bytes, lambda image: {"bytes": image, "path": None}])
def test_images_are_compared_as_bytes(cli, wrap):
    images = [wrap(random.Random(seed).randbytes(500)) for seed in range(40)]
    rule, parted = split_similar(cli, images * 2)
    assert rule == {"columns": ["cell"], "text": [], "as_stored": ["cell"]}
    assert not parted
    cli("replay splits -o again")


def test_a_few_images_that_every_row_draws_from_tie_no_rows(cli):
    logos = [random.Random(seed).randbytes(500) for seed in range(2)]
    rule, _ = split_similar(cli, logos * 40)
    assert rule["columns"] == ["id", "cell"]


def test_text_that_is_stored_as_bytes_is_still_text(cli):
    texts = [sentence(random.Random(seed), 60) for seed in range(40)]
    edited = [f"{text.upper()} indeed" for text in texts]
    rule, parted = split_similar(cli, [text.encode() for text in texts + edited])
    assert rule == {"columns": ["cell"], "text": ["cell"]}
    assert not parted
