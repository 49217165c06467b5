"""`runexp redact` on texts, sheets and folders."""

import datetime
import io
import json
import shutil
import sys
import zipfile

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.workbook.defined_name import DefinedName

import runexp
import tiny
from office import PICTURE, save_docx, save_pdf, typeset
from runexp.redaction.fitting import predict_widely


@pytest.fixture(scope="module")
def model(rules):
    return runexp.load(rules)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes().decode() for file in files}


def test_one_text_a_list_and_standard_input(rules, model, cli, monkeypatch):
    assert cli("redact", rules, "--text", "Oakby 101")[:2] == (0, "[city] [code]\n")
    result = runexp.redact(model, ["Port Elm or Oakby", "", "Oakby"], replace_with="number")
    assert result.texts == ["[city 1] or [city 2]", "", "[city 2]"]
    assert result.replaced == {"city": 3}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"In Oakby\n")))
    assert cli("redact", rules, "-")[:2] == (0, "In [city]\n")


def test_a_text_file_keeps_its_lines_and_is_one_document(model, tmp_path):
    (file := tmp_path / "in.txt").write_bytes(b"To Port Elm\r\n\r\nPORT\r\nELM, then\r\n")
    runexp.redact(model, file, out := tmp_path / "out.txt")
    assert out.read_bytes() == b"To [city]\r\n\r\n[city]\r\n[city], then\r\n"


def test_a_folder_gives_text_files_with_the_same_stems(rules, cli, tmp_path):
    (folder := tmp_path / "in" / "sub").mkdir(parents=True)
    save_docx(folder / "a.docx", "In Oakby")
    save_pdf(folder / "a.pdf", typeset("Room 101"))
    save_pdf(folder / "scan.pdf", PICTURE)
    (folder.parent / "oakby.TXT").write_text("Oakby")
    (folder.parent / "oakby.ann").write_text("T1\tcity 0 5\tOakby\n")
    # The second run may replace what the first wrote.
    for _ in range(2):
        status, _, message = cli("redact", rules, folder.parent, "-o", tmp_path / "out")
        assert status == 1 and "scan.pdf" in message and "oakby.ann" in message
    assert "oakby.TXT is written as [city].txt" in message
    assert contents(tmp_path / "out") == {
        "[city].txt": "[city]",
        "sub/a.docx.txt": "In [city]",
        "sub/a.pdf.txt": "Room [code]",
    }
    (tmp_path / "out" / "[city].txt").write_text("my corrections")
    assert cli("redact", rules, folder.parent, "-o", tmp_path / "out")[0] == 2


def test_a_name_that_is_wrapped_over_two_lines_is_found(model, tmp_path):
    (file := tmp_path / "in.txt").write_text("To Port\nElm today")
    runexp.redact(model, file, out := tmp_path / "out.txt")
    assert out.read_text() == "To [city]\n[city] today"


def test_the_names_of_files_and_folders_lose_what_was_removed(model, tmp_path):
    texts = {"Oakby/a": "In Oakby", "Oakby/b": "None", "Port Elm/a": "To Port Elm"}
    texts |= {"elm": "Port Elm", "oakby bills": "Paid", "room 101": "Empty"}
    for name, text in texts.items():
        (file := tmp_path / "in" / f"{name}.txt").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    runexp.redact(model, tmp_path / "in", tmp_path / "out")
    assert contents(tmp_path / "out") == {
        "[city]/a.txt": "In [city]",
        "[city]/b.txt": "None",
        "[city] (2)/a.txt": "To [city]",
        "[city] (3).txt": "[city]",
        "[city] bills.txt": "Paid",
        "room 101.txt": "Empty",
    }


def test_an_older_copy_is_not_left_beside_the_new_one(model, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (file := folder / "Oakby.txt").write_text("Draft")
    runexp.redact(model, folder, out := tmp_path / "out")
    file.write_text("In Oakby")
    with pytest.raises(runexp.InputError, match=r"also holds Oakby\.txt"):
        runexp.redact(model, folder, out)
    assert contents(out) == {"Oakby.txt": "Draft"}
    runexp.redact(model, folder, out, overwrite=True)
    assert contents(out) == {"Oakby.txt": "Draft", "[city].txt": "In [city]"}


def test_headers_lose_whole_mentions_and_document_zero_is_one(model, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Document", "text", "Oakby sales", "Port"])
    book.active.append([0, "Oakby, Port Elm", 1, "Port"])
    book.active.append([0, "Elm again", 3, 4])
    book.save(file := tmp_path / "in.xlsx")
    runexp.redact(model, file, out := tmp_path / "out.jsonl")
    second = {"Document": 0, "text": "[city] again", "[city] sales": 3, "Port": 4}
    assert tiny.read_lines(out)[1] == second


def test_a_workbook_is_written_anew_and_holds_nothing_removed(model, tmp_path, caplog):
    book, day = openpyxl.Workbook(), datetime.datetime(2024, 2, 29)
    sheet = book.active
    sheet.append(["text", "copy", "room", "when", "City", "note"])
    sheet.append(["To Oakby, 101", "OAKBY_7", 101, day, "Oakby", "Port Elm"])
    sheet.append(["From Ashwick", "=A2", 202, None, "Ashwick", "fine"])
    sheet.title = book.properties.title = book.properties.creator = "Oakby"
    sheet["A2"].comment, sheet["B2"].hyperlink = Comment("Oakby", "Oakby"), "http://oakby.test"
    book.defined_names["Oakby"] = DefinedName("Oakby", attr_text='"Oakby"')
    book.create_sheet("hidden").append(["Oakby"])
    book["hidden"].sheet_state = "hidden"
    book.save(file := tmp_path / "in.xlsx")
    runexp.redact(model, file, out := tmp_path / "out.xlsx", columns=["note"])
    assert list(openpyxl.load_workbook(out).active.values)[1:] == [
        ("To [city], [code]", "[city]", "[code]", day, "[city]", "[city]"),
        ("From [city]", None, 202, None, "[city]", "fine"),
    ]
    with zipfile.ZipFile(out) as archive:
        assert not [name for name in archive.namelist() if b"oakby" in archive.read(name).lower()]
    assert "row: copy, room, when." in caplog.text and "Oakby" not in caplog.text
    assert "formulas with no stored result" in caplog.text


def test_a_csv_file_keeps_its_separator_and_loses_its_title(model, tmp_path):
    (file := tmp_path / "in.csv").write_text("Oakby orders\nid;text\n007;In Oakby\n\n008;=1\n")
    runexp.redact(model, file, out := tmp_path / "out.csv")
    assert out.read_text("utf-8-sig") == "id;text\n007;In [city]\n\n008;[sum]\n"


def test_records_lose_their_labels_and_share_their_documents_names(model, tmp_path):
    spans = [{"start": 3, "end": 11, "label": "city", "text": "Port Elm"}]
    records = [
        {"id": "a", "text": "To Port Elm", "spans": spans, "document": "d", "old": spans},
        {"id": "b", "text": "Elm again", "spans": [], "document": "d"},
        {"id": "c", "text": "Elm trees", "spans": [], "document": "e"},
    ]
    runexp.redact(model, tiny.write_lines(tmp_path / "in.jsonl", records), out := tmp_path / "out")
    assert tiny.read_lines(out) == [
        {"id": "a", "text": "To [city]", "document": "d"},
        {"id": "b", "text": "[city] again", "document": "d"},
        {"id": "c", "text": "Elm trees", "document": "e"},
    ]


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("in/a.txt", "in/a.txt"),
        ("in/a.txt", "linked/a.txt"),
        ("in/a.txt", "hard.txt"),
        ("in", "in"),
        ("in", "in/new"),
        ("in", "alias"),
        ("in", "linked"),
        ("linked", "in"),
    ],
)
def test_the_input_is_never_written_over(model, tmp_path, given, output):
    for name in ("in", "linked"):
        (tmp_path / name).mkdir()
    (file := tmp_path / "in" / "a.txt").write_text("Oakby")
    (tmp_path / "linked" / "a.txt").symlink_to(file)
    (tmp_path / "hard.txt").hardlink_to(file)
    (tmp_path / "alias").symlink_to(file.parent)
    with pytest.raises(runexp.InputError, match="is the input too"):
        runexp.redact(model, tmp_path / given, tmp_path / output, overwrite=True)
    assert contents(file.parent) == {"a.txt": "Oakby"}


@pytest.mark.parametrize(
    ("output", "options", "words"),
    [
        ("out.docx", {}, "Name it .txt"),
        ("out.csv", {"columns": ["texts"]}, 'Did you mean "text"'),
        ("out.txt", {"replace_with": "numbers"}, 'Did you mean "number"'),
        (None, {}, "list of texts"),
    ],
)
def test_wrong_input_leaves_no_file(model, tmp_path, output, options, words):
    (file := tmp_path / "in.txt").write_text("Oakby")
    with pytest.raises(runexp.InputError, match=words):
        runexp.redact(model, file, output and tmp_path / output, **options)
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("name", ["onnx", "vote"])
def test_a_low_threshold_reaches_fainter_spans_than_predict_keeps(released, name):
    model, texts = runexp.load(released / name), [record["text"] for record in tiny.records(20)]

    def faintest(examples):
        return min(span.score for example in examples for span in example.candidates)

    assert faintest(predict_widely(model.predictor, model.predict(texts))) < 0.02
    assert faintest(model.predict(texts)) >= 0.05


def test_a_classifier_is_refused(released):
    with pytest.raises(runexp.InputError, match="classifies"):
        runexp.redact(released / "classes", ["Bo"])


def test_the_exposure_is_that_of_test_and_goes_with_an_export(cli, tmp_path):
    def record(text):
        return {"text": text, "spans": [{"start": 3, "end": len(text), "label": "city"}]}

    data = {
        "dev": [record("In Oakby")],
        "test": [record(f"To {n}") for n in ("Oakby", "Oakby Bay")],
    }
    manifest = {"name": "a", "models": {"b": {"lexicon": {"city": ["Oakby"]}}}}
    runexp.run(manifest, data=data, results=tmp_path)
    step, figures = tmp_path / "a" / "b", "1 of 2 entities (50.0%) exposed"
    runexp.export(step, export := tmp_path / "export")
    assert figures in cli("redact", step, "--text", "Bo")[2]
    assert figures in cli("redact", export, "--text", "Bo")[2]
    assert "Bay" not in json.dumps(contents(export))
    assert runexp.redact(export, ["Bo"], threshold=0.4).exposure is None
    alone = shutil.copytree(step / "model", tmp_path / "alone")
    assert "cannot know" in cli("redact", alone, "--text", "Bo")[2]
