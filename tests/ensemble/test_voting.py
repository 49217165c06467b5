import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from project import vote
from runexp.ensemble.members import Member, check_weights
from runexp.ensemble.voting import fit_vote
from runexp.errors import InputError
from runexp.evaluation.scoring import score
from runexp.records import Example, Span

TEXT = "abcdefgh"


def member(name, *spans, candidates=(), labels=None, extra=None):
    return Member(name, [Example("0", TEXT, spans, candidates, extra=extra or {})], labels)


def keys(voted):
    return [span.key for span in voted[0].spans]


SPANS = st.lists(
    st.builds(
        lambda start, length, label, tenths: Span(start, start + length, label, tenths / 10),
        st.integers(0, 4),
        st.integers(1, 3),
        st.sampled_from("xy"),
        st.integers(1, 10),
    ),
    max_size=5,
)
BALLOTS = st.lists(st.tuples(SPANS, SPANS, st.integers(0, 3)), min_size=1, max_size=4).filter(
    lambda ballots: any(weight for _, _, weight in ballots)
)


def electorate(ballots):
    members = [member("m", *spans, candidates=tuple(near)) for spans, near, _ in ballots]
    return members, [weight for _, _, weight in ballots]


@given(BALLOTS, st.integers(0, 10), st.booleans(), st.booleans())
def test_the_vote_meets_its_definition_in_exact_arithmetic(ballots, tenths, hard, nested):
    members, weights = electorate(ballots)
    support = {}
    for spans, near, weight in ballots:
        given = spans if hard else spans + near
        for key in {span.key for span in given if weight}:
            best = 1 if hard else max(Fraction(str(s.score)) for s in given if s.key == key)
            support[key] = support.get(key, 0) + Fraction(best * weight, sum(weights))

    def conflict(a, b):
        a, b = set(range(*a[:2])), set(range(*b[:2]))
        return bool(a & b) and not (nested and (a <= b or b <= a))

    [voted] = vote(members, weights, tenths / 10, hard=hard, nested=nested)
    kept = {span.key for span in voted.spans}
    assert kept <= support.keys()
    for key, value in support.items():
        rivals = [other for other in kept - {key} if conflict(key, other)]
        if key in kept:
            assert value >= Fraction(tenths, 10) and not rivals
        else:
            assert value < Fraction(tenths, 10) or any(support[r] >= value for r in rivals)
    stored = {k: float(v) for k, v in support.items() if k in kept or v >= Fraction(1, 20)}
    assert {s.key: s.score for s in voted.spans + voted.candidates} == pytest.approx(stored)


@given(BALLOTS, st.data(), st.booleans())
def test_the_members_order_does_not_matter(ballots, data, hard):
    shuffled = data.draw(st.permutations(ballots))
    assert vote(*electorate(ballots), 0.3, hard=hard) == vote(*electorate(shuffled), 0.3, hard=hard)


@given(BALLOTS, SPANS, st.booleans())
def test_the_fitted_threshold_is_the_best_of_voting_at_each(ballots, truth, hard):
    members, weights = electorate(ballots)
    gold = [Example("0", TEXT, (*truth, *ballots[0][0][:2]))]
    f1 = {n: score(gold, vote(members, weights, n / 20, hard=hard)).f1 for n in range(1, 20)}
    best = min(f1, key=lambda n: (-f1[n], abs(n - 10), n))
    assert fit_vote(members, weights, "fit", gold=gold, hard=hard).threshold == best / 20


def test_fitting_refuses_gold_of_other_records():
    with pytest.raises(InputError, match=r"gold .* has the text"):
        fit_vote([member("a")], None, "fit", gold=[Example("0", "other", ())])


def test_a_near_miss_counts_unless_the_vote_is_hard():
    members = [member("a", Span(0, 2, "x", 0.9)), member("b", candidates=(Span(0, 2, "x", 0.3),))]
    assert vote(members, [1, 2], 0.5)[0].spans == (Span(0, 2, "x", 0.5),)
    assert keys(vote(members, [1, 2], 0.5, hard=True)) == []


def test_a_vote_of_votes_equals_one_vote_of_all():
    a, b = member("a", Span(0, 2, "x", 0.6)), member("b")
    c = member("c", Span(0, 2, "x"))
    inner = Member("ab", vote([a, b], None, 0.5))
    assert vote([inner, c], [2, 1], 0.5) == vote([a, b, c], None, 0.5)
    assert keys(vote([inner, c], [2, 1], 0.5)) == [(0, 2, "x")]


@pytest.mark.parametrize(
    ("winner", "loser"),
    [((1, 4, "y"), (0, 2, "x")), ((0, 2, "y"), (1, 3, "x")), ((0, 2, "x"), (0, 2, "y"))],
)
def test_a_tie_goes_to_the_longer_then_the_earlier_then_the_first_label(winner, loser):
    assert keys(vote([member("a", Span(*loser)), member("b", Span(*winner))], None, 0.5)) == [
        winner
    ]


def test_nesting_is_detected_only_from_what_a_voter_nests():
    outer, inner = Span(0, 4, "x"), Span(0, 2, "y")
    nests = member("a", outer, inner)
    flat = [member("b", outer, outer), member("c", inner)]
    assert keys(vote([nests, *flat], None, 0.5)) == [inner.key, outer.key]
    assert keys(vote([nests, *flat], None, 0.5, nested=False)) == [outer.key]
    assert keys(vote([nests, *flat], [0, 1, 1], 0.5)) == [outer.key]


def test_huge_weights_do_not_overflow():
    members = [member(name, Span(0, 2, "x")) for name in "ab"]
    assert keys(vote(members, [1e308, 1e308], 1)) == [(0, 2, "x")]


def test_only_keys_on_which_the_members_agree_are_carried():
    members = [member(name, extra={"source": "post", "model": name}) for name in "ab"]
    assert vote(members, None, 0.5)[0].extra == {"source": "post"}


@pytest.mark.parametrize(
    ("weights", "threshold", "warns"),
    [([1, 2], 0.5, True), ([1, 1], 0.5, False), ([1, 2], 0.7, False), ([1, 2], 1 / 3, False)],
)
def test_a_member_that_decides_alone_is_named(caplog, weights, threshold, warns):
    vote([member("a"), member("b")], weights, threshold)
    assert ("b can decide the vote alone" in caplog.text) == warns


def test_labels_that_no_other_member_uses_are_pointed_out(caplog):
    vote([member("a", Span(0, 2, "PER")), member("b", Span(0, 2, "person"))], None, 0.5)
    assert "a uses the labels PER, and none of the others' (person)" in caplog.text


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, 1], r"^has 3 values for 2 members \(bert, electra\)\."),
        ([1, math.nan], "^gives electra the weight nan"),
        ([math.inf, 1], "^gives bert the weight inf"),
        ([1, -1], "^gives electra the negative weight -1"),
        ([0, 0], "^is all zeros"),
    ],
)
def test_wrong_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        check_weights(weights, ["bert", "electra"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (member("b", Span(0, 1, "x", 1.5)), "b .* the score 1.5"),
        (member("b", candidates=(Span(0, 1, "x", math.nan),)), "b .* the score nan"),
        (member("b", candidates=(Span(0, 1, "x"),)), "b .* a candidate with no score"),
        (member("b", Span(0, 1, "z"), labels=("x",)), 'b .* uses the label "z"'),
        (Member("b", [Example("0", TEXT)]), "b .* is unlabelled"),
        (Member("b", [Example("0", "other", ())]), "b .* has the text"),
    ],
)
def test_an_unfit_member_is_refused(other, message):
    with pytest.raises(InputError, match=message):
        vote([member("a", labels=("y", "x")), other], None, 0.5)


@pytest.mark.parametrize("threshold", [-0.1, 3, math.nan])
def test_the_threshold_must_be_a_share(threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        vote([member("a")], None, threshold)
