"""A vote's scores are probabilities, and its members abstain where they know nothing."""

import json
from statistics import fmean

import pytest

import runexp
import tiny
from project import vote
from runexp import Example, Span
from runexp.ensemble.members import Member
from runexp.ensemble.voting import least_squares_weights
from runexp.io.native import read_native
from runexp.models.vote import VotedModel, abstention

# Every place has a support of 2/3, and is right. "saw" has 1/3, and is wrong.
LISTS = f"""
[models.a]
lexicon.LOC = {json.dumps(tiny.PLACES)}
[models.b]
lexicon.LOC = {json.dumps([*tiny.PLACES, "left"])}
[models.c]
lexicon.LOC = ["saw", "left"]
[ensembles.v]
members = ["a", "b", "c"]
threshold = 0.5
"""


def predicted(project, step):
    return read_native(project.step(step) / "predictions/test.jsonl")


def test_a_vote_gives_probabilities_for_the_same_spans_wherever_it_is_used(project):
    tiny.save_corpus(project.corpus, train=5, dev=150, test=60)
    more = """[ensembles.raw]
        extends = "v"
        calibrate = false
        [ensembles.outer]
        members = ["v"]
        threshold = 0.5
        calibrate = false
        [exports.shipped]
        model = "v"
    """
    table = project.write(LISTS + more).run().set_index("step")
    raw, voted = predicted(project, "raw"), predicted(project, "v")
    assert [[s.key for s in e.spans] for e in raw] == [[s.key for s in e.spans] for e in voted]
    for examples, error in ((raw, 0.19), (voted, 0)):
        mean = fmean(span.score for example in examples for span in example.spans)
        assert table.test_precision["v"] - mean == pytest.approx(error, abs=0.05)
    assert "fitted" not in table.note["v"]
    for step in ("v", "shipped"):
        loaded = runexp.load(project.step(step)).predict(example.text for example in voted)
        assert [e.spans for e in loaded] == [e.spans for e in voted]
    assert [e.spans for e in predicted(project, "outer")] == [e.spans for e in voted]


def test_near_misses_are_calibrated_and_reach_a_vote_of_votes(project):
    outer = '[ensembles.outer]\nmembers = ["v"]\nthreshold = 0.7\ncalibrate = false'
    tiny.save_corpus(project.corpus, train=5, dev=150, test=20)
    table = project.write(LISTS + outer).run("ensembles.v.threshold=0.9").set_index("step")
    assert (table.test_recall["v"], table.test_recall["outer"]) == (0, 0.5)


def test_a_change_to_dev_calibrates_the_vote_again(project):
    project.write(LISTS).run()
    before = project.read("model/runexp.json", "v")["calibration"]
    tiny.write_lines(project.corpus / "dev.jsonl", tiny.records(40, seed=9))
    project.run()
    assert project.read("model/runexp.json", "v")["calibration"] != before
    assert abstention(project.step("v") / "model") == project.read("run.json")["abstains"]
    assert project.read("run.json")["abstains"] == "unlisted"


@pytest.mark.parametrize("is_old", [True, False])
def test_only_an_earlier_releases_vote_is_reused_uncalibrated(project, monkeypatch, is_old):
    with monkeypatch.context() as patch:
        patch.setattr("runexp.steps.ensemble.Ensemble.reads", lambda *_: [])
        project.write(LISTS).run()
    file = project.results / ".store" / project.read("run.json", "v")["fingerprint"] / "run.json"
    record = json.loads(file.read_bytes())
    if is_old:
        del record["calibrated"]
    file.write_text(json.dumps(record))
    project.run()
    assert (project.read("model/runexp.json", "v")["calibration"] is None) == is_old


def member(*spans, abstains=None):
    return Member("m", [Example("0", "abcdefghij", spans)], abstains=abstains)


def supports(*members, weights=None, **rules):
    [voted] = vote(members, weights, 0.05, **rules)
    return {span.key[:2]: span.score for span in (*voted.spans, *voted.candidates)}


def test_a_list_abstains_on_names_that_it_lacks_and_opposes_rivals_of_its_own():
    model = member(Span(0, 2, "x", 0.8), Span(3, 5, "x", 0.8), Span(6, 7, "x", 0.8))
    names = member(Span(3, 5, "x"), Span(6, 8, "x"), abstains="unlisted")
    assert supports(model, names) == {(0, 2): 0.8, (3, 5): 0.9, (6, 7): 0.4, (6, 8): 0.5}
    assert supports(model, names, nested=True)[6, 7] == 0.8
    stored = VotedModel(weights=(1, 1), threshold=0.05, hard=False, nested=False)
    assert stored.combine([model, names])[0].spans[0].score == 0.4


def test_lists_alone_outvote_each_other():
    lists = [member(Span(0, 2, "x"), abstains="unlisted"), member(abstains="unlisted")]
    assert supports(*lists) == supports(*lists, member(), weights=[1, 1, 0]) == {(0, 2): 0.5}


def test_least_squares_does_not_blame_a_list_for_the_names_that_it_lacks():
    gold = [Span(at, at + 1, "x") for at in range(8)]
    model = member(*(Span(span.start, span.end, "x", 0.7) for span in gold))
    shares = [
        least_squares_weights([model, member(Span(0, 1, "x", 1), abstains=kind)], [truth])[1]
        for truth in member(*gold).examples
        for kind in (None, "unlisted")
    ]
    assert shares[0] < shares[1]


def test_a_head_without_relations_abstains_on_them():
    subject = Span(0, 2, "x", 1.0)
    able = member(subject, Span(3, 5, "r", 0.8, subject), Span(6, 7, "x", 0.8))
    unable = member(subject, abstains="relations")
    assert supports(able, unable) == {(0, 2): 1, (3, 5): 0.8, (6, 7): 0.4}
