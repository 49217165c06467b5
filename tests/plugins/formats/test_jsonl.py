import logging

from runexp.api import Example, Span
from runexp.api.registry import installed
from runexp.data.files import read_examples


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
