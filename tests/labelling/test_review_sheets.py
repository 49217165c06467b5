"""Cells of mentions, as runexp writes them and as people type them."""

import csv

import openpyxl
import pytest

from runexp import Example, InputError, Span
from runexp.api.registry import installed
from runexp.data.corrections import correct
from runexp.data.settings import DataSettings
from runexp.io.files import read_examples
from runexp.io.options import ReadOptions
from runexp.labelling.tasks import write_tasks

FORMATS = installed().formats()
TWICE = Example("1", "Elm met Elm in Elmford", (Span(8, 11, "PER"), Span(15, 22, "LOC")))


def save(path, rows, encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def sheet_of(records, path):
    write_tasks(records, path, None, records)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def corrected(records, path, rows, split="train"):
    splits = {split: list(records)}
    correct(splits, save(path, [list(rows[0]), *map(dict.values, rows)]), FORMATS, DataSettings())
    return splits[split]


@pytest.mark.parametrize(
    ("text", "cell", "mentions"),
    [
        ("Acme, Inc. and Bolt Ltd", "Acme, Inc. | Bolt Ltd", ["Acme, Inc.", "Bolt Ltd"]),
        ("Acme, Inc. and Bolt Ltd", "Acme, Inc.;Bolt Ltd", ["Acme, Inc.", "Bolt Ltd"]),
        ("Acme, Inc. and Bolt Ltd", "ACME, INC.", ["Acme, Inc."]),
        ("Oakby, Elm and Rill", "Oakby, Elm, Rill", ["Oakby", "Elm", "Rill"]),
        ("Oakby | Elm", "Oakby | Elm", ["Oakby", "Elm"]),
        ("Oakby | Elm", '["Oakby | Elm"]', ["Oakby | Elm"]),
        ("Oakby and Elm", "['Oakby', 'Elm']", ["Oakby", "Elm"]),
        ("[1] and Elm", "[1] | Elm", ["[1]", "Elm"]),
        ("青川，柳岸", "青川,柳岸", ["青川", "柳岸"]),
        ("To Penton", "PENTON", ["Penton"]),
        ("To Penton", "Ｐｅｎｔｏｎ", ["Penton"]),
        ("Maße of O’Hara", "o'hara", ["O’Hara"]),
        ("Cafe\u0301 or cafe", "CAFÉ", ["Cafe\u0301"]),
        ("PENTON or Penton", "Penton", ["Penton"]),
        ("Elm (2) or Elm", "Elm (2)", ["Elm (2)"]),
        ("Ring +44 20 7946", "'+44 20 7946", ["+44 20 7946"]),
    ],
)
def test_a_typed_cell(tmp_path, text, cell, mentions):
    file = save(tmp_path / "own.csv", [["text", "X"], [text, cell]])
    [example] = read_examples(file, FORMATS, ReadOptions(mention_fields="X"))
    assert [text[span.start : span.end] for span in example.spans] == mentions


def test_a_cell_typed_another_way_is_unknown_where_two_places_fit(tmp_path):
    file = save(tmp_path / "own.csv", [["text", "X"], ["Penton or penton", "PENTON"]])
    [example] = read_examples(file, FORMATS, ReadOptions(mention_fields="X"))
    assert (example.spans, example.unknown) == ((), ((0, 6, "X"), (10, 16, "X")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_apostrophe_stays_where_someone_elses_offsets_count_it(tmp_path, encoding):
    rows = [["id", "text", "label"], ["1", "'@bob' left", '[[1, 5, "PER"]]']]
    [example] = read_examples(save(tmp_path / "own.csv", rows, encoding), FORMATS)
    assert (example.text, example.spans) == ("'@bob' left", (Span(1, 5, "PER"),))


@pytest.mark.parametrize(
    ("edit", "spans"),
    [
        ({}, [(8, 11, "PER"), (15, 22, "LOC")]),
        ({"PER": "Elm (1)", "LOC": ""}, [(0, 3, "PER")]),
        ({"PER": "elm", "LOC": ""}, [(0, 3, "PER"), (8, 11, "PER")]),
        ({"LOC": "Elm"}, [(0, 3, "LOC"), (8, 11, "PER")]),
        ({"PER": "", "LOC": "Elm (2 of 2) | Elmford"}, [(8, 11, "LOC"), (15, 22, "LOC")]),
    ],
)
def test_a_row_with_a_repeated_mention_comes_back_as_edited(tmp_path, edit, spans):
    [row] = sheet_of([TWICE], path := tmp_path / "review.csv")
    assert (row["PER"], row["LOC"]) == ("Elm (2 of 2)", "Elmford")
    [example] = corrected([TWICE], path, [row | edit | {"reviewed": "x"}])
    assert [span.key for span in example.spans] == spans


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"PER": "Elm (4)"}, "does not fit"),
        ({"PER": "Elm", "LOC": "Elm"}, r"Say which is meant, as in .Elm \(2 of 2\)"),
        ({"PER": "Ash"}, "not in its text"),
    ],
)
def test_a_wrong_cell_is_cited_only_in_a_reviewed_row(tmp_path, edit, words):
    [row] = sheet_of([TWICE], path := tmp_path / "review.csv")
    assert corrected([TWICE], path, [row | edit]) == [TWICE]
    with pytest.raises(InputError, match=f"review.csv:2: .*{words}"):
        corrected([TWICE], path, [row | edit | {"reviewed": "x"}])


def test_a_reviewer_may_add_a_label_and_remarks(tmp_path, caplog):
    [row] = sheet_of([TWICE], path := tmp_path / "review.csv")
    row = {"id": "1", "text": "", "ACT": "met", "why": "a guess", **row, "reviewed": "x"}
    assert Span(4, 7, "ACT") in corrected([TWICE], path, [row])[0].spans
    assert '"why" is no label of train' in caplog.text


def test_an_entity_that_is_a_whole_text_is_no_class(tmp_path):
    records = [Example("0", "Oakby", ()), TWICE]
    first, second = sheet_of(records, path := tmp_path / "review.csv")
    rows = [first | {"LOC": "Oakby", "reviewed": "x"}, second]
    assert corrected(records, path, rows)[0].spans == (Span(0, 5, "LOC"),)


@pytest.mark.parametrize(
    "spans",
    [
        (Span(0, 3, "note"),),
        (Span(0, 4, "PER"),),
        (Span(0, 7, "a|b"), Span(0, 7, "c")),
        (Span(0, 7, "[a]"),),
    ],
    ids=["a column's name", "a space at the edge", "a class with a bar", "a class in brackets"],
)
def test_what_plain_cells_cannot_hold_comes_back_too(tmp_path, spans):
    records = [Example("1", "Ada met", spans)]
    [row] = sheet_of(records, path := tmp_path / "review.csv")
    assert corrected(records, path, [row | {"reviewed": "x", "note": "Was"}]) == records


def test_with_no_train_corrections_mend_dev_or_are_refused(tmp_path):
    [row] = sheet_of([TWICE], path := tmp_path / "review.csv")
    row |= {"PER": "", "reviewed": "x"}
    assert corrected([TWICE], path, [row], "dev")[0].spans == TWICE.spans[1:]
    with pytest.raises(InputError, match="no train for it to join"):
        corrected([TWICE], path, [row | {"text": "In Elmford"}], "dev")
    with pytest.raises(InputError, match="the data has neither"):
        corrected([TWICE], path, [row], "test")


def test_a_csv_sheet_may_be_saved_as_a_workbook_with_its_guards(tmp_path):
    record = Example("1", "@bob rang +44 20", (Span(0, 4, "PER"), Span(10, 16, "TEL")))
    [row] = sheet_of([record], tmp_path / "review.csv")
    assert (row["text"], row["TEL"]) == ("'@bob rang +44 20", "'+44 20")
    book, splits = openpyxl.Workbook(), {"train": [record]}
    for cells in (row, (row | {"PER": "", "reviewed": "x"}).values()):
        book.active.append(list(cells))
    book.save(path := tmp_path / "review.xlsx")
    correct(splits, path, FORMATS, DataSettings())
    assert splits["train"] == [Example("1", record.text, record.spans[1:])]
