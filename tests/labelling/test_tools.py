"""Tasks for Label Studio and doccano, and what the tools give back."""

import json
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runexp import Example, Span
from runexp.api.registry import installed
from runexp.io.files import read_examples, write_examples

TEXT = "😀 Ada\r\nleft Port Elm 𠮷\r\n<b>"
ADA, PORT = Span(2, 5, "PER"), Span(12, 20, "LOC")
SPANS = (ADA, Span(12, 16, "A&B"), PORT, Span(12, 20, "left", subject=ADA), Span(21, 22, "PER"))


def exported(file, tool):
    """As the tool gives it back, with ids of its own."""
    if tool == "doccano":
        records = map(json.loads, file.read_text("utf-8").split("\n")[:-1])
        return "".join(f"{json.dumps({'id': 70 + n, **r})}\n" for n, r in enumerate(records))
    return json.dumps([{"id": 70 + n, **t} for n, t in enumerate(json.loads(file.read_bytes()))])


def round_trip(examples, tool, folder):
    formats, file = installed().formats(), folder / "tasks.json"
    write_examples(examples, file, formats, tool)
    (folder / "back.json").write_text(exported(file, tool))
    for path in (file, folder / "back.json"):
        assert list(map(essence, read_examples(path, formats))) == list(map(essence, examples))
    return file


def essence(example):
    return example.id, example.text, (example.spans and sorted(s.key for s in example.spans)) or ()


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
@pytest.mark.parametrize(
    "spans", [SPANS, SPANS[:3], (Span(0, len(TEXT), "urgent"), Span(0, len(TEXT), "late"))]
)
def test_spans_survive_emoji_crlf_nesting_relations_and_classes(tool, spans, tmp_path, caplog):
    round_trip([Example("007", TEXT, spans), Example("b", "Rain", ())], tool, tmp_path)
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
@settings(max_examples=40)
@given(words=st.lists(st.sampled_from(["a", "😀", "青", "\r\n", " "]), max_size=8), data=st.data())
def test_any_place_survives(tool, words, data, tmp_path):
    text = f"x{''.join(words)}y."
    edges = st.sampled_from([at for at in range(len(text) - 1) if not text[at].isspace()])
    start, last = sorted([data.draw(edges), data.draw(edges)])
    round_trip([Example("1", text, (Span(start, last + 1, "X"),))], tool, tmp_path)


def test_each_tool_gets_its_own_offsets_and_label_studio_its_config(tmp_path):
    [task] = json.loads(
        round_trip([Example("1", TEXT, SPANS)], "label-studio", tmp_path).read_bytes()
    )
    assert task["annotations"][0]["result"][2]["value"]["start"] == 12
    config = ElementTree.parse(tmp_path / "tasks.config.xml")
    assert [tag.get("value") for tag in config.iter("Label")] == ["A&B", "LOC", "PER"]
    assert [tag.get("value") for tag in config.iter("Relation")] == ["left"]
    record = json.loads(round_trip([Example("1", TEXT, (ADA,))], "doccano", tmp_path).read_bytes())
    assert record["label"] == [[3, 6, "PER"]]


def test_a_models_spans_are_predictions_which_never_pass_for_labels(tmp_path):
    formats, file = installed().formats(), tmp_path / "tasks.json"
    write_examples([Example("1", TEXT, (Span(2, 5, "PER", 0.9),))], file, formats, "label-studio")
    assert json.loads(file.read_bytes())[0]["predictions"][0]["result"][0]["score"] == 0.9
    assert [example.spans for example in read_examples(file, formats)] == [None]


@pytest.mark.parametrize(
    "offsets", [[(11, 22), (24, 29)], [(10, 21), (22, 27)]], ids=["default", "grapheme mode"]
)
def test_doccano_gets_crlf_as_two_and_is_read_by_the_evidence(offsets, tmp_path):
    text, spans = "Ada Quill\r\n12 Elm Road\r\nOakby", (Span(11, 22, "x"), Span(24, 29, "x"))
    record = json.loads(round_trip([Example("1", text, spans)], "doccano", tmp_path).read_bytes())
    assert record["label"] == [[11, 22, "x"], [24, 29, "x"]]
    file = round_trip([Example("1", text, ())], "doccano", tmp_path)
    labelled = json.loads(file.read_bytes()) | {"label": [[*place, "x"] for place in offsets]}
    file.write_text(json.dumps(labelled))
    assert [example.spans for example in read_examples(file, installed().formats())] == [spans]


def test_fields_survive_doccanos_table_and_its_own_names(tmp_path):
    formats, file = installed().formats(), tmp_path / "tasks.jsonl"
    examples = [
        Example("1", TEXT, (ADA,), document="d", extra={"n": 3, "data": "mine", "label": "old"}),
        Example("2", "Rain", (), extra={"n": None, "remark": ""}),
    ]
    write_examples(examples, file, formats, "doccano")
    # doccano imports through one DataFrame, and exports the text as "data", under the fields.
    rows = pd.DataFrame(map(json.loads, file.read_text("utf-8").splitlines())).to_dict("records")
    rows = [{"id": 9, "data": row.pop("text"), **row} for row in rows]
    lines = (json.dumps({"text": row.pop("data"), **row}, allow_nan=False) for row in rows)
    file.write_text("\n".join(lines))
    assert list(read_examples(file, formats)) == examples
