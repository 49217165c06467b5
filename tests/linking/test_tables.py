"""Link tables as people have them, and the cache of their indexes."""

import pandas as pd
import pytest
from openpyxl import Workbook

import runexp


@pytest.fixture
def lookup(tmp_path, record):
    def look_up(table, mention="Oakby", label="city", **options):
        if isinstance(table, str):
            (tmp_path / "table.csv").write_text(table, "utf-8")
            table = tmp_path / "table.csv"
        [example] = runexp.Linker(table, **options).stream([record((mention, label))])
        return [example.spans[0].link, *(item.link for item in example.inferred)]

    return look_up


@pytest.mark.parametrize(
    "table",
    [
        "id,name,parent\n01,Elm,\n007,Oakby,01\n007,Oakby,01\n\n007,Oak Town,\n",
        "\ufeffOur places\n\nName ; ID;Parent\nElm;01;01\n Oakby ;007 ;1.0\n",
        "id\tname\tlabel\tparent\n007\tOakby\t\t01\n01\tElm\tprov\t\n007\tOB\tCity\t\n",
        "id,name,label,parent\n01,Elm,prov,\n007,Oakby,city,01\n007,OAKBY,CITY,01\n",
        '{"id": "01", "name": "Elm"}\n{"id": "007", "name": "Oakby", "parent": 1}\n',
        '[{"id": "01", "name": "Elm"}, {"id": "007", "name": "Oakby", "parent": 1}]',
    ],
)
def test_the_same_table_written_in_several_ways(lookup, table):
    assert lookup(table) == ["007", "01"]


def test_numeric_ids_of_frames_parquet_and_workbooks(lookup, tmp_path):
    frame = pd.DataFrame({"id": [1, 7], "name": ["Elm", "Oakby"], "parent": [None, 1]})
    frame.to_parquet(tmp_path / "t.parquet")
    assert lookup(frame) == lookup(tmp_path / "t.parquet") == ["7", "1"]
    book = Workbook()
    book.active.append(["id", "name"])
    sheet = book.create_sheet("Places")
    for row in (["code", "town", "within"], [1, "Elm"], [7, "Oakby", 1]):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    book.save(path := tmp_path / "t.xlsx")
    columns = {"id_column": "code", "name_column": "town", "parent_column": "within"}
    assert lookup(path, **columns, table_options={"sheet": "Places"}) == ["007", "1"]


def test_each_label_may_number_its_own_rows(lookup):
    table = "id,name,label\n1,Elm,prov\n1,Oakby,city\n"
    assert lookup(table) == ["1"] and lookup(table, "Elm") == [None]


def test_missing_names_and_parents_are_reported_each_time(lookup, caplog):
    for _ in range(2):
        caplog.clear()
        assert lookup("id,name,parent\n1,,0\n7,Oakby,1\n") == ["7", "1"]
        assert "rows with no name: 1" in caplog.text
        assert 'no id of the table: 1, such as ["0"]' in caplog.text


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,name\n1,Elm\n,Oakby\n", r'row 2 \("Oakby"\) has no id'),
        ("code,name\n1,Elm\n", 'no column "id".*--id-column.*code'),
        ("id,title\n1,Elm\n2,Ash\n", 'no column "name".*--name-column'),
        ("Elm\nOakby\n", "--name-column"),
        ("id,name\n", "no row with an id and a name"),
        ("id,name\n1,-\n", "no name has a letter"),
        ("id,name,parent\n1,Elm,2\n2,Ash,3\n3,Oakby,1\n", "circular"),
        ("id,name,parent\n1,Elm,\n2,Ash,\n3,Oakby,1\n3,OB,2\n", "row 4 .* earlier row"),
        ("id,name,label,parent\n1,A,a,\n1,B,b,\n2,C,c,1\n", "fits several rows"),
        ("id,name,label\n1,Elm,prov\n2,Oakby,\n", '"2" has no label'),
        ('{"id": 1, "name": ["Elm", "Ash"]}\n', "its own row"),
    ],
)
def test_a_faulty_table_is_refused(lookup, table, cause):
    with pytest.raises(runexp.InputError, match=cause):
        lookup(table)


def test_a_table_is_indexed_once_for_its_content(lookup, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNEXP_CACHE", str(tmp_path / "cache"))
    assert lookup("id,name\n1,Oakby\n") == ["1"]
    [index] = (tmp_path / "cache" / "links").iterdir()
    with monkeypatch.context() as patch:
        patch.delattr("runexp.linking.catalogue.read_link_table")
        assert lookup("id,name\n1,Oakby\n", "Oakbey") == ["1"]
    index.write_bytes(index.read_bytes()[:200])
    assert lookup("id,name\n1,Oakby\n") == ["1"]
    assert lookup("id,name\n2,Oakby\n") == ["2"]
