"""Predictions can be seen in a user's workbook, and its cells survive a change of format."""

import csv
import datetime

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

import runexp
from runexp import InputError

ROWS = [["text", "zip"], ["In Oakby", 1], ["To Port Elm", 2]]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


@pytest.fixture
def predict(book, rules, tmp_path):
    def predict(name="out.xlsx"):
        book.save(tmp_path / "in.xlsx")
        runexp.predict(rules, tmp_path / "in.xlsx", out := tmp_path / name)
        if out.suffix == ".xlsx":
            return openpyxl.load_workbook(out).active
        return list(csv.reader(out.read_text("utf-8-sig").splitlines()))

    return predict


def test_an_excel_table_takes_in_the_new_columns(book, predict):
    book.active.add_table(Table(displayName="Orders", ref="A1:B3"))
    sheet = predict()
    table = sheet.tables["Orders"]
    assert (table.ref, table.autoFilter.ref) == ("A1:E3", "A1:E3")
    columns = [(column.id, column.name) for column in table.tableColumns]
    assert columns == list(enumerate(["text", "zip", "city", "code", "sum"], 1))
    assert [cell.value for cell in sheet[1]] == table.column_names


def test_a_table_that_ends_before_other_cells_is_left_with_a_warning(book, predict, caplog):
    book.active.add_table(Table(displayName="Orders", ref="A1:B3"))
    book.active["D1"] = "remarks"
    assert predict().tables["Orders"].ref == "A1:B3" and "outside the Table Orders" in caplog.text


def test_predictions_start_after_merged_cells(book, predict):
    book.active["C2"] = "a remark"
    book.active.merge_cells("C2:H2")
    sheet = predict()
    assert [cell.value for cell in sheet["I"]] == ["city", "Oakby", "Port Elm"]
    assert str(sheet.merged_cells) == "C2:H2"


def test_only_the_new_columns_are_unhidden(book, predict):
    book.active.column_dimensions.group("B", "XFD", hidden=True)
    ranges = [(c.min, c.max, c.hidden) for c in predict().column_dimensions.values()]
    assert ranges == [(2, 2, True), (3, 5, False), (6, 16384, True)]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (21341234, r"00000\-0000", "02134-1234"),
        (2134, "00000", "02134"),
        (12345678, "000-00-0000", "012-34-5678"),
        (6175550123, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(617) 555-0123"),
        (5550123, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-0123"),
        (12345, '"No. "000', "No. 12345"),
        (7, r"0_);[Red]\(0\)", "7"),
        (1234, "#,##0.00", "1234"),
        (datetime.date(2024, 2, 29), "yyyy-mm-dd", "2024-02-29"),
    ],
)
def test_a_code_goes_to_csv_as_it_is_shown(book, predict, value, number_format, shown):
    book.active["B2"], book.active["B2"].number_format = value, number_format
    assert predict("out.csv")[1][1] == shown


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_formula_with_no_result_is_not_written_as_empty(book, predict, name):
    book.active["B3"] = "=1+1"
    with pytest.raises(InputError, match=r"in\.xlsx:3: a formula"):
        predict(name)


@pytest.mark.parametrize("cell", ["y" * 40_000, "😀" * 20_000, "\r\n" * 5_000], ids=len)
def test_a_cell_too_long_is_refused_before_the_model_runs(rules, tmp_path, monkeypatch, cell):
    with (file := tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows([*ROWS, ["Rain", cell]])
    model = runexp.load(rules)
    monkeypatch.setattr(type(model), "stream", lambda _, texts, **__: map(pytest.fail, texts))
    with pytest.raises(InputError, match=r"row 4: .*32,767"):
        runexp.predict(model, file, tmp_path / "out.xlsx")
