"""Fixtures that audit two tables, and try the fix that a finding offers."""

import shlex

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
    def is_gone(check, fix):
        words = shlex.split(fix)
        cli("", *words[1:])
        folder = words[words.index("-o") + 1] if "-o" in words else words[2]
        return not findings(cli("check --json", folder), check)

    def run(finding):
        fixes = filter(None, (finding["fix"], finding["alternative"]))
        return all(is_gone(finding["check"], fix) for fix in fixes)

    return run
