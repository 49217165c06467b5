"""What is removed, given a model's spans, and how the threshold is fitted."""

import pytest

from runexp import Example, Span
from runexp.records import Unknown
from runexp.redaction.exposure import fit_threshold, measure, with_masks
from runexp.redaction.masks import StandIns, find_masks, removals


def span(text, mention, score=0.9, label="X"):
    return Span(text.index(mention), text.index(mention) + len(mention), label, score)


def redacted(example, threshold=0.05, numbered=False):
    [masks] = find_masks([example])
    return StandIns(numbered).replace(example.text, removals(example.text, masks, threshold))


@pytest.mark.parametrize(
    ("text", "mention", "expected"),
    [
        ("Zoë Lindqvist met ZOE\nLINDQVIST.", "Zoë Lindqvist", "[X] met [X]."),
        ("Bo Lindqvist: Mr Lindqvist's son, Bo", "Bo Lindqvist", "[X]: Mr [X]'s son, [X]"),
        ("Bo Lindqvist <b.lindqvist7@x.org>", "Bo Lindqvist", "[X] <[X]>"),
        ("Ann Lee, AnnLee, annlee, Ａｎｎ", "Ann Lee", "[X], [X], [X], [X]"),
        ("Ann saw the Annual plan, an n", "Ann", "[X] saw the Annual plan, an n"),
        ("Will Rose will come", "Will Rose", "[X] will come"),
        ("Aged 53 years, 53 kg for years", "53 years", "Aged [X], 53 kg for years"),
        ("Call 600123456 or 600 12 34 56.", "600123456", "Call [X] or [X]."),
        ("No: 28-20943/7, 1,250.", "20943", "No: [X], 1,250."),
        ("Mrs Lee-Parker left", "Lee-Par", "Mrs [X] left"),
        ("张伟说张伟在家", "张伟", "[X]说[X]在家"),
        ("Ada Quill, Qu\xadill, QU-\nILL", "Ada Quill", "[X], [X], [X]"),
        ("Y\u0131lmaz Bjørn, Bjorn or YILMAZ", "Y\u0131lmaz Bjørn", "[X], [X] or [X]"),
        ("ada de lee met lee de facto", "ada de lee", "[X] met [X] de facto"),
        ("すずきはずっと", "すずき", "[X]はずっと"),
        ("Sex: H. Vitamin H", "H", "Sex: [X]. Vitamin H"),
    ],
)
def test_a_mention_takes_its_repeats_and_the_rest_of_its_word(text, mention, expected):
    assert redacted(Example("1", text, (span(text, mention),))) == expected


def test_near_misses_are_joined_to_the_spans_that_they_overlap():
    text = "see ana de luz and bo now"
    near = span(text, "de luz", 0.1), span(text, "bo", 0.06)
    example = Example("1", text, (span(text, "ana de", 0.3, "PER"),), near)
    assert redacted(example) == "see [PER] and [X] now"
    assert redacted(example, 0.5) == "see [PER] luz and bo now"


def test_a_relation_loses_its_subject_too():
    example = Example("1", "Ada met Bo", (Span(8, 10, "met", subject=Span(0, 3, "PER")),))
    assert redacted(example) == "[PER] met [met]"


def test_what_the_model_did_not_answer_for_is_removed():
    example = Example("1", "Fine. Bo left.", (), unknown=(Unknown(6, 14),))
    assert redacted(example, numbered=True) == "Fine. [unread]"


def test_a_mention_keeps_its_number_and_a_bridge_keeps_both():
    text = "Ada and Bob, then ADA"
    spans = span(text, "Ada"), span(text, "Bob")
    example = Example("1", text, spans, (span(text, "Ada and Bob", 0.1),))
    assert redacted(example, numbered=True) == "[X 1] [X 2], then [X 1]"


def test_dates_with_the_same_digits_have_their_own_numbers():
    text = "1/12/2020, 11/2/2020, 1-12-2020"
    example = Example("1", text, (span(text, "1/12/2020"), span(text, "11/2/2020")))
    assert redacted(example, numbered=True) == "[X 1], [X 2], [X 1]"


def test_the_threshold_is_the_lowest_that_removes_little_else():
    text = f"ada met bob in {'a long story ' * 3}"
    gold = Example("1", text, (span(text, "ada"), span(text, "bob")))
    near = span(text, "bob", 0.15), span(text, "long story a", 0.07)
    documents = list(with_masks([(gold, Example("1", text, (span(text, "ada"),), near))]))
    assert fit_threshold(documents) == 0.1
    strict, fitted, loose = (measure(documents, threshold) for threshold in (0.5, 0.1, 0.05))
    assert (strict.exposed_entities, strict.entities, strict.exposed_documents) == (1, 2, 1)
    assert (fitted.exposed_documents, fitted.other_removed, fitted.other) == (0, 0, len(text) - 6)
    assert loose.other_removed >= len("long story a")
