"""Rows and labels that nobody was asked about are told from those that hold nothing."""

import csv
import random

import pytest

import runexp
import tiny
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings


def rows(number, seed=0, blank=False):
    """Texts about 40 people and 40 towns, with their cells."""
    rng = random.Random(seed)
    pairs = ((f"Name{rng.randrange(40)}", f"Town{rng.randrange(40)}") for _ in range(number))
    return [
        [f"{person} left {town} on day {seed}.{at}", *(("", "") if blank else (person, town))]
        for at, (person, town) in enumerate(pairs)
    ]


def empty(number):
    return [[f"Nothing happened on day {at}", "", ""] for at in range(number)]


def shuffled(table):
    return random.Random(0).sample(table, len(table))


@pytest.fixture
def load(tmp_path):
    def call(table, **keys):
        with (file := tmp_path / "sheet.csv").open("w", newline="") as out:
            csv.writer(out).writerows([["text", "person", "town"], *table])
        settings = DataSettings(train=file, mention_fields="person,town", hold_out=0, **keys)
        return load_corpus(settings, installed().formats()).splits["train"]

    return call


@pytest.mark.parametrize(
    ("table", "kept"),
    [
        (rows(60) + rows(500, 1, blank=True), 60),
        (shuffled(rows(60) + rows(500, 1, blank=True)), 60),
        (shuffled(rows(60) + empty(20)) + rows(500, 1, blank=True), 80),
        (shuffled(rows(100) + empty(300)), 400),
        (rows(100) + empty(300), 400),
        (shuffled(rows(6) + empty(3)), 9),
    ],
    ids=["top", "scattered", "top with true blanks", "true blanks", "sorted", "few"],
)
def test_unlabelled_rows_are_left_out_and_empty_ones_are_kept(load, caplog, table, kept):
    caplog.set_level("INFO")
    train = load(table)
    assert len(train) == kept and all(e.spans or "Nothing" in e.text for e in train)
    assert "--blank-rows" in caplog.text


def test_an_unclear_sheet_is_refused_until_the_user_says(load):
    table = shuffled([[f"Name{at} left", f"Name{at}", ""] for at in range(30)] + empty(30))
    with pytest.raises(runexp.InputError, match=r"sheet.csv:\d+: .*--blank-rows empty"):
        load(table)
    assert len(load(table, blank_rows="empty")) == 60
    assert len(load(table, blank_rows="unlabelled")) == 30


@pytest.mark.parametrize("order", [list, shuffled])
def test_a_label_that_was_added_later_is_unknown_in_the_old_rows(load, order):
    old = [[text, person, ""] for text, person, _ in rows(200)]
    train = load(order(old + rows(30, 1)))
    assert {(len(e.spans), *(item.label for item in e.unknown)) for e in train} == {
        (1, "town"),
        (2,),
    }


def test_a_label_that_some_rows_truly_lack_stays_known(load):
    without = [[f"Name{at % 40} stayed on day {at}", f"Name{at % 40}", ""] for at in range(200)]
    assert not any(example.unknown for example in load(without + rows(60)))


def test_a_sheet_that_is_sorted_by_label_was_asked_about_both(load):
    people = [[f"Name{at} left", f"Name{at}", ""] for at in range(30)]
    towns = [[f"Go to Town{at}", "", f"Town{at}"] for at in range(30)]
    assert not any(example.unknown for example in load(people + towns))


def test_the_user_can_say_that_old_rows_truly_lack_a_label(load):
    table = [[text, person, ""] for text, person, _ in rows(200)] + rows(30, 1)
    assert not any(example.unknown for example in load(table, blank_rows="empty"))


def test_the_marked_share_is_estimated_and_a_complete_test_stays_complete(tmp_path):
    rng, records = random.Random(0), list(tiny.records(400))
    thinned = [r | {"spans": [s for s in r["spans"] if rng.random() < 0.3]} for r in records]
    tiny.write_lines(tmp_path / "train.jsonl", thinned)
    tiny.write_lines(tmp_path / "test.jsonl", records)
    splits = load_corpus(DataSettings(corpus=tmp_path, partial=True), installed().formats()).splits
    [share] = {example.partial for example in (*splits["train"], *splits["dev"])}
    assert share == pytest.approx(0.3, abs=0.05) and not any(e.partial for e in splits["test"])
