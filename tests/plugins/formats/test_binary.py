"""Excel workbooks and Parquet."""

import datetime
import io
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from runexp.api import InputError
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.io import source

READ = ("Port Elm", [(0, 8, "x")])
TABLE = [["text", "label"], ["Port Elm", '[[0, 8, "x"]]']]


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (TABLE, {}),
        ([[], ["Addresses, spring"], [], *([None, *row] for row in TABLE), []], {}),
        ([["text", "start", "end", "label"], ["Port Elm", 0, 8.0, "x"]], {}),
        ([["word", "tag"], ["Port", "B-x"], ["Elm", "I-x"]], {}),
        (TABLE[1:], {"text_field": 1, "spans_field": 2}),
        ([["body", "x"], ["Port Elm", "Port Elm"]], {"text_field": "body", "mention_fields": "x"}),
    ],
)
def test_a_sheet_is_laid_out_as_any_table(parse, rows, options):
    assert parse(workbook(one=rows), **options) == [READ]


def test_cells_are_read_as_excel_shows_them(read):
    def pad(book):
        book["one"]["A4"].number_format = "00000"

    cells = ["007", 12.0, 501, datetime.datetime(2020, 1, 2), "NA", "a_x000D_\nb"]
    examples = read(workbook(pad, one=[["address"], *([cell] for cell in cells)]))
    assert [e.text for e in examples] == ["007", "12", "00501", "2020-01-02", "NA", "a\r\nb"]


def test_one_sheet_is_chosen_or_asked_for(parse, caplog):
    assert parse(workbook(notes=[["See the next"]], one=TABLE, empty=[])) == [READ]
    assert '["notes"] were not read' in caplog.text
    both = workbook(one=[["text"], ["Rain"]], two=TABLE)
    with pytest.raises(InputError, match="--sheet"):
        parse(both)
    assert parse(both, sheet="two") == [READ]
    with pytest.raises(InputError, match='Did you mean "two"'):
        parse(both, sheet="twoo")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["text"], ["Rain"], ["=A2&A2"]], "in:3: a formula"),
        ([*TABLE, [], ["Elm", '[[0, 8, "x"]]']], "in:4: the span 0-8"),
        ([["no", "body"], [1, "Rain"]], "in:1: .*--text-field"),
    ],
)
def test_a_wrong_sheet_is_cited_by_row(parse, rows, message):
    with pytest.raises(InputError, match=message):
        parse(workbook(one=rows))


def dataset(columns, features=None):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pyarrow.table(columns, metadata=metadata), saved := io.BytesIO())
    return saved.getvalue()


def names(*labels):
    return {"_type": "ClassLabel", "names": labels}


@pytest.mark.parametrize(
    ("columns", "features"),
    [
        (
            {"ner_tags": [[1, 2]]},
            {"ner_tags": {"_type": "List", "feature": names("O", "B-x", "I-x")}},
        ),
        ({"ner_tags": [[1, 1]]}, {"ner_tags": {"_type": "Sequence", "feature": names("O", "x")}}),
        (
            {"spans": [[{"start": 0, "end": 2, "label": 0, "text": None}]]},
            {"spans": [{"label": names("x")}]},
        ),
        (
            {"entities": [{"start": [0], "end": [2], "label": [0]}]},
            {"entities": {"_type": "Sequence", "feature": {"label": names("x")}}},
        ),
        ({"mood": [1]}, {"mood": names("w", "x")}),
        ({"tags": [["B-x", "I-x"]], "at": [datetime.date(2020, 1, 2)]}, None),
    ],
)
def test_parquet_is_read_with_its_label_names(parse, columns, features):
    assert parse(dataset({"tokens": [["Port", "Elm"]], **columns}, features)) == [READ]


def test_withheld_labels_are_unlabelled_and_numbers_need_names(parse):
    features = {"label": names("x"), "tags": [names("O")]}
    assert parse(dataset({"text": ["a"], "label": [-1], "tags": [[-1]]}, features)) == [("a", None)]
    with pytest.raises(InputError, match=r"in:1: .*--label-names"):
        parse(dataset({"tokens": [["a"]], "ner_tags": [[0]]}))


def test_a_dataset_folder_has_its_splits_in_shards(tmp_path, cli):
    def sizes():
        corpus = load_corpus(DataSettings(corpus=tmp_path), installed().formats())
        return {name: len({e.id for e in split}) for name, split in corpus.splits.items()}

    part = dataset({"text": ["Port Elm"], "spans": [[{"start": 0, "end": 4, "label": "x"}]]})
    (tmp_path / "data" / "test").mkdir(parents=True)
    (tmp_path / "README.md").write_text("A dataset")
    shards = ["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"]
    for name in (*shards, "test/0000", "test/0001"):
        (tmp_path / "data" / f"{name}.parquet").write_bytes(part)
    assert sizes() == {"train": 2, "dev": 1, "test": 2}
    assert json.loads(cli("inspect", tmp_path, "--json")[1])["records"] == 5
    (tmp_path / "data" / f"{shards[1]}.parquet").unlink()
    with pytest.raises(InputError, match="2 parts by their names, and 1 are here"):
        sizes()


def test_neither_may_grow_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(source, "MIN_GROWTH_BYTES", 1000)
    texts = [f"{number}" + "a" * 30_000 for number in range(99)]
    for content in (workbook(one=[["text"], *zip(texts)]), dataset({"text": texts[:1] * 999})):
        with pytest.raises(InputError, match="unpacks to over"):
            read(content)
