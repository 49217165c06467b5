"""`predict` on documents, and `--long` on long texts."""

import csv
import json
import shutil
import sys

import openpyxl
import pytest
from pyarrow import parquet

import runexp
import tiny
from office import PICTURE, save_docx, save_pdf, typeset
from runexp.api.registry import installed
from runexp.io.files import read_examples

LONG = f"{'word ' * 300}near Oakby\nat 101 {'word ' * 300}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    (folder / "sub").mkdir()
    (folder / "a.txt").write_text("Left Oakby.\nRoom 101")
    save_docx(folder / "a.DOCX", "To Port Elm")
    (folder / "bad.docx").write_text("no archive")
    (folder / "none.txt").touch()
    save_pdf(folder / "part.pdf", typeset("Cover"), PICTURE, typeset("In Oakby today"))
    save_pdf(folder / "sub" / "scan.pdf", PICTURE)
    for name in ("~$a.docx", ".hidden.txt", "photo.png"):
        (folder / name).write_text("Oakby")
    return folder


def rows_of(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_each_file_has_a_row_and_a_bad_one_says_why(rules, cli, folder, tmp_path, name):
    status, _, message = cli("predict", rules, folder, "-o", tmp_path / name)
    rows = rows_of(tmp_path / name)
    assert [(row["file"], row["city"] or None, bool(row["problem"])) for row in rows] == [
        ("a.DOCX", "Port Elm", False),
        ("a.txt", "Oakby", False),
        ("bad.docx", None, True),
        ("none.txt", None, False),
        ("part.pdf", "Oakby", True),
        ("sub/scan.pdf", None, True),
    ]
    assert status == 1 and "3 of 6 documents" in message
    assert "photo.png" in message and "~$" not in message
    assert "page 2," in rows[4]["problem"] and "OCR" in rows[5]["problem"]


def test_each_span_has_its_file_page_and_context(rules, cli, folder, tmp_path):
    files = [folder / name for name in ("a.txt", "none.txt", "part.pdf", "sub")]
    assert cli("predict", rules, *files, "-o", tmp_path / "out.csv", "--long")[0] == 1
    rows = rows_of(tmp_path / "out.csv")
    assert [[row[name] for name in ("file", "page", "mention", "context")] for row in rows] == [
        ["a.txt", "", "Oakby", "Left Oakby. Room 101"],
        ["a.txt", "", "101", "Left Oakby. Room 101"],
        ["part.pdf", "3", "Oakby", "Cover In Oakby today"],
        ["sub/scan.pdf", "", "", ""],
    ]
    assert "text" not in rows[0] and "OCR" in rows[3]["problem"]


def test_an_unread_file_is_not_a_record_with_no_entities(rules, folder, tmp_path):
    with pytest.raises(runexp.RunError, match=r"bad\.docx"):
        runexp.predict(rules, [folder / "none.txt", folder / "bad.docx"], out := tmp_path / "out")
    empty, bad = tiny.read_lines(out)
    assert empty["spans"] == [] and "spans" not in bad and "damaged" in bad["problem"]
    with pytest.raises(runexp.RunError, match="1 of 2"):
        runexp.predict(rules, [folder / "a.DOCX", folder / "bad.docx"], out, to="conll")
    assert "Port\tB-city" in out.read_text()


@pytest.mark.parametrize(
    ("names", "words"),
    [(["sub/scan.pdf"], "no text layer"), (["a.txt", "lost.txt"], "no such file")],
)
def test_wrong_input_leaves_no_output(rules, cli, folder, tmp_path, names, words):
    status, _, message = cli("predict", rules, *map(folder.joinpath, names), "-o", tmp_path / "o")
    assert status == 2 and words in message and not any(tmp_path.iterdir())


def test_no_document_is_overwritten(rules, cli, folder):
    status, _, message = cli("predict", rules, folder, "-o", folder / "a.txt", "--overwrite")
    assert status == 2 and "is the input too" in message


def test_the_missing_extra_is_named(rules, cli, folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    status, _, message = cli("predict", rules, folder, "-o", tmp_path / "out.csv")
    assert status == 2 and 'extra "documents"' in message


def test_a_model_of_documents_reads_a_text_file_as_one(rules, folder, tmp_path):
    def count(model, **options):
        return runexp.predict(model, folder / "a.txt", tmp_path / "out.jsonl", options=options)

    assert (count(rules), count(rules, format="document")) == (2, 1)
    # A model that does not say is judged by its step's gold.
    step = shutil.copytree(rules, tmp_path / "step")
    tiny.write_lines(step / "gold" / "dev.jsonl", [{"text": "One\ntwo", "spans": []}])
    assert (count(step), count(step, format="text")) == (1, 2)
    alone = shutil.copytree(rules / "model", tmp_path / "alone")
    content = json.loads((alone / "runexp.json").read_text())
    (alone / "runexp.json").write_text(json.dumps(content | {"documents": True}))
    assert count(alone) == 1


def test_a_long_text_is_repeated_only_on_request(rules, tmp_path):
    file = tiny.write_lines(tmp_path / "in.jsonl", [{"text": "None"}, {"text": LONG}])
    runexp.predict(rules, file, out := tmp_path / "out.csv", long=True)
    first, _ = rows_of(out)
    assert "text" not in first and first["row"] == "2"
    assert first["context"] == f"{'word ' * 6}near Oakby at 101 {'word ' * 5}word"
    (note := tmp_path / "note.txt").write_text(LONG)
    for source, options in ((file, None), (note, {"format": "document"})):
        runexp.predict(rules, source, out, long=True, keep_text=True, options=options)
        [back] = read_examples(out, installed().formats())
        assert [back.text[span.start : span.end] for span in back.spans] == ["Oakby", "101"]
