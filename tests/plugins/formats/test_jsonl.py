import logging
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from runexp.api import Example, Span
from runexp.api.registry import installed
from runexp.io.files import read_examples, write_examples
from runexp.io.tokens import tokens_of


def test_ids_extra_keys_and_repairs(tmp_path, caplog):
    span = '{"start": 0, "end": 1, "label": "x", "colour": "red"}'
    path = tmp_path / "in"
    path.write_text(
        f'{{"id": "007", "text": "a B-x", "spans": [{span}, {span}]}}\n\n'
        '{"text": "b", "url": "u"}\n{"id": 9, "text": "", "spans": []}\n'
    )
    with caplog.at_level(logging.INFO, "runexp"):
        examples = list(read_examples(path, installed().formats()))
    assert examples == [
        Example("007", "a B-x", (Span(0, 1, "x"),)),
        Example("1", "b", None, extra={"url": "u"}),
        Example("9", "", ()),
    ]
    assert [example.line for example in examples] == [1, 3, 4]
    assert "repeated spans read once: 1" in caplog.text
    assert "other keys were ignored: 2" in caplog.text


@st.composite
def examples(draw):
    text = draw(st.text(st.characters(codec="utf-8") | st.sampled_from("😀 a"), min_size=1))
    edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=6, unique=True).map(sorted)
    span = st.builds(
        lambda at, label, score: Span(at[0], at[1], label, score),
        edges,
        st.sampled_from(["a", "B-x", "7", "地 点"]),
        st.none() | st.floats(0, 1),
    )
    spans = st.lists(span, max_size=3, unique_by=lambda span: span.key).map(tuple)
    return Example(
        id=draw(st.text(min_size=1, max_size=3)),
        text=text,
        spans=draw(st.none() | spans),
        candidates=draw(spans),
        tokens=draw(st.none() | edges.map(lambda at: tuple(zip(at[::2], at[1::2], strict=False)))),
        document=draw(st.none() | st.text(max_size=3)),
        extra=draw(st.dictionaries(st.sampled_from(["url", "meta"]), st.none() | st.text())),
    )


@settings(max_examples=40)
@given(written=st.lists(examples(), min_size=1, max_size=2))
def test_every_field_survives_writing_and_reading(tmp_path, written):
    write_examples(written, tmp_path / "out", installed().formats())
    read = read_examples(tmp_path / "out", installed().formats())
    assert [replace(e, tokens=tokens_of(e)) for e in read] == [
        replace(e, tokens=tokens_of(e)) for e in written
    ]
