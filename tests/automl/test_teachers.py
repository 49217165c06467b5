"""`runexp auto` on texts that teachers label."""

import csv
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import runexp
import tiny
from runexp.io.native import read_native

ROOT = Path(__file__).parents[2]
PORTFOLIO = tiny.portfolio(25)
RECORDS = [r | {"text": f"{r['text']} {at}"} for at, r in enumerate(tiny.records(90))]
TEXTS = [record["text"] for record in RECORDS]


@pytest.fixture
def auto(project):
    (portfolio := project.root / "portfolio.toml").write_text(PORTFOLIO)
    return lambda data, **keys: runexp.auto(
        data, portfolio=portfolio, results=project.results, **keys
    )


def test_the_tutorial_goes_from_a_word_list_to_a_true_score(project, cli, launches, monkeypatch):
    monkeypatch.chdir(project.root)
    shutil.copytree(ROOT / "docs/teachers", project.root, dirs_exist_ok=True)
    # The search uses the shipped portfolio, as if no model were cached.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(project.root / "hub"))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/teachers.md").read_text("utf-8"), re.S)
    train, predict, check = (shlex.split(block)[1:] for block in blocks)

    status, table, notes = cli(*train)
    state, sheet = Path("results/auto/auto.json"), Path("results/auto/check.csv")
    assert status == 0 and "agreement with the teacher" in table and "F1" not in table, notes
    assert "f1" not in json.loads(state.read_bytes())["headline"]
    assert "supplier" in cli(*predict)[1]
    runexp.report("results", "report.html")
    assert "agreement with the teacher" in Path("report.html").read_text("utf-8")
    assert "nobody labelled or reviewed" in cli(*check)[2]
    assert "f1" not in json.loads(state.read_bytes())["headline"]

    rows = pd.read_csv(sheet, dtype=str).assign(reviewed="x")
    learnt = read_native(Path("results/auto/lstm/predictions/unlabelled.jsonl"))
    assert len(rows) > 20 and not {example.text for example in learnt} & {*rows.text}
    rows["supplier"] = rows.text.str.extract(r"(\w+ (?:Tools|Timber|Paper|Glass|Freight|Foods))")
    rows.to_csv(sheet, index=False, quoting=csv.QUOTE_ALL)
    checked = sheet.read_bytes()
    assert cli(*check)[0] == 0 and launches.count("lstm") <= 2
    headline = json.loads(state.read_bytes())["headline"]
    scores = runexp.results("results/auto").set_index("step").test_f1
    assert headline["low"] < headline["f1"] == scores["best"] > scores["lexicon"]
    assert cli(*train)[0] == 0 and sheet.read_bytes() == checked


def test_a_language_model_is_asked_within_its_cap_and_is_no_part_of_best(project, auto, launches):
    server = runpy.run_path(str(ROOT / "benchmarks/simulated_llm.py"))
    teacher = server["Teacher"](read_native(tiny.write_lines(project.root / "gold.jsonl", RECORDS)))
    asked, is_mended = [], False

    def respond(body, headers):
        asked.append(text := body["messages"][-1]["content"])
        return (413, {}, "no") if text == asked[0] and not is_mended else teacher(body, headers)

    with server["serving"](respond) as url:
        models = {"llm": server["model_table"](url, teacher.labels, max_requests=50)}
        auto(TEXTS, models=models)
        # Asking again must not retrain the first student, whose new doubts would pass the cap.
        is_mended, trained = True, launches.count("lstm")
        result = auto(TEXTS, models=models)
    assert launches.count("lstm") == trained
    manifest = result.manifest.read_text()
    assert len(teacher.answered) == 50 and 'doubts = "lstm"' in manifest
    assert 'teachers = ["lstm", "llm"]' in manifest and result.headline.f1 is None
    assert "llm" not in {*result.table.step}
    # The server has gone, and the student gives what it dropped or mislabelled.
    assert runexp.evaluate(result.model, RECORDS).f1 > 0.9
    scores = result.table.drop(columns=["texts_per_second", "megabytes"])
    assert runexp.run(result.manifest, results=project.results).equals(scores)


def test_an_interrupted_search_with_no_labels_leaves_its_latest_student(project, auto, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("runexp.automl.search.Search._refit", interrupt)
    file = tiny.write_lines(project.root / "guesses.jsonl", RECORDS[:20])
    with pytest.raises(KeyboardInterrupt):
        auto(TEXTS[:20], models={"tool": {"predictions": {"unlabelled": str(file)}}})
    assert 'extends = "lstm_self"' in (project.results / "auto/manifest.toml").read_text()


def test_a_few_labelled_rows_choose_and_score(auto):
    lexicon = pd.DataFrame({"label": ["per", "PER", "PER", "LOC"], "name": [*"xy", "bo", "oakby"]})
    result = auto([*RECORDS[:66], *TEXTS[66:]], lexicon=lexicon)
    table = result.table.set_index("step")
    assert {*table.index} == {"lexicon", "lstm", "lstm_tuned", "best"} and not result.sample
    assert runexp.load(result.path.parent / "lexicon").labels == ("LOC", "PER")
    assert result.headline.f1 == table.test_f1["best"] > 0.8 > table.test_f1["lexicon"]
    texts, *scored = (
        {e.text for e in read_native(result.path / "predictions" / f"{split}.jsonl")}
        for split in ("unlabelled", "dev", "test")
    )
    assert texts == {*TEXTS[66:]} and all(len(split) == 22 for split in scored)


def test_a_file_of_predictions_teaches_and_the_card_has_no_f1(project, auto, monkeypatch):
    file = tiny.write_lines(project.root / "guesses.jsonl", RECORDS)
    result = auto(TEXTS, models={"tool": {"predictions": {"unlabelled": str(file)}}})
    assert result.headline.agreement > 0.9

    def converted(source, target, registry, split, examples, **_):
        shutil.copytree(source, target)
        return examples, {"int8": False, "rules": True}

    monkeypatch.setattr("runexp.exporting.export.export_model", converted)
    monkeypatch.setattr("runexp.exporting.card._graphs", lambda *_: ())
    runexp.export(result.path, project.root / "shipped")
    card = (project.root / "shipped/README.md").read_text("utf-8")
    assert f"agreement with the teacher is {100 * result.headline.agreement:.2f}" in card


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "give `auto` a teacher"),
        ({"lexicon": {"PER": ["Nobody"]}}, "found nothing"),
        ({"lexicon": "PER=absent.txt"}, "absent.txt: there is no such file"),
        ({"lexicon": pd.DataFrame({"name": ["Bo"], "n": [1]})}, "no `label` column"),
    ],
)
def test_texts_that_nothing_can_label_are_refused(auto, keys, cause):
    with pytest.raises(runexp.InputError, match=cause):
        auto(TEXTS, **keys)
