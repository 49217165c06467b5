import json
import math

import pytest

from runexp.errors import InputError
from runexp.io import json_text
from runexp.io.json_text import MAX_JSON_DEPTH, json_lines, json_values
from runexp.io.options import ReadOptions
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
        ('[\n,{"a": 1}]', "in:2: this is not valid JSON"),
        ('[\n{"a": 1 "b": 2}]', "in:2: this is not valid JSON"),
        ('[\n{"a": "\\ud83d"}]', "in:2: this is not valid JSON"),
        ('[\n{"a": ' + "1" * 5000 + "}]", "in:2: a number has too many digits"),
    ],
    ids=range(9),
)
def test_a_fault_is_cited_at_its_line(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(json_text, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(InputError, match=message):
        list(json_values(source_of(tmp_path, text)))


def test_large_integers_and_pythons_nan_are_read(tmp_path):
    [(_, record)] = json_values(
        source_of(tmp_path, json.dumps([{"id": 10**30 + 1, "x": math.nan}]))
    )
    assert record["id"] == 10**30 + 1 and math.isnan(record["x"])


def test_records_are_yielded_before_the_rest_is_read_and_a_bad_byte_is_cited(tmp_path):
    (tmp_path / "in").write_bytes(b'[{"a": 1},\n{"a": 2},\n{"a": "\xff"}]')
    values = json_values(Source(tmp_path / "in", ReadOptions(encoding="utf-8")))
    assert next(values) == (1, {"a": 1})
    with pytest.raises(InputError, match="in:3: this line is not UTF-8"):
        list(values)
