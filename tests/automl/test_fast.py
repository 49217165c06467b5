"""`runexp auto --fast`, with a tiny teacher and a tiny student."""

import json
import re
from unittest.mock import Mock

import pytest

import runexp
import tiny
from runexp.automl.distilling import student_run
from runexp.automl.portfolio import load_portfolio
from runexp.automl.selection import Choice
from runexp.automl.state import Entry


@pytest.fixture
def auto(project, monkeypatch):
    """The student is the built-in one, with less training."""
    (file := project.root / "portfolio.toml").write_text(tiny.portfolio(30))
    portfolio = load_portfolio(file)
    length = portfolio.student.least.model_copy(update={"epochs": 0, "steps": 60})
    student = portfolio.student.model_copy(update={"least": length, "most": length, "growth": 2})
    portfolio = portfolio.model_copy(update={"student": student})
    monkeypatch.setattr("runexp.automl.auto.load_portfolio", lambda _: portfolio)
    monkeypatch.setattr("runexp.automl.search.Search._refit", lambda *_: None)
    return lambda data, **keys: runexp.auto(data, results=project.results, **keys)


def mentions(result, text):
    return {(span.text, span.label) for span in result.model.predict([text])[0].spans}


def test_best_is_the_export_of_a_student_and_the_table_shows_the_trade(project, auto, launches):
    result = auto(project.corpus, fast=True)
    table = result.table.set_index("step")
    assert dict(table.kind) == {"lstm": "run", "fast": "run", "best": "export"}
    assert mentions(result, "Bo left Oakby") == {("Bo", "PER"), ("Oakby", "LOC")}
    assert result.headline.f1 == table.test_f1["best"] > 0.9
    assert (table.texts_per_second > 0).all() and table.megabytes["best"] < 1
    assert not list(result.path.rglob("*.safetensors"))
    assert json.loads((result.path / "run.json").read_bytes())["export"]["int8"]

    before = len(launches)
    assert auto(project.corpus, fast=True).table.equals(result.table)
    assert runexp.run(result.manifest, results=project.results).step.tolist() == [*table.index]
    assert len(launches) == before
    assert auto(project.corpus).table.set_index("step").kind["best"] == "run"


def test_a_word_list_teaches_the_student_too(auto):
    texts = [f"{record['text']} {at}" for at, record in enumerate(tiny.records(90))]
    result = auto(texts, lexicon={"PER": tiny.PEOPLE, "LOC": tiny.PLACES}, fast=True)
    assert mentions(result, "Dee saw Port Elm 7") == {("Dee", "PER"), ("Port Elm", "LOC")}
    assert result.table.set_index("step").kind["best"] == "export"
    assert result.headline.f1 is None and result.headline.agreement > 0.9 and result.sample


def test_a_candidate_cannot_take_the_students_name(project):
    (file := project.root / "portfolio.toml").write_text(tiny.portfolio(30, "fast"))
    with pytest.raises(runexp.InputError, match='needs the name "fast"'):
        runexp.auto(project.corpus, portfolio=file, results=project.results, fast=True)


def test_a_wrong_student_is_refused_before_the_search(project, launches):
    student = "[student]\nshare = 0.5\nlabelling = 0\ngrowth = 0\ncost = 1\nrun.encoder.name = 'x'"
    (file := project.root / "portfolio.toml").write_text(tiny.portfolio(30) + student)
    with pytest.raises(runexp.InputError, match="encoder"):
        runexp.auto(project.corpus, portfolio=file, results=project.results, fast=True)
    assert not launches


def test_longer_unlabelled_texts_are_labelled_in_smaller_numbers(project, auto, monkeypatch):
    def keep(manifest, student):
        planned.append(student.table["strategies"][0]["texts"])

    planned = []
    monkeypatch.setattr("runexp.automl.growing.GrowingManifest.keep_student", keep)
    monkeypatch.setattr("runexp.models.base.Predictor.texts_per_second", 0.2)
    for name, repeats in (("short", 1), ("long", 12)):
        texts = [{"text": f"Dee saw Oakby {at} " * repeats} for at in range(40)]
        tiny.write_lines(project.corpus / "unlabelled.jsonl", texts)
        auto(project.corpus, fast=True, name=name)
    assert planned[0] > 5 * planned[1] > 0


def test_a_vote_teaches_with_spare_texts_until_it_is_no_longer_the_best(
    project, auto, monkeypatch, caplog
):
    """int8 is made to fail, so the export also falls back to fp32."""

    def refuse(*_):
        raise runexp.RunError("int8 loses too much. Allow more.")

    monkeypatch.setattr("runexp.exporting.converting._check_f1_loss", refuse)
    monkeypatch.setattr("runexp.automl.distilling.ENOUGH_HELD_OUT", 5)
    tiny.write_lines(project.corpus / "unlabelled.jsonl", [{"text": "Dee saw Oakby"}] * 3)
    halves = {"people": {"PER": tiny.PEOPLE}, "places": {"LOC": tiny.PLACES}}
    models = {name: {"lexicon": names} for name, names in halves.items()}
    monkeypatch.setattr("runexp.automl.search.teaching_data", lambda *_: None)
    vote = Entry.of("ensembles", "best", "", {"members": [*halves]})
    with monkeypatch.context() as patch:
        patch.setattr("runexp.automl.growing.choose_best", lambda *_: Choice(vote, 1, None))
        result = auto(project.corpus, models=models, fast=True)
    assert re.search(r"of teacher, on (49|5\d) labelled and 3 unlabelled texts", caplog.text)
    assert result.table.set_index("step").texts_per_second["teacher"] > 0
    assert not json.loads((result.path / "run.json").read_bytes())["export"]["int8"]

    monkeypatch.setattr("runexp.automl.growing.GrowingManifest._publish", lambda *_: None)
    assert 'teacher = "lstm"' in auto(project.corpus, fast=True).manifest.read_text()


@pytest.mark.parametrize(
    ("text", "end", "records", "head", "below"),
    [
        ("Oakby 7", 5, 1999, "crf", {"size": 32}),
        ("Bo left Oakby", 2, 2000, "softmax", {"size": 64}),
        ("青川市7号", 3, 2000, "softmax", {"size": 32}),
        ("青川今天下了雨", 2, 1, "crf", {"size": 64, "pairs": True}),
    ],
)
def test_the_student_suits_the_corpus_and_starts_from_the_best_pretrained_member(
    text, end, records, head, below
):
    def member(effort, encoder):
        return Entry(name="a", comment="", tables={"runs.a": {"encoder": encoder}}, effort=effort)

    large = {"name": "transformer", "model": "large", "layers": 6}
    members = [
        member(1, large | {"model": "small"}),
        member(3, large | {"random_weights": True, "model": "untrained"}),
    ]
    members.append(member(2, {"name": "bilstm", "below": large}))
    train = [runexp.Example("0", text, (runexp.Span(0, end, "LOC"),))]
    corpus = Mock(splits={"train": train}, label_kind="flat spans")
    corpus.has_character_positions = not text.isascii()
    profile = Mock(corpus=corpus, train=Mock(records=records, characters=len(text)))
    run = student_run(load_portfolio(), Mock(profile=profile, state=Mock(members=members)))
    assert run["head"] == head
    assert (
        run["encoder"]["below"] == {"name": "hashed", "start_from": large | {"layers": 1}} | below
    )


def test_an_interrupted_student_leaves_its_teacher_as_best_and_is_not_planned_again(
    project, auto, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("runexp_plugins.strategies.distill.Distill.examples", interrupt)
        auto(project.corpus, fast=True)
    assert runexp.load(project.results / "auto/best").predict(["Bo left Oakby"])[0].spans
    monkeypatch.delattr("runexp.automl.search.plan_student")
    monkeypatch.setattr("runexp.automl.growing.GrowingManifest._publish", lambda *_: None)
    assert auto(project.corpus, fast=True).table.set_index("step").test_f1["fast"] > 0.9
