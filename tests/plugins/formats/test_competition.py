from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runexp.api import Example, InputError, Span
from runexp.api.registry import installed
from runexp.io.files import read_examples, write_examples

CHARACTERS = st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from(' \t"{,')


@st.composite
def flat_examples(draw):
    text = draw(st.text(CHARACTERS, max_size=8))
    cuts = sorted(draw(st.sets(st.integers(0, len(text)))))
    labels = st.sampled_from([None, "a", "b-c", "地点"])
    spans = tuple(Span(*at, label) for at in pairwise(cuts) if (label := draw(labels)))
    return draw(st.text(CHARACTERS, min_size=1, max_size=3)), text, spans


@given(records=st.lists(flat_examples(), min_size=1, max_size=4), labelled=st.booleans())
def test_ids_texts_and_spans_survive_writing_and_reading(tmp_path, records, labelled):
    examples = [Example(name, text, spans if labelled else None) for name, text, spans in records]
    write_examples(examples, tmp_path / "out", installed().formats(), "competition")
    assert list(read_examples(tmp_path / "out", installed().formats())) == examples


def test_the_submission_line(tmp_path):
    example = Example("7", "白沙区 东", (Span(0, 3, "district"), Span(4, 5, "assist")))
    write_examples([example], tmp_path / "out", installed().formats(), "competition")
    tags = "B-district I-district E-district O S-assist"
    assert (tmp_path / "out").read_text("utf-8") == f"7\x01白沙区 东\x01{tags}\n"


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (Example("7", "ab", (Span(0, 2, "x"), Span(1, 2, "y"))), "overlap"),
        (Example("7", "ab", (Span(0, 2, "x y"),)), "has a space"),
        (Example("7", "a\nb", ()), "line end"),
        (Example("7", "ab"), "unlabelled"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(tmp_path, example, cause):
    with pytest.raises(InputError, match=f"record 7 .*{cause}"):
        examples = [Example("0", "a", ()), example]
        write_examples(examples, tmp_path / "out", installed().formats(), "competition")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "cause"),
    [("2\x01ab\x01O", "characters number 2"), ("2\x01ab", "no tags"), ("2ab", "has 0 of")],
)
def test_a_wrong_line_is_cited(parse, line, cause):
    with pytest.raises(InputError, match=f"in:2: .*{cause}"):
        parse(f"1\x01a\x01O\n{line}\n")
