"""The recipes that need other people's tools, and the HTML report in a browser."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import SAMPLES, code_blocks, homes, numbered, shell, sizes

pytestmark = pytest.mark.tools


def test_dvc_stage():
    shutil.copy(SAMPLES / "churn.csv", ".")
    Path("dvc.yaml").write_text(code_blocks("docs/recipes.md", "yaml")[1])
    shell("dvc init --no-scm -q && dvc config core.check_update false && dvc repro")
    before = homes(column="customer_id")
    assert "didn't change" in shell("dvc repro")
    with open("churn.csv", "a") as file:
        file.writelines(f"{n},basic,east,3,{n / 100},1,no\n" for n in range(2000, 2100))
    shell("dvc repro")
    assert sizes() == [880, 220] and before.items() <= homes(column="customer_id").items()


@pytest.mark.parametrize(
    "form",
    ["churn.csv", "a.csv b.csv", "a.csv b.csv --format parquet", "churn.csv --extend splits"],
)
def test_hugging_face_datasets(cli, tmp_path, monkeypatch, form):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", str(tmp_path / "cache"))
    header, *rows = Path(shutil.copy(SAMPLES / "churn.csv", ".")).read_text().splitlines(True)
    Path("a.csv").write_text("".join([header, *rows[:500]]))
    Path("b.csv").write_text("".join([header, *rows[500:]]))
    cli(f"threeway {form}")
    cli("kfold churn.csv -o folds")
    cli("kfold churn.csv --mark fold -o marked")
    names = {}
    exec("\n".join(code_blocks("docs/recipes.md", "python")), names)
    assert names["data"].num_rows == {"train": 700, "validation": 150, "test": 150}
    assert names["fold"].num_rows == {"train": 800, "val": 200}
    assert set(names["marked"]["train"]["fold"]) == {1, 2, 3, 4, 5}


def test_the_html_report_in_a_browser(cli, tmp_path):
    hostile = "<script>document.title='run'</script><img src=x>"
    numbered("data.csv", y=[hostile, "b"] * 50, x=[n % 17 for n in range(100)], t=range(100))
    cli("random data.csv")
    cli("check splits --target y --time t --report report.html", status=1)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    page = subprocess.run(
        [*line, Path("report.html").resolve().as_uri()], capture_output=True, text=True, check=True
    ).stdout
    assert "<title>splitcli check: Failed" in page and "&lt;script&gt;" in page
    assert all(heading in page for heading in ("Largest classes", "Time line", "differ most"))
    assert not any(markup in page for markup in ("<script", "<img", "<link", "url("))
