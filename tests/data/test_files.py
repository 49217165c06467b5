import gzip
import subprocess
import sys
from types import SimpleNamespace

import pytest

from runexp.api.registry import installed
from runexp.data.inspection import inspect
from runexp.errors import InputError
from runexp.io.files import read_examples, write_examples
from runexp.io.formats import Claim
from runexp.io.options import ReadOptions
from runexp.records import Example


def lines_format(claim):
    return SimpleNamespace(
        claim=lambda source: claim,
        read=lambda source: (Example("", text, line=n) for n, text in source.lines()),
    )


@pytest.fixture
def path(tmp_path):
    (tmp_path / "in.jsonl").write_text("Elmford B-LOC\nfloods O\n")
    return tmp_path / "in.jsonl"


def test_content_decides_the_format_unless_one_is_named(path):
    formats = {**installed().formats(), "lines": lines_format(Claim.SHAPE)}
    assert [e.text for e in read_examples(path, formats)] == ["Elmford floods"]
    named = read_examples(path, formats, ReadOptions(format="lines"))
    assert [(e.id, e.line) for e in named] == [("0", 1), ("1", 2)]


def test_a_tie_no_match_and_a_mistyped_format_are_refused(path):
    with pytest.raises(InputError, match="fits a and b equally"):
        list(read_examples(path, {"a": lines_format(Claim.SHAPE), "b": lines_format(Claim.SHAPE)}))
    with pytest.raises(InputError, match=r"in\.jsonl:1: .*none of the known formats"):
        list(read_examples(path, {"a": lines_format(None)}))
    with pytest.raises(InputError, match='Did you mean "conll"'):
        list(read_examples(path, installed().formats(), ReadOptions(format="conl")))


def test_an_empty_file_is_refused(path):
    path.write_text("\n")
    with pytest.raises(InputError, match="empty"):
        list(read_examples(path, installed().formats()))


def test_a_failed_write_leaves_what_was_there(path):
    def failing():
        yield Example("0", "fine")
        raise InputError("broken")

    before = path.read_text()
    with pytest.raises(InputError, match="broken"):
        write_examples(failing(), path, installed().formats())
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == before
    assert write_examples([Example("0", "a"), Example("1", "b")], path, installed().formats()) == 2


def test_the_data_package_imports_nothing_heavy():
    code = "import sys, runexp.data.corpus, runexp.io.native; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "pandas", "pooch", "chardet", "runexp.api"} & set(loaded)


@pytest.mark.parametrize(("claim", "winner"), [(Claim.HEADER, "lines"), (Claim.DAMAGED, "conll")])
def test_the_strongest_claim_gets_the_file(path, claim, winner):
    formats = {**installed().formats(), "lines": lines_format(claim)}
    assert inspect(path, formats)["format"] == winner


def test_a_plugin_with_only_detect_is_told_what_to_do(path):
    old = SimpleNamespace(detect=lambda source: 1.0, read=lines_format(None).read)
    formats = {**installed().formats(), "old": old}
    with pytest.raises(InputError, match=r'"old" has no `claim.*Claim.GRAMMAR.*--format'):
        list(read_examples(path, formats))
    assert len(list(read_examples(path, formats, ReadOptions(format="old")))) == 2


def test_a_plugin_may_claim_binary_files_and_win_a_tie_by_extension(tmp_path):
    def binary(*extensions):
        def claim(source):
            with source.open() as file:
                return Claim.GRAMMAR if file.read(2) == b"\0\2" else None

        read = lambda source: iter([Example("", "inside")])  # noqa: E731
        return SimpleNamespace(BINARY=True, EXTENSIONS=extensions, claim=claim, read=read)

    (tmp_path / "in.b").write_bytes(b"\0\2\3\4")
    formats = {**installed().formats(), "a": binary(".a"), "b": binary(".b")}
    assert inspect(tmp_path / "in.b", formats)["format"] == "b"


def test_a_name_that_ends_in_gz_is_written_compressed(tmp_path):
    write_examples([Example("0", "青川")], tmp_path / "out.jsonl.gz", installed().formats())
    expected = '{"id": "0", "text": "青川"}\n'
    assert gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).decode() == expected
