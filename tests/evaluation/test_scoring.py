import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from runexp.errors import InputError
from runexp.evaluation.scoring import score
from runexp.records import Example, Span

TAG = st.sampled_from(["O", "B-a", "I-a", "B-b", "I-b"])
SENTENCES = st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), max_size=5)


def from_tags(tags):
    spans = tuple(Span(start, last + 1, label) for label, start, last in get_entities(tags))
    return Example("0", "x" * len(tags), spans)


@given(SENTENCES)
def test_scores_equal_seqevals(sentences):
    # seqeval cannot report on data with no entity at all.
    sentences = [*sentences, [("B-a", "O")]]
    gold, guess = ([[pair[side] for pair in pairs] for pairs in sentences] for side in (0, 1))
    report = classification_report(gold, guess, output_dict=True, zero_division=0)
    result = score(list(map(from_tags, gold)), list(map(from_tags, guess)))
    ours = {**result.labels, "micro avg": result}
    assert ours.keys() == report.keys() - {"macro avg", "weighted avg"}
    for label, counts in ours.items():
        expected = [report[label][key] for key in ("precision", "recall", "f1-score", "support")]
        assert [counts.precision, counts.recall, counts.f1, counts.gold] == pytest.approx(expected)


def test_a_repeated_span_counts_once_and_a_candidate_not_at_all():
    gold = Example("0", "abcd", (Span(0, 2, "a"), Span(0, 2, "a"), Span(2, 4, "a")))
    guess = Example("0", "abcd", (Span(0, 2, "a", 0.9), Span(0, 2, "a")), (Span(2, 4, "a", 0.4),))
    counts = {"precision": 1, "recall": 0.5, "f1": 2 / 3, "correct": 1, "predicted": 1, "gold": 2}
    assert score([gold], [guess]).to_json() == {**counts, "labels": {"a": counts}}


def test_no_entities_scores_zero_but_no_labels_is_refused():
    empty, unlabelled = Example("7", "abc", ()), Example("7", "abc")
    assert score([empty], [empty]).f1 == 0
    with pytest.raises(InputError, match=r'gold \(record "7"\) is unlabelled'):
        score([unlabelled], [empty])
    with pytest.raises(InputError, match=r'predictions \(record "7"\) is unlabelled'):
        score([empty], [unlabelled])
    with pytest.raises(InputError, match="predictions for 1 record, but the gold data has 2"):
        score([empty, empty], [empty])
