"""A table goes in, and comes back with columns added."""

import csv
import datetime
import io
import json
import sys
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import runexp
import tiny

NAMES = ["order", "ship_to", "tags", "note"]
ROWS = [
    ["007", "12 Oakby Road, 101", "vip, new", "NA"],
    ["008", "", "[1, 2]", "=1+1"],
    ["1e5", "青川市\n柳岸路 202 号", "", ' "quoted" '],
    ["007", "Port Elm or Oakby =cmd|x", "O B-PER", "null"],
]
NEW = ["city", "code", "sum"]
FOUND = [
    ["Oakby", "101", ""],
    ["", "", ""],
    ["青川市", "202", ""],
    ["Port Elm | Oakby", "", "=cmd|x"],
]


@pytest.fixture
def predict(rules, cli, tmp_path):
    def predict(file, name, *flags, model=rules):
        status, _, message = cli("predict", model, file, "-o", tmp_path / name, *flags)
        assert status == 0, message
        return tmp_path / name

    return predict


def save_csv(path, rows=(NAMES, *ROWS), encoding="utf-8-sig", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def open_csv(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def cells(path, sheet=0):
    return [list(row) for row in openpyxl.load_workbook(path).worksheets[sheet].values]


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8-sig", ","), ("utf-8", ";"), ("utf-16", "\t")]
)
def test_every_cell_of_a_csv_file_comes_back(predict, tmp_path, encoding, delimiter):
    name = "out.tsv" if delimiter == "\t" else "out.csv"
    file = save_csv(tmp_path / "in.csv", encoding=encoding, delimiter=delimiter)
    out = predict(file, name, "--text-field", "ship_to")
    header, *rows = open_csv(out, delimiter=delimiter)
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    assert header == NAMES + NEW and [row[:4] for row in rows] == ROWS
    assert [row[4:] for row in rows] == [*FOUND[:3], ["Port Elm | Oakby", "", "'=cmd|x"]]


def test_a_workbook_keeps_its_cells_formulas_styles_and_other_sheets(predict, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    typed = [[7, datetime.datetime(2024, 2, 29)], [0.1 + 0.2, True], [None, "=A2&B2"], [-1, None]]
    for row in ([*NAMES, "n", "when"], *(a + b for a, b in zip(ROWS, typed, strict=True))):
        sheet.append(row)
    sheet["E2"].number_format, sheet.auto_filter.ref = "000", "A1:F5"
    book.create_sheet("notes").append(["kept", 1])
    book.save(file := tmp_path / "in.xlsx")
    out = predict(file, "out.xlsx", "--text-field", "ship_to")
    assert [row[:6] for row in cells(out)] == cells(file)
    assert [[cell or "" for cell in row[6:]] for row in cells(out)] == [NEW, *FOUND]
    sheet = openpyxl.load_workbook(out).active
    assert (sheet["I5"].data_type, sheet["F4"].data_type) == ("s", "f")
    assert (sheet["E2"].number_format, sheet.auto_filter.ref) == ("000", "A1:I5")
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(out) as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]


def test_parquet_keeps_its_columns_and_their_types(predict, tmp_path):
    columns = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))
    columns["ship_to"][1] = None
    columns |= {"big": [2**60 + 1, None, 0, 1], "lists": [[1], [], None, [2, 3]]}
    table = pyarrow.table(columns | {"price": [Decimal("1.10")] * 4})
    parquet.write_table(table, file := tmp_path / "in.parquet")
    out = parquet.read_table(predict(file, "out.parquet", "--text-field", "ship_to"))
    assert out.select(table.column_names).equals(table)
    assert [[row[name] or "" for name in NEW] for row in out.to_pylist()] == FOUND


def test_text_stays_text_from_one_kind_of_table_to_another(predict, tmp_path):
    flags = "--text-field", "ship_to"
    book = predict(save_csv(tmp_path / "in.csv"), "out.xlsx", *flags)
    assert [[cell or "" for cell in row[:4]] for row in cells(book)] == [NAMES, *ROWS]
    kinds = {cell.data_type for row in openpyxl.load_workbook(book).active for cell in row}
    assert "f" not in kinds
    table = parquet.read_table(predict(book, "out.parquet", *flags))
    assert table["order"].to_pylist() == [row[0] for row in ROWS]
    assert table.column_names[-3:] == [f"{name}_predicted" for name in NEW]
    assert open_csv(predict(tmp_path / "out.parquet", "out.csv", *flags))[2][3] == "'=1+1"


def test_options_give_scores_flags_and_a_row_for_each_span(predict, tmp_path):
    file = save_csv(
        tmp_path / "in.csv", [["text", "City"], ["Oakby 101", "x"], ["?", ""], ["", "z"]]
    )
    assert open_csv(predict(file, "wide.csv", "--scores", "--review", "0.9")) == [
        [
            "text",
            "City",
            "city_predicted",
            "city_score",
            "code",
            "code_score",
            "sum",
            "sum_score",
            "review",
        ],
        ["Oakby 101", "x", "Oakby", "1.0", "101", "1.0", "", "", "FALSE"],
        ["?", *[""] * 7, "TRUE"],
        ["", "z", *[""] * 6, "FALSE"],
    ]
    assert open_csv(predict(file, "long.csv", "--long")) == [
        ["text", "City", "label", "mention", "start", "end", "score"],
        ["Oakby 101", "x", "city", "Oakby", "0", "5", "1.0"],
        ["Oakby 101", "x", "code", "101", "6", "9", "1.0"],
    ]


def test_a_classifier_fills_one_column(predict, released, tmp_path):
    file = save_csv(tmp_path / "in.csv", [["text", "label"], ["Bo left Oakby", "mine"]])
    header, row = open_csv(predict(file, "out.csv", model=released / "classes"))
    assert header == ["text", "label", "class"] and row[1] == "mine"
    assert row[2] in runexp.load(released / "classes").labels


def test_other_files_become_tables_and_to_overrides_the_extension(predict, tmp_path):
    file = tiny.write_lines(tmp_path / "in.jsonl", [{"id": "007", "text": "In Oakby", "shop": 3}])
    assert open_csv(predict(file, "a.csv")) == [
        ["id", "text", "shop", *NEW],
        ["007", "In Oakby", "3", "Oakby", "", ""],
    ]
    [record] = tiny.read_lines(predict(file, "b.csv", "--to", "jsonl"))
    assert record["spans"][0]["label"] == "city"


def test_a_dash_is_standard_input(rules, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("去青川市\nOakby\n".encode())))
    status, printed, _ = cli("predict", rules, "-")
    assert [json.loads(line)["spans"][0]["end"] for line in printed.splitlines()] == [4, 5]
    assert status == 0


@pytest.mark.parametrize(
    ("rows", "arguments", "words"),
    [
        ([NAMES, *ROWS], ["out.csv", "--text-field", "shipto_"], "ship_to"),
        ([["text", "a"], *[["x", "y"]] * 300, ["x", "y", "z"]], ["out.csv"], "302"),
        ([["text", "a"], ["x", "y"]], ["out.jsonl", "--scores"], "columns of a table"),
        ([["text", "a"], ["x", "y"]], ["out.csv", "--threshold", "80"], "from 0 to 1"),
        ([["text", "a"], ["x", "y" * 40_000]], ["out.xlsx"], "32,767"),
        ([["text", "a"], ["x", "y"]], ["in.csv"], "would be lost"),
    ],
)
def test_wrong_input_leaves_no_file(rules, cli, tmp_path, rows, arguments, words):
    file = save_csv(tmp_path / "in.csv", rows)
    status, _, message = cli("predict", rules, file, "-o", tmp_path / arguments[0], *arguments[1:])
    assert status == 2 and words in message
    assert list(tmp_path.iterdir()) == [file] and open_csv(file) == rows


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_labelled_records_survive_a_table(cli, tmp_path, suffix):
    odd = {"text": "=Bo\r\n'-1", "spans": [{"start": 1, "end": 3, "label": "PER"}]}
    file = tiny.write_lines(tmp_path / "in.jsonl", [*tiny.records(5), odd])
    table, direct, back = (tmp_path / name for name in (f"t{suffix}", "a.jsonl", "b.jsonl"))
    for source, target in ((file, table), (table, back), (file, direct)):
        assert cli("convert", source, "-o", target)[0] == 0
    assert tiny.read_lines(back) == tiny.read_lines(direct)
