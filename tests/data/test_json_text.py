import json

import pytest

from runexp.errors import InputError
from runexp.io import json_text
from runexp.io.json_text import MAX_JSON_DEPTH, json_lines, json_values
from runexp.io.source import Source


def source_of(tmp_path, text):
    (tmp_path / "in").write_text(text, "utf-8")
    return Source(tmp_path / "in")


@pytest.mark.parametrize("piece", [1, 7, 1000])
@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_streams_wherever_its_pieces_end(tmp_path, monkeypatch, piece, indent):
    monkeypatch.setattr(json_text, "_PIECE", piece)
    records = [{"text": "😀\n]" * n, "n": [-1.5e3, None, False]} for n in range(9)]
    lines = [2 + 8 * n if indent else 1 for n in range(9)]
    source = source_of(tmp_path, json.dumps(records, indent=indent))
    assert list(json_values(source)) == list(zip(lines, records, strict=True))


@pytest.mark.parametrize("parse", [json_lines, json_values])
def test_depth_is_limited(tmp_path, parse):
    def nested(depth):
        return source_of(tmp_path, "\n" + '{"a":' * depth + "1" + "}" * depth)

    assert len(list(parse(nested(MAX_JSON_DEPTH)))) == 1
    for depth in (MAX_JSON_DEPTH + 1, 100_000):
        with pytest.raises(InputError, match="in:2: the JSON nests too deeply, past 64"):
            list(parse(nested(depth)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2}', "in:3: this is not valid JSON"),
        ('[\n{"a": 1}\n{"a": 2}]', "in:3: this is not valid JSON"),
        ('[{\n"a":\noops}]', "in:3: this is not valid JSON"),
        ('[\n{"a": 1, "a": 2}]', 'in:2: .* key "a" twice'),
        ('[\n{"a": "' + "x" * 300_000 + '"}]', "in:2: the record is longer than 1,000"),
    ],
    ids=range(5),
)
def test_a_fault_is_cited_at_its_line(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(json_text, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(InputError, match=message):
        list(json_values(source_of(tmp_path, text)))
