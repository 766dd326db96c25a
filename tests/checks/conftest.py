"""Fixtures that audit two tables, and try the fix that a finding offers."""

import pytest

from tests.helpers import findings


@pytest.fixture
def audit(cli):
    def run(train, test, options="--target label", status=0):
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        return cli(f"check train.csv test.csv --json {options}", status=status)

    return run


@pytest.fixture
def mended(cli):
    def run(finding):
        cli(finding["fix"].removeprefix("splitcli"))
        folder = "resplit" if "resplit" in finding["fix"] else "splits"
        return not findings(cli(f"check {folder} --json"), finding["check"])

    return run
