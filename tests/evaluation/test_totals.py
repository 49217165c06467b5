"""Entities and relations are also scored apart, and a score on partial gold is marked."""

import json

import runexp
import tiny
from runexp import Example, Span
from runexp.evaluation.scoring import Counts, score
from runexp.records import Unknown
from runexp.reporting.scores import describe_score

ADA, ELM = Span(0, 3, "PER"), Span(8, 11, "LOC")
PLACES = f"[models.a]\nlexicon.LOC = {json.dumps(tiny.PLACES)}\n"


def record(*spans, **keys):
    return Example("0", "Ada saw Elm", spans, **keys)


def test_a_relation_is_counted_apart_even_under_the_name_of_an_entity():
    result = score([record(ADA, ELM, Span(8, 11, "LOC", subject=ADA))], [record(ADA, ELM)])
    assert (result.entities, result.relations) == (Counts(2, 2, 2), Counts(0, 0, 1))
    assert result.labels["LOC"] == Counts(1, 1, 2)
    assert "relations" not in score([record(ADA)], [record(ELM)]).to_json()


def test_every_output_has_both_scores(project, cli):
    def related(example):
        person, place = example["spans"]
        return example | {"spans": [person, place, place | {"label": "in", "subject": person}]}

    gold = tiny.write_lines(project.corpus / "dev.jsonl", map(related, tiny.records(9)))
    [row] = project.write(PLACES).run().itertuples()
    assert (row.dev_f1, row.dev_entity_f1, row.dev_relation_f1) == (0.5, 2 / 3, 0)
    stored = project.read("metrics.json")["dev"]
    assert json.loads(cli("evaluate", project.step(), gold, "--json")[1]) == stored
    assert stored["relations"]["gold"] == 9 and len(stored["f1_interval"]) == 2
    printed = cli("score", gold, project.step() / "predictions/dev.jsonl")[1]
    assert "all entities 100.00 50.00 66.67 9 9 18" in " ".join(printed.split())
    runexp.report(project.results, page := project.root / "report.html")
    for text in (page.read_text(encoding="utf-8"), cli("table", project.results, "--all")[1]):
        assert "dev relation F1" in text and "66.67" in text


def test_a_score_on_partial_gold_is_marked_and_its_counts_are_rounded(project):
    printed = describe_score(score([record(ADA, partial=1 / 3)], [record(ADA, ELM)]))
    assert " 0.7 " in printed and "0.66" not in printed and "are estimates" in printed
    assert "estimate" not in describe_score(score([record(ADA)], [record(ADA)]))
    partial = (example | {"partial": True} for example in tiny.records(9))
    tiny.write_lines(project.corpus / "dev.jsonl", partial)
    assert list(project.write(PLACES).run().note) == ["dev estimated from partial labels"]


def test_accuracy_leaves_out_the_texts_that_the_gold_cannot_judge():
    a, b = Span(0, 11, "a"), Span(0, 11, "b")
    unsure = [record(unknown=(Unknown(0, 11),)), record(a, unknown=(Unknown(0, 11, "b"),))]
    predicted = [record(a), record(b), record(), record(a, b)]
    assert score([record(a), record(a), *unsure], predicted).accuracy == 0.5
