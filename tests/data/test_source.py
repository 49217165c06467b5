import gzip
import logging

import pytest

from runexp.errors import InputError
from runexp.io import source as module
from runexp.io.options import ReadOptions
from runexp.io.source import Source


def source_of(tmp_path, content):
    path = tmp_path / "in.txt"
    path.write_bytes(content)
    return Source(path)


def test_lines_end_only_at_line_feeds_and_carriage_returns(tmp_path):
    source = source_of(tmp_path, "\ufeffa\u2028b\x0c\x85\r\nc\rd\n\ne".encode())
    expected = [(1, "a\u2028b\x0c\x85"), (2, "c"), (3, "d"), (4, ""), (5, "e")]
    assert list(source.lines()) == list(source.lines()) == expected


def test_a_byte_that_is_not_utf8_is_cited_at_its_own_line(tmp_path):
    source = source_of(tmp_path, "née\n".encode() * 50_000 + b"caf\xe9\n")
    with pytest.raises(InputError, match=r"in\.txt:50001: .*UTF-8"):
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


def test_many_kinds_of_note_are_summarised_and_warnings_come_through(tmp_path):
    source = source_of(tmp_path, b"")
    for number in range(1000):
        source.note(f"note {number}")
    source.note("the last is grave", warn=True)
    notes = [note for _, note in source.report()]
    assert len(notes) == module.MAX_NOTES + 1
    assert notes[-2:] == ["the last is grave", "981 more kinds of note are not shown"]


def text_of(source):
    return "".join(line for _, line in source.lines(keep_ends=True))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("青川市柳岸路00号\n", "gb18030"),
        ("白 B-x\n沙 I-x\n区 I-x\n东 O\n", "gb18030"),
        ("臺北市信義區松仁路7號\n", "big5"),
        ("Müller größer Straße\n", "windows-1252"),
        ("ul. Łąkowa 14, Łódź\nul. Świętojańska 2, Wrocław\n", "iso-8859-2"),
        ("Işık Sokağı 3, Şişli\nDağ Caddesi 5, Beşiktaş, İstanbul\n", "windows-1254"),
        ("улица Садовая, дом 12\nпроспект Мира, дом 7\n", "koi8-r"),
        ("東京都港区の青い川通り三丁目です\n大阪府の北にある白い町です\n", "euc-jp"),
        ("青川市柳岸路\n", "utf-16-le"),
        ("Elm B-x\n", "utf-16-be"),
        *(("青川\r\n", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("1\x01青\x01O\n" * 9, "utf-8"),
        ("a +ZeVnLIqe- ~{b~}\n", "utf-8"),
        ("1\x01a\x02b\n" * 9, "utf-8"),
        ("a" * 300_000 + "\nÅrhus\n", "utf-8"),
        ("青川 B-x\n" * 20_000, "utf-16"),
        ("青川 B-x\n" * 20_000, "utf-16-le"),
        ("a" * 199_999 + "青川\n", "utf-8"),
    ],
    ids=lambda value: ascii(value[-12:]),
)
def test_the_encoding_is_detected_and_named(tmp_path, text, encoding):
    source = source_of(tmp_path, text.encode(encoding))
    assert text_of(source) == text
    assert bool(source.notes) == (not encoding.startswith("utf-8"))


def test_a_named_encoding_overrides_the_guess(tmp_path):
    (tmp_path / "in").write_bytes("é\n".encode())
    assert text_of(Source(tmp_path / "in", ReadOptions(encoding="latin-1"))) == "Ã©\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("青川市\n白沙区\n".encode()[:-2], ":2: this line is not UTF-8"),
        ("青川市\n".encode() * 50 + b"\xff\n" + "白沙区\n".encode(), "cannot be told.*--encoding"),
        (b"a" * 300_000 + "\n青川市\n".encode("gbk"), ":2: this line is not UTF-8.*--encoding"),
        ("a\nb".encode("utf-16") + b"\n", ":2: this line is not UTF-16"),
        (b"PK\x03\x04\x14\0\0\0\x08\0\0\0!\0" + bytes(range(256)), "cannot be told.*zip"),
        (gzip.compress(b"one\ntwo\n" * 99, mtime=0)[:-9], "gzip data is damaged or cut short"),
    ],
    ids=range(6),
)
def test_damage_is_cited(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        text_of(source_of(tmp_path, content))


def test_a_compressed_file_may_grow_only_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MIN_GROWTH_BYTES", 100_000)
    assert len(text_of(source_of(tmp_path, gzip.compress(b"a\n" * 50_000)))) == 100_000
    with pytest.raises(InputError, match="unpacks to over 100,000 bytes"):
        next(source_of(tmp_path, gzip.compress(b"a\n" * 50_001)).lines())


def test_a_guess_at_a_legacy_encoding_is_a_warning(tmp_path):
    source = source_of(tmp_path, "Müller größer Straße\n".encode("cp1252"))
    assert source.encoding == "windows-1252"
    [(level, note)] = source.report()
    assert level == logging.WARNING and "--encoding" in note
