from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runexp.errors import InputError
from runexp.io.native import read_native, to_record, write_native
from runexp.io.tokens import tokens_of
from runexp.records import Example, Span


@st.composite
def examples(draw):
    text = draw(st.text(min_size=1, max_size=12))
    edges = st.lists(st.integers(0, len(text)), min_size=2, unique=True).map(sorted)
    span = st.builds(
        lambda at, label, score: Span(at[0], at[1], label, score),
        edges,
        st.text(min_size=1, max_size=3),
        st.none() | st.floats(0, 1),
    )
    spans = st.lists(span, max_size=3).map(tuple)
    tokens = edges.map(lambda at: tuple(zip(at[::2], at[1::2], strict=False)))
    return Example(
        id=draw(st.text(max_size=3)),
        text=text,
        spans=draw(st.none() | spans),
        candidates=draw(spans),
        tokens=draw(st.none() | tokens),
        document=draw(st.none() | st.text(max_size=3)),
        extra=draw(st.dictionaries(st.sampled_from(["url", "meta"]), st.none() | st.text())),
    )


@given(example=examples())
def test_every_field_survives_the_file(tmp_path, example):
    write_native([example], tmp_path / "out.jsonl")
    [read] = read_native(tmp_path / "out.jsonl")
    assert replace(read, tokens=tokens_of(read)) == replace(example, tokens=tokens_of(example))


def test_the_documented_line(tmp_path):
    tokens = ((0, 1), (1, 2), (2, 3), (3, 4))
    example = Example("7", "白沙区东", (Span(0, 3, "district", 0.98),), tokens=tokens)
    write_native([example, Example("8", "a\u2028b")], tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text("utf-8").splitlines() == [
        '{"id": "7", "text": "白沙区东", "spans": '
        '[{"start": 0, "end": 3, "label": "district", "score": 0.98}]}',
        '{"id": "8", "text": "a\\u2028b"}',
    ]


def test_an_extra_field_cannot_displace_one_of_ours():
    with pytest.raises(InputError, match='"spans"'):
        to_record(Example("0", "a", extra={"spans": 1}))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("[1]", "JSON object"),
        ('{"text": 3}', "needs a string"),
        ('{"text": "\\ud83d"}', "half of a character"),
        ('{"text": "a", "id": [1]}', '"id" must be'),
        ('{"text": "a", "spans": {}}', "must be a list"),
        ('{"text": "a", "spans": [[0, 1, "x"]]}', "not a span"),
        ('{"text": "a", "spans": [{"start": false, "end": 1, "label": "x"}]}', "not a span"),
        ('{"text": "a", "spans": [{"start": 1, "end": 1, "label": "x"}]}', "empty"),
        ('{"text": "a", "spans": [{"start": 0, "end": 1, "label": "x", "score": NaN}]}', "finite"),
        ('{"text": "ab", "token_offsets": [[0, 2], [1, 2]]}', "without overlap"),
        pytest.param("[" * 100_000, "too deeply", id="deep"),
    ],
)
def test_a_wrong_record_is_cited_by_line(tmp_path, line, cause):
    (tmp_path / "in.jsonl").write_text('{"text": ""}\n\n' + line)
    with pytest.raises(InputError, match=rf"in\.jsonl:3: .*{cause}"):
        read_native(tmp_path / "in.jsonl")
