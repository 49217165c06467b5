import logging

import pytest

from runexp.data import source as module
from runexp.data.source import Source
from runexp.errors import InputError


def source_of(tmp_path, content):
    path = tmp_path / "in.txt"
    path.write_bytes(content)
    return Source(path)


def test_lines_end_only_at_line_feeds_and_carriage_returns(tmp_path):
    source = source_of(tmp_path, "\ufeffa\u2028b\x0c\x85\r\nc\rd\n\ne".encode())
    expected = [(1, "a\u2028b\x0c\x85"), (2, "c"), (3, "d"), (4, ""), (5, "e")]
    assert list(source.lines()) == list(source.lines()) == expected


def test_a_byte_that_is_not_utf8_is_cited_at_its_own_line(tmp_path):
    source = source_of(tmp_path, "née\n".encode() * 5000 + b"caf\xe9\n")
    with pytest.raises(InputError, match=r"in\.txt:5001: .*UTF-8"):
        list(source.lines())


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_LINE_CHARACTERS", 4)
    with pytest.raises(InputError, match=r"in\.txt:2: the line is longer than 4"):
        list(source_of(tmp_path, b"four\nfives\n").lines())


def test_the_head_is_bounded_and_skips_leading_blank_lines(tmp_path):
    head = source_of(tmp_path, b"\n \n" + b"abc\n" * 100_000).head
    assert head == ("abc",) * (module.HEAD_CHARACTERS // 4)


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such file"), ("", "a folder")])
def test_what_is_not_a_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        list(Source(tmp_path / name).lines())


def test_each_kind_of_note_is_logged_once_with_its_count(tmp_path, caplog):
    source = source_of(tmp_path, b"")
    source.note("comments skipped", 3)
    source.note("comments skipped", 9)
    source.note("the file is odd", warn=True)
    with caplog.at_level(logging.INFO, "runexp"):
        source.log_notes()
    assert caplog.record_tuples == [
        ("runexp", logging.INFO, f"{source.path}: comments skipped: 2, first at line 3."),
        ("runexp", logging.WARNING, f"{source.path}: the file is odd."),
    ]
