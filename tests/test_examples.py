"""The examples, and the Python in the README and docs, run as written."""

import re
import runpy
import shutil

import pytest
from helpers import ROOT

PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})


def test_usarrests_reproduces_the_book():
    correlations = runpy.run_path(ROOT / "examples/usarrests.py")["correlations"]
    assert correlations(200) == pytest.approx([0.63, 0.79], abs=0.025)
