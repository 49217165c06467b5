import re
from dataclasses import replace

import pytest

from runexp.errors import InputError
from runexp.evaluation.alignment import align
from runexp.records import Example, Span


def records(ids, texts):
    pairs = enumerate(zip(ids, texts, strict=True), 1)
    return [Example(name, text, (), line=line) for line, (name, text) in pairs]


def tokenised(text, *spans):
    tokens = tuple(match.span() for match in re.finditer(r"\S+", text))
    return Example("0", text, spans, tokens=tokens)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("abc", "xyz"), ("cab", "zxy"), ("abc", "xyz")),
        (("012", "xyz"), ("201", "zxy"), ("012", "xyz")),
        (("012", "xyz"), ("abc", "xyz"), ("abc", "xyz")),
        (("abc", "xyz"), ("012", "xyz"), ("abc", "xyz")),
        (("012", "xyz"), ("123", "xyz"), ("123", "xyz")),
        (("012", "xyz"), ("201", "xyz"), ("201", "xyz")),
        (("aab", "xyz"), ("aab", "xyz"), ("aab", "xyz")),
    ],
)
def test_the_same_records_are_matched(first, second, expected):
    aligned = align([("one", records(*first)), ("two", records(*second))])
    assert aligned == [records(*expected)] * 2


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (("abc", "xyz"), ("ab", "xy"), r"two has 2 records, but one has 3.*lacks is one:3"),
        (("ab", "xy"), ("abc", "xyz"), r'extra one is two:3 \(record "c"\)'),
        (("abc", "xyz"), ("adc", "xyz"), r'two:2 \(record "d"\) has another id.*one:2'),
        (("012", "xyz"), ("0d2", "xyz"), r'two:2 \(record "d"\) has another id'),
        (("aab", "xyz"), ("aba", "xzy"), r"two:2 .* has another id"),
        (("abc", "xyz"), ("abc", "xYZ"), r'two:2 .* text "Y" where one:2 .* "y".*2 of 3 records'),
        (("abc", "xyz"), ("cab", "Zxy"), r'two:1 \(record "c"\) .* where one:3'),
        (("012", "xyz"), ("abc", "xzy"), r'two:2 .* text "z"'),
        (("012", "xyz"), ("01", "xz"), r'two has 2 records.*two:2 .* text "z"'),
    ],
)
def test_a_refusal_names_the_first_difference(first, second, message):
    with pytest.raises(InputError, match=message):
        align([("one", records(*first)), ("two", records(*second))])


def test_a_file_without_ids_does_not_hide_a_conflict_between_the_others():
    named = [(ids, records(ids, "xy")) for ids in ("01", "ab", "ac")]
    with pytest.raises(InputError, match=r"ac:2 .* has another id .* ab:2"):
        align(named)


def test_a_long_text_is_quoted_around_the_difference():
    one, two = (records("a", ["x" * 500 + word + "x" * 500]) for word in ("cat", "cut"))
    with pytest.raises(InputError, match=r'"\.\.\.x{19}cutx{18}\.\.\."'):
        align([("one", one), ("two", two)])


def test_spans_move_with_their_tokens(caplog):
    gold = tokenised("u r in NYC now")
    guess = tokenised("you are in NewYork now", Span(11, 18, "loc", 0.9))
    guess = replace(guess, candidates=(Span(8, 22, "loc", 0.1),))
    named = [("gold", [gold]), ("guess", [guess])]
    with pytest.raises(InputError, match="pass --align-by-position"):
        align(named)
    _, [moved] = align(named, by_position=True)
    assert (moved.text, moved.tokens) == (gold.text, gold.tokens)
    assert moved.spans == (Span(7, 10, "loc", 0.9),)
    assert moved.candidates == (Span(4, 14, "loc", 0.1),)
    assert "guess spells 3 tokens otherwise" in caplog.text


@pytest.mark.parametrize(
    ("guess", "message"),
    [
        (tokenised("you are here"), "has 3 tokens, but gold .* has 2"),
        (Example("0", "you", ()), "has 1 token, but"),
        (tokenised("you are", Span(0, 2, "a")), "inside a token"),
    ],
)
def test_what_cannot_be_aligned_by_position_is_refused(guess, message):
    with pytest.raises(InputError, match=message):
        align([("gold", [tokenised("u r")]), ("guess", [guess])], by_position=True)
