"""What a file does not say is read as unknown, and stays so when it is written."""

import json

import pandas as pd
import pytest

from runexp import Example, InputError, Span
from runexp.api import Unknown
from runexp.api.registry import installed
from runexp.io.files import read_examples, read_source, write_examples
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions
from runexp.io.source import Source

FORMATS = installed().formats()
TEXT = "Ada left Elm"
ADA = Span(0, 3, "PER")
INCOMPLETE = [
    Example("a", TEXT, (ADA,), unknown=(Unknown(9, 12), Unknown(0, 12, "ORG"))),
    Example("b", TEXT, (), partial=True, absent_labels=("ORG",)),
    Example("c", TEXT, (ADA,), partial=0.25),
    Example("d", TEXT, (ADA,)),
]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_a_mention_that_stands_twice_is_unknown_and_its_row_is_kept(read, caplog):
    sheet = 'text,no,city,state\n"7 York, York",7,York,York\n'
    [example] = read(sheet, mention_fields="no,city,state")
    assert example.spans == (Span(0, 1, "no"),)
    places = [(2, 6), (8, 12)]
    assert set(example.unknown) == {(*p, label) for p in places for label in ("city", "state")}
    assert "stand more than once" in caplog.text
    [example] = read(mention_fields="city", occurrences="first")
    assert (example.spans, example.unknown) == ((Span(2, 6, "city"),), ())


def test_a_relation_to_an_ambiguous_mention_is_unknown(read):
    triple = {"subject": "Ada", "predicate": "origin", "object": "Elm"}
    [example] = read(lines({"text": "Ada: Elm, Elm", "spo": [triple]}), spans_field="spo")
    assert example.spans == (Span(0, 3, "entity"),)
    assert example.unknown == ((5, 8, "entity"), (10, 13, "entity"), (0, 13, "origin"))


@pytest.mark.parametrize(
    "span", [[0, 3, 9, 12, "x"], {"offsets": [[0, 3], [9, 12]], "type": "x", "text": "Ada Elm"}]
)
def test_the_parts_of_a_discontinuous_span_are_unknown(read, span):
    [example] = read(lines({"text": TEXT, "entities": [span]}))
    assert (example.spans, example.unknown) == ((), ((0, 3, "x"), (9, 12, "x")))


def test_a_label_that_uie_never_asked_of_a_text_is_unknown(read):
    def ask(text, prompt, *mentions):
        found = [{"text": m, "start": text.index(m), "end": text.index(m) + 3} for m in mentions]
        return {"content": text, "prompt": prompt, "result_list": found}

    asked = [ask(TEXT, "PER", "Ada"), ask(TEXT, "LOC", "Elm"), ask(TEXT, "home of Ada", "Elm")]
    asked += [ask("Bob", "PER", "Bob"), ask("Bob", "home of Bob"), ask("Rain", "LOC")]
    unknown = [[item.label for item in example.unknown] for example in read(lines(*asked))]
    assert unknown == [[], ["LOC"], ["PER", "home"]]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize("records", [INCOMPLETE, INCOMPLETE[:2]])
def test_unknown_and_partial_are_written_and_read_back(tmp_path, suffix, records, warned):
    write_examples(records, path := tmp_path / f"out.{suffix}", FORMATS)
    assert list(read_examples(path, FORMATS)) == records and not warned()


@pytest.mark.parametrize("to", ["conll", "competition", "label-studio", "doccano"])
def test_a_format_that_cannot_hold_them_says_so(tmp_path, to, warned):
    write_examples(INCOMPLETE, tmp_path / "out", FORMATS, to)
    assert "cannot hold what is unknown or partial in 3 records" in warned()


def test_a_users_own_field_of_that_name_is_carried_through(read, warned):
    own = {"partial": "yes", "unknown": "[n/a"}
    [example] = read("text,PER,partial,unknown\nAda,Ada,yes,[n/a\n", mention_fields="PER")
    assert (example.extra, example.partial) == (own, False) and '"partial" is not' in warned()
    with pytest.raises(InputError, match='in:1: "partial" must be true or false'):
        read(lines({"text": TEXT, "spans": [], "partial": "yes"}))


ENTITIES = '"[[0, 3, ""PER""]]"'


@pytest.mark.parametrize(
    ("content", "options", "is_ambiguous"),
    [
        ("text,PER\nAda,Ada\nRain,\n", {"mention_fields": "PER"}, True),
        (f"text,spans\nAda,{ENTITIES}\nRain,\n", {}, True),
        (f"text,found\nRain,\nAda,{ENTITIES}\n", {}, True),
        ("text,start,end,label\nAda,0,3,PER\nRain,,,\n", {}, True),
        ("text,label\nAda,name\nRain,\n", {}, True),
        (lines({"text": TEXT, "label": [[0, 3, "PER"]]}, {"text": "Rain", "label": []}), {}, True),
        (pd.DataFrame({"text": ["Ada", "Rain"], "spans": [[(0, 3, "PER")], None]}), {}, True),
        (f"text,spans\nAda,{ENTITIES}\nRain,[]\n", {}, False),
        (lines({"text": TEXT, "spans": [[0, 3, "PER"]]}, {"text": "Rain", "spans": []}), {}, False),
        (lines({"tokens": ["Rain"], "entities": []}), {}, False),
        ("Ada B-PER\nleft O\n\nRain O\n", {}, False),
    ],
)
def test_where_a_blank_row_may_be_unlabelled(tmp_path, content, options, is_ambiguous):
    with Arguments() as arguments:
        if isinstance(content, str):
            (tmp_path / "in").write_text(content)
            content = tmp_path / "in"
        source = Source(arguments.file(content, "data"), ReadOptions(**options))
        list(read_source(source, FORMATS))
    assert ("blank_rows" in source.findings) == is_ambiguous
