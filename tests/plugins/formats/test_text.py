import pytest

from runexp.api import InputError


@pytest.mark.parametrize(
    "content",
    [
        "青川市柳岸路00号\n\n白沙区东\n",
        "12 Elm St, Port Elm\n3 Bolt Rd, Elmford\n",
        "So it goes\ntext, sound and images\n[photo] Elmford floods\nNo U-turn\n",
    ],
)
def test_each_line_is_an_unlabelled_record(parse, content):
    assert parse(content) == [(line, None) for line in content.splitlines()]


@pytest.mark.parametrize(
    "content",
    [
        'ext": "a", "spans": []}\n{"text": "b"}\n',
        'Exported on Friday\n{"text": "b"}\n',
        "{'text': 'a'}\n",
        "[" * 99 + "\n",
        '[("Elm", {"entities": [(0, 3, "x")]})]\n',
        "Port B_LOC\nElm I_LOC\nis O\n",
        "Port/B-LOC Elm/I-LOC is/O wet/O\n",
        "Port 1\nElm 2\nis 0\n\nIt 0\nis 0\nwet 0\n",
        "Port,B-LOC\nElm,I-LOC\n",
        "O\tis\nB-LOC\tElm\n",
        "1\t青川市\n2\t白沙区\n",
        "1青川市\n2白沙区\n3\x01白沙区东\n",
        "Port Elm,\"[[0, 8, 'x']]\"\n",
    ],
)
def test_a_damaged_file_of_another_format_is_not_swallowed(parse, content):
    with pytest.raises(InputError, match=r"in:\d"):
        parse(content)
    assert len(parse(content, format="text")) == content.count("\n")


def test_blank_lines_after_the_last_text_are_not_records(parse, caplog):
    assert parse("Elmford floods\n\n \n") == [("Elmford floods", None)]
    assert "after the last text, skipped: 2" in caplog.text
