"""What any writer writes reads back as the same records, or is refused on writing."""

import random
from dataclasses import replace

import pytest

from runexp.api import Example, InputError, Span
from runexp.api.registry import installed
from runexp.data.corrections import correct
from runexp.data.settings import DataSettings
from runexp.io.files import read_examples, write_examples, write_table
from runexp.io.formats import TableWriter, Writer
from runexp.io.options import ReadOptions
from runexp.io.tables import table_of
from runexp.labelling import tasks
from runexp.prediction import columns
from runexp.records import name_mentions

FORMATS = installed().formats()
WRITERS = sorted(name for name in FORMATS if isinstance(FORMATS[name], Writer | TableWriter))
TABLES = [name for name in WRITERS if isinstance(FORMATS[name], TableWriter)]
LABELS = ["ORG", "address", "subRoad", "subroad"]
WORDS = [
    *("Elm", "Elm", "elm", "Elmford", "Acme, Inc.", "a;b", "|", "A|B", "青川", "青", "😀", "𠮷田"),
    *("=1+1", "+44", "-5", "@bob", "'", "'@bob", "'tis", '"', "[1]", "(2)", "007", "_x000D_"),
]
GAPS = [" ", " ", " ", " ", ", ", " | ", "\n", "\r\n", "\t", ""]
SEEDS = range(25)


def records_of(seed):
    """Odd seeds add line ends, joined words and nesting, which not every format holds."""
    rng, records = random.Random(seed), []
    for number in range(6):
        text, places = "", []
        for word in rng.choices(rng.sample(WORDS, 5), k=rng.randint(1, 7)):
            places.append((len(text), len(text := text + word)))
            text += rng.choice(GAPS if seed % 2 else GAPS[:6])
        spans = set()
        for at in range(0, len(places), 1 if seed % 2 else 2):
            if rng.random() < 0.6 or not (number or at):
                end = rng.choice(places[at : at + 2])[1]
                spans.add((places[at][0], end, rng.choice(LABELS)))
        spans = tuple(Span(*key) for key in sorted(spans))
        records.append(Example(rng.choice(["", "-", "00"]) + str(number), f"{text}.", spans))
    return records


def essence(records):
    return [(e.id, e.text, e.spans and sorted(span.key for span in e.spans)) for e in records]


def without_spacing(records):
    """A token file keeps neither ids nor the spaces between tokens, and says so."""

    def at(record, offset):
        return len("".join(record.text[:offset].split()))

    return [
        ("".join(e.text.split()), sorted((at(e, s.start), at(e, s.end), s.label) for s in e.spans))
        for e in records
    ]


@pytest.mark.parametrize("to", WRITERS)
def test_records_come_back_or_are_refused(tmp_path, to):
    path, refused = tmp_path / "file", 0
    same = without_spacing if to == "conll" else essence
    for seed in SEEDS:
        records = records_of(seed)
        if to != "conll" and seed % 5 == 0:
            records = [replace(record, spans=None) for record in records]
        try:
            write_examples(records, path, FORMATS, to)
        except InputError:
            refused += 1
            continue
        assert same(read_examples(path, FORMATS)) == same(records), seed
    assert refused <= (len(SEEDS) // 2 if to in ("conll", "competition") else 0)


def reviewed(records, path, to, monkeypatch):
    """Unlabelled copies of the records, corrected by a sheet of them with each row marked."""

    def write_marked(rows, *arguments, **options):
        assert all(row.spans is None for row in rows), "the sheet has no column for each label"
        marked = [replace(row, extra={**row.extra, "reviewed": "x"}) for row in rows]
        write_examples(marked, *arguments, **options)

    monkeypatch.setattr(tasks, "write_examples", write_marked)
    tasks.write_tasks(records, path, to, records)
    splits = {"dev": [replace(e, spans=()) for e in records]}
    splits["train"] = [replace(e, id=f"t{e.id}", text=f"{e.text} in train") for e in records]
    correct(splits, path, FORMATS, DataSettings())
    assert len(splits["train"]) == len(records)
    return splits["dev"]


@pytest.mark.parametrize("to", TABLES)
def test_an_untouched_review_sheet_changes_no_record(tmp_path, to, monkeypatch):
    for seed in SEEDS:
        records = records_of(seed)
        assert reviewed(records, tmp_path / "sheet", to, monkeypatch) == records, seed


@pytest.mark.parametrize("name", ["bc5cdr/dev.tsv", "ncap/dev.txt"])
def test_nor_does_one_of_a_real_corpus(corpora, name, tmp_path, monkeypatch):
    records = list(read_examples(corpora / name, FORMATS))[:500]
    assert essence(reviewed(records, tmp_path / "sheet", "csv", monkeypatch)) == essence(records)


def predicted_and_read(records, path, to, long):
    table = table_of(lambda: records, without=["spans"])
    layout = columns.OutputColumns(["ORG", "address", "subRoad"], "entities", long=long)
    write_table(table, layout.fill(table.names, map(name_mentions, records)), path, FORMATS[to])
    options = ReadOptions(mention_fields=() if long else layout.labels)
    return list(read_examples(path, FORMATS, options))


@pytest.mark.parametrize("to", TABLES)
def test_predicted_columns_come_back(tmp_path, to):
    """A label's cell holds bare values, so only `long` tells two equal words apart."""
    compared = 0
    for seed in SEEDS:
        records = [
            replace(e, spans=tuple(s for s in e.spans if s.label != "subroad"))
            for e in records_of(seed)
        ]
        spanned = list({e.text: e for e in records if e.spans}.values())
        found = predicted_and_read(spanned, tmp_path / "long", to, long=True)
        assert essence(found) == essence(spanned), seed
        plain = [e for e in records if is_told_by_words(e)]
        found = predicted_and_read(plain, tmp_path / "wide", to, long=False) if plain else []
        assert essence(found) == essence(plain), seed
        compared += sum(len(e.spans) for e in plain)
    assert compared > 40


def is_told_by_words(record):
    """Whether each mention is in the text once, or is a word that has one label everywhere."""
    said = [(record.text[s.start : s.end], s.label) for s in record.spans]
    text = " ".join(record.text.split())
    return all(
        text.count(" ".join(words.split())) == (said.count((words, label)) if words == "Elm" else 1)
        and all(other == label for same, other in said if same == words)
        for words, label in said
    )


def test_a_predicted_value_stays_bare_and_is_not_guessed_at_when_read(tmp_path):
    records = [Example("1", "5 Elm Road, flat 5", (Span(17, 18, "address"),))]
    predicted_and_read(records, tmp_path / "wide", "csv", long=False)
    [example] = read_examples(tmp_path / "wide", FORMATS, ReadOptions(mention_fields="address"))
    assert (example.spans, example.unknown) == ((), ((0, 1, "address"), (17, 18, "address")))
    assert (tmp_path / "wide").read_text("utf-8-sig").endswith(",,5,\n")
