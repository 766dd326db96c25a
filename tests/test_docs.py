"""What the docs show is run. Blocks marked `sh` are those that can't be, such as installing."""

import os
import re
import runpy
import shutil
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pyarrow.parquet as pq
import pytest

from splitcli.cli.app import build_command
from tests.helpers import ROOT, SAMPLES, code_blocks, shell, snapshot
from tests.reference import examples_of, reference

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]
pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the examples are for bash")


@pytest.fixture(autouse=True)
def samples(in_empty_folder):
    shutil.copytree(SAMPLES, "sample_data")
    shutil.copy(SAMPLES / "churn.csv", ".")


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page, "bash")])
def test_commands(page):
    output = shell("".join(code_blocks(page, "bash")), COLUMNS="100", PYTHONUTF8="1")
    assert output and all(shown in output for shown in code_blocks(page, "text"))


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/lasting.md"])
def test_python(page):
    (block,) = code_blocks(page, "python")
    exec(block, names := {})
    assert names.keys() & {"train", "report", "part"}


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference(), "run: make reference"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
        text = ((ROOT / page).parent / target).read_text("utf-8", "replace").lower()
        assert not anchor or f"# {anchor}\n" in text or f"# {anchor.replace('-', ' ')}\n" in text


def test_the_examples_in_help_are_valid(cli):
    for command in build_command().commands.values():
        for example in examples_of(command):
            line = example.removeprefix("splitcli ").split(" > ")[0].replace("churn", "absent")
            assert "does not exist" in cli(line, status=2).err


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_rule():
    Path("Makefile").write_text(code_blocks("docs/recipes.md", "make")[0])
    assert shell("make -j4").count("splitcli stratify") == 1
    assert int(Path("test.count").read_text()) == 201 and "splitcli" not in shell("make -j4")
    before = snapshot()
    os.utime("splits/manifest.json", (0, 0))
    assert shell("make -j4").count("splitcli stratify") == 1 and snapshot() == before
    shell("make --question")


@pytest.mark.parametrize(("options", "status"), [("", 0), ("--like-sklearn", 1)])
def test_ci_step(options, status):
    shell(
        f"tail -n 99 sample_data/churn.csv >> churn.csv; splitcli random churn.csv {options}; rm "
        "splits/*.csv"
    )
    script = textwrap.dedent(code_blocks("docs/recipes.md", "yaml")[0].split("run: |\n")[1])
    shell(script, status, GITHUB_STEP_SUMMARY="summary.md")
    assert ("Failed" if status else "Passed") in Path("summary.md").read_text("utf-8")
    assert ElementTree.parse("junit.xml").getroot().get("failures") == str(status)


def test_the_sample_data_is_what_its_script_makes(tmp_path):
    (made := tmp_path / "made").mkdir()
    runpy.run_path(str(SAMPLES / "make.py"))["main"](made)
    assert pq.read_table(made / "fraud.parquet") == pq.read_table(SAMPLES / "fraud.parquet")
    texts = {name: data for name, data in snapshot(made).items() if name != "fraud.parquet"}
    assert len(texts) == 10 and texts.items() <= snapshot(SAMPLES).items()
