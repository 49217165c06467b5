import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from runexp.errors import InputError
from runexp.io.tags import SCHEMES, spans_to_tags, tags_to_spans
from runexp.records import Span

TAGS = st.lists(st.sampled_from(["O", *(f"{p}-{x}" for p in "BIESLUM" for x in ("a", "b-c"))]))


@given(TAGS)
def test_any_tags_are_read_as_seqeval_reads_them(tags):
    bioes = [tag.translate(str.maketrans("LUM", "ESI")) for tag in tags]
    expected = [(start, last + 1, label) for label, start, last in get_entities(bioes)]
    assert [span.key for span in tags_to_spans(tags)] == expected


@given(TAGS, st.sampled_from(SCHEMES))
def test_spans_survive_every_scheme(tags, scheme):
    spans = tags_to_spans(tags)
    assert tags_to_spans(spans_to_tags(spans, len(tags), scheme)) == spans


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("iob1", "I-a I-a I-a B-a I-b O"),
        ("iob2", "B-a I-a I-a B-a B-b O"),
        ("BIO", "B-a I-a I-a B-a B-b O"),
        ("bioes", "B-a I-a E-a S-a S-b O"),
        ("bilou", "B-a I-a L-a U-a U-b O"),
        ("bmes", "B-a M-a E-a S-a S-b O"),
    ],
)
def test_each_scheme_against_tags_worked_by_hand(scheme, expected):
    spans = [Span(4, 5, "b"), Span(0, 3, "a"), Span(3, 4, "a")]
    assert spans_to_tags(spans, 6, scheme) == expected.split()


def test_what_tags_cannot_say_is_refused():
    with pytest.raises(ValueError, match="overlap"):
        spans_to_tags([Span(0, 2, "a"), Span(1, 2, "b")], 2)
    with pytest.raises(ValueError, match="ends past"):
        spans_to_tags([Span(0, 3, "a")], 2)
    with pytest.raises(ValueError, match="not a tag"):
        tags_to_spans(["LOC"])
    with pytest.raises(InputError, match='Did you mean "bioes"'):
        spans_to_tags([], 1, "bioe")
