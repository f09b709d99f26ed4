import re
import sys
from pathlib import Path

import pytest

from tests.support import run

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


@pytest.mark.story
def test_the_python_examples_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/api.md").read_text(), re.DOTALL)
    printed = run(tmp_path, "-c", "\n".join(blocks), program=sys.executable).stdout
    assert "clear" in printed
    assert "not proof" in (tmp_path / "leads.html").read_text()


def test_the_settings_page_is_up_to_date():
    printed = run(REPOSITORY, "-m", "meterwatch.settings", program=sys.executable).stdout
    assert (REPOSITORY / "docs/settings.md").read_text() == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.story
def test_the_benchmarks_that_the_docs_name_can_be_imported():
    names = {name for page in PAGES for name in re.findall(r"benchmarks\.\w+", page.read_text())}
    names.remove("benchmarks.features")  # it needs the `benchmarks` extra
    run(REPOSITORY, "-c", f"import {', '.join(names)}", program=sys.executable)
