import pytest

from runexp.data import encoding as module
from runexp.data.options import ReadOptions
from runexp.data.source import Source
from runexp.errors import InputError


def read(tmp_path, content, **options):
    (tmp_path / "in.txt").write_bytes(content)
    source = Source(tmp_path / "in.txt", ReadOptions(**options))
    return "".join(f"{line}\n" for _, line in source.lines()), source


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("青川市柳岸路00号\n", "gb18030"),
        ("白 B-x\n沙 I-x\n区 I-x\n东 O\n", "gb18030"),
        ("去岚山看雪，A区😀\n", "gb18030"),
        ("臺北市信義區松仁路7號\n", "gb18030"),
        ("臺北市信義區松仁路7號\n", "big5"),
        ("白 B-x\n沙 I-x\n區 I-x\n東 O\n", "big5"),
        ("café O\n", "windows-1252"),
        ("Müller größer Straße\n", "windows-1252"),
        ("“São João” – informação à Århus, 5 €\n", "windows-1252"),
        ("青川市柳岸路\n", "utf-16-le"),
        ("Elm B-x\n", "utf-16-be"),
        ("Århus 青川\n", "utf-8"),
    ],
)
def test_the_plausible_encoding_is_chosen_and_named(tmp_path, text, encoding):
    found, source = read(tmp_path, text.encode(encoding))
    assert (found, source.encoding) == (text, encoding)
    assert list(source.notes) == ([] if encoding == "utf-8" else [f"read as {encoding}"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_decides_and_is_dropped(tmp_path, encoding):
    assert read(tmp_path, "青川\r\n".encode(encoding))[0] == "青川\n"


def test_evidence_far_into_the_file_counts(tmp_path):
    text = "a" * (module.SAMPLE_BYTES - 2) + "\n" + "青川市\n"
    assert read(tmp_path, text.encode("gb18030"))[0] == text
    assert read(tmp_path, text.encode())[0] == text


def test_another_encoding_is_refused_until_it_is_named(tmp_path):
    text = "これはとうきょうのじゅうしょです\n"
    with pytest.raises(InputError, match=r"in\.txt: .*--encoding"):
        read(tmp_path, text.encode("shift_jis"))
    assert read(tmp_path, text.encode("shift_jis"), encoding="shift_jis")[0] == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("青川市\n白沙区\n".encode()[:-2], ":2: this line is not UTF-8"),
        ("青川市\n白沙区".encode("gb18030") + b"\xff\n", ":2: this line is not GB18030"),
        ("a\nb".encode("utf-16") + b"\n", ":2: this line is not UTF-16"),
        ("née\n".encode() + "café à\nnée\n".encode("cp1252"), ":2: this line is not UTF-8"),
        (b"PK\x03\x04\x14\0\0\0\x08\0\0\0!\0" + bytes(range(256)), "not a text file"),
    ],
)
def test_damage_is_cited_rather_than_read_in_another_encoding(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
