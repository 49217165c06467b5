"""The manual says what the product does."""

import json
import re
import runpy
import shlex
import shutil
import urllib.request
from pathlib import Path

import openpyxl
import pytest

import runexp

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def test_the_tutorials_commands_do_what_it_says(project, cli, monkeypatch):
    monkeypatch.chdir(project.root)
    shutil.copytree(ROOT / "docs/tutorial", project.root, dirs_exist_ok=True)
    # The search uses the shipped portfolio, as if no model were cached and only 100 steps fitted.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(project.root / "hub"))
    monkeypatch.setattr("runexp.automl.timing.Estimate.steps_within", lambda *_: 100)
    monkeypatch.setattr("runexp.labelling.audit.LEAST_STEPS", 60)
    monkeypatch.setattr("runexp.labelling.audit.FOLDS", 2)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S)
    *commands, serve = (shlex.split(line)[1:] for line in "".join(blocks).splitlines())
    for command in commands:
        status, _, notes = cli(*command)
        assert status == 0, notes
        assert command[0] != "auto" or "With no network" in notes
    assert runexp.results("results/auto").set_index("step").dev_f1["best"] > 0.9
    assert "and the model has" in Path("suspects.csv").read_text("utf-8-sig")
    header, first, *_ = openpyxl.load_workbook("filled.xlsx").active.values
    assert (
        header == ("order", "ship_to", "city", "number", "street", "review") and first[0] == "001"
    )
    with project.start(*serve, "--port=0") as server:
        try:
            address = server.stderr.readline().split()[-1]
            asked = json.dumps({"texts": ["7 Mill Lane, Dunwick"]}).encode()
            [record] = json.load(urllib.request.urlopen(f"{address}/predict", asked))["results"]
        finally:
            server.terminate()
    assert [span["label"] for span in record["spans"]] == ["number", "street", "city"]


def test_the_reference_is_current_and_explains_every_key():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == page, "run python docs/reference.py"
    assert not re.findall(r".*\|  \|$", page, re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "code", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
