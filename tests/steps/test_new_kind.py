"""A kind of step is one module in `runexp.steps`, and needs no edit elsewhere."""

import shutil
import sys
from pathlib import Path

import pytest

import runexp
import runexp.steps
import tiny
from project import LSTM
from runexp.store import migration

STEPS = f"""
[memories.m]
[runs.a]
{LSTM}
[ensembles.v]
members = ["m", "a"]
weights = [2, 1]
"""


@pytest.fixture(autouse=True)
def _with_the_module(tmp_path, monkeypatch):
    (folder := tmp_path / "kinds").mkdir()
    shutil.copy(Path(__file__).with_name("memory.py"), folder)
    monkeypatch.setattr(runexp.steps, "__path__", [*runexp.steps.__path__, str(folder)])
    yield
    del sys.modules["runexp.steps.memory"]


def test_it_is_planned_run_voted_reused_and_tabulated(project, cli):
    command = (project.write(STEPS).manifest, "--results", project.results)
    planned = "m (memory): would run, because it has no result yet.\n    It recalls the mentions"
    assert planned in cli("plan", *command)[1]
    first = project.run()
    assert first[["step", "kind", "test_f1"]].values.tolist()[1:] == [
        ["m", "memory", 1],
        ["v", "ensemble", 1],
    ]
    assert project.read("metrics.json", "m")["mentions"] == len(tiny.PEOPLE + tiny.PLACES)
    assert cli("plan", *command)[1].count("would be reused") == 3
    assert "m: reused" in cli(*command)[2] and runexp.results(project.results).equals(first)
    assert "<title>memory</title>" in report(project)
    assert "settings changed (shortest)" in cli("plan", *command, "--set=memories.m.shortest=4")[1]
    assert project.run("memories.m.shortest=4").test_f1[1] < 1


def report(project):
    runexp.report(project.results, page := project.root / "report.html")
    return page.read_text("utf-8")


def test_its_keys_and_references_are_checked(project):
    with pytest.raises(runexp.InputError) as refusal:
        project.write('[memories.m]\nshortst = 1\nafter = "x"\n[exports.e]\nmodel = "m"').run()
    assert 'memories.m.shortst: there is no such key. Did you mean "shortest"?' in str(
        refusal.value
    )
    assert 'memories.m.after: there is no step "x"' in str(refusal.value)
    assert "memories.m is not one of the models, runs, choices or ensembles" in str(refusal.value)


def test_a_new_key_or_a_resolved_default_counts_only_once_it_differs(project, cli, monkeypatch):
    monkeypatch.setitem(migration.ADDED_KEYS, "memory", {"fold_case": False})
    command = ("plan", project.write("[memories.m]").manifest, "--results", project.results)
    project.run()
    ingredients = project.read("run.json", "m")["ingredients"]
    assert "settled" not in ingredients and "fold_case" not in ingredients["settings"]
    assert "settings changed (fold_case)" in cli(*command, "--set=memories.m.fold_case=true")[1]
    tiny.write_lines(project.corpus / "unlabelled.jsonl", [{"text": "Bo"}])
    assert "is now chosen otherwise (shortest)" in cli(*command)[1]
