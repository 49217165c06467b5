"""A span's subject counts, and stays with it, wherever spans are compared or changed."""

from dataclasses import replace

from project import vote
from runexp import Example, Span
from runexp.api import replace_mentions
from runexp.data.relabelling import relabel
from runexp.ensemble.members import Member
from runexp.evaluation.scoring import score
from runexp.records import is_nested

TEXT = "Ada, Bo left Elm"
ADA, BO, ELM = Span(0, 3, "PER"), Span(5, 7, "PER"), Span(13, 16, "LOC")


def origin(subject, score=None):
    return Span(13, 16, "origin", score, subject)


def record(*spans):
    return Example("0", TEXT, spans)


def voted(*members, threshold=0.5, **rules):
    named = [Member(str(index), [record(*spans)]) for index, spans in enumerate(members)]
    return {span.key: span.score for span in vote(named, None, threshold, **rules)[0].spans}


def test_the_right_object_of_the_wrong_subject_is_wrong():
    result = score([record(ADA, BO, origin(ADA))], [record(ADA, BO, origin(BO))])
    assert (result.correct, result.predicted, result.gold) == (2, 3, 3)


def test_relations_share_their_object_in_flat_data():
    spans = (ADA, BO, ELM, origin(ADA), origin(BO))
    assert not is_nested([record(*spans)])
    assert voted(spans, spans).keys() == {span.key for span in spans}


def test_a_relation_falls_with_its_subject():
    doubted = (replace(ADA, score=0.6), origin(ADA, 1.0))
    assert voted(doubted, doubted) == {ADA.key: 0.6, origin(ADA).key: 0.6}
    assert voted(doubted, doubted, threshold=0.7) == {}
    rival = Span(0, 7, "PER", 0.9)
    assert voted(doubted, [rival], threshold=0.2, nested=False).keys() == {rival.key}


def test_trimming_renaming_dropping_and_replacing_move_the_subject_too():
    loose = Span(0, 5, "PER")
    assert voted([loose, origin(loose)], trim=True).keys() == {ADA.key, origin(ADA).key}
    example = record(ADA, ELM, origin(ADA))
    [renamed] = relabel({"train": [example]}, {"PER": "who"}, ())["train"]
    assert renamed.spans[2].subject == renamed.spans[0] == Span(0, 3, "who")
    assert relabel({"train": [example]}, {}, ["PER"])["train"][0].spans == (ELM,)
    longer = Span(0, 5, "PER")
    assert replace_mentions(example, {ADA: "Cyrus"}).spans[2] == Span(
        15, 18, "origin", subject=longer
    )


def test_a_relation_conflicts_only_with_those_of_its_own_subject():
    people = [Span(at, at + 1, "PER") for at in range(16)]
    assert len(voted([*people, *map(origin, people)], nested=False)) == 32
