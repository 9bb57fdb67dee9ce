"""Every ```python block runs, and every ```yaml block is a valid recipe.

A ```py block is not run: it shows code to replace, or needs a bucket or a cluster.
"""

import re

import pytest
from make_schemas import findings_table
from support import ROOT

from packer.recipe.loading import load_recipe

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@having("python")
def test_code_runs(page, examples, monkeypatch):
    monkeypatch.chdir(examples)
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {})


@having("yaml")
def test_recipes_load(page, tmp_path):
    for block in blocks(page, "yaml"):
        (tmp_path / "r.yaml").write_text(block)
        load_recipe(tmp_path / "r.yaml")
        assert (
            page.parent.name != "jobs" or block in (ROOT / f"examples/{page.stem}.yaml").read_text()
        )


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page, anchor)


def test_every_finding_is_listed():
    assert findings_table() in (ROOT / "docs/guarantees.md").read_text("utf-8"), "run make schemas"
