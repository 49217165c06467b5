"""Random records survive every spelling of a file, and random damage gives no traceback."""

import gzip
import io
import json
import logging
import random
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from runexp.api import Example, InputError, Span
from runexp.api.registry import installed
from runexp.io.files import read_examples, write_examples
from runexp.io.formats import Writer
from runexp.io.tags import SCHEMES

FORMATS = installed().formats()
WRITTEN = sorted(name for name in FORMATS if isinstance(FORMATS[name], Writer))
CASES = sorted(
    p for p in (Path(__file__).parents[2] / "cases").rglob("*.*") if p.stem != "expected"
)
# Words, and what stands between them.
LANGUAGES = [
    (["Elm", "I", "S", "O", "#", "12", "B-x", '"', "née", "text", "{", "<a>", "NA", "😀"], " "),
    (["青", "川", "市", "柳", "路", "号", "7", "A", "，"], ""),
    (["ลำปาง", "ฉัน", "ไป", "ระยอง"], ""),
]


def examples_of(rng):
    words, joiner = rng.choice(LANGUAGES)
    for number in range(rng.randint(2, 5)):
        tokens = [*rng.choices(words[:2], k=2), *rng.choices(words, k=rng.randint(0, 7))]
        if not joiner:
            tokens += words[:2] * 3
        starts = [len(joiner.join([*tokens[:at], ""])) for at in range(len(tokens))]
        cuts = sorted(rng.sample(range(len(tokens)), 2 * rng.randint(not number, len(tokens) // 2)))
        spans = tuple(
            Span(
                starts[first], starts[last] + len(tokens[last]), rng.choice(["LOC", "b-c", "地点"])
            )
            for first, last in zip(cuts[::2], cuts[1::2], strict=True)
        )
        yield Example(str(number), joiner.join(tokens), spans)


def saved(rng, examples, to, path):
    """The bytes of a file of the examples, as some program or person might leave it."""
    write_examples(examples, path, FORMATS, to, rng.choice(SCHEMES))
    text = path.read_bytes().decode()
    if to == "conll":
        text = text.replace("\t", rng.choice(["\t", " ", "   ", "|", " \t", ";"]))
        text = text.replace("\n\n", rng.choice(["\n\n", "\n\n\n", "\n \n"]))
    text = rng.choice([text, text.rstrip("\n"), f"\n{text}\n"])
    text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return rng.choice([content, gzip.compress(content, mtime=0)])


@pytest.mark.parametrize("to", WRITTEN)
def test_records_survive_any_spelling(tmp_path, to):
    path = tmp_path / "file"
    for seed in range(75):
        rng = random.Random(seed)
        examples = list(examples_of(rng))
        path.write_bytes(saved(rng, examples, to, path))
        found = [(e.id, e.text, e.spans) for e in read_examples(path, FORMATS)]
        assert found == [(e.id, e.text, e.spans) for e in examples], seed


def damaged(rng, content):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 5, 40, len(content)])
        junk = [
            b"",
            rng.randbytes(2),
            content[start:end] * 2,
            bytes([rng.choice(b'\t\n "[{<|,-O0')]),
        ]
        content = content[:start] + rng.choice(junk) + content[end:]
    return content


def with_wrong_value(rng, value):
    """JSON that still parses, with one part of another kind, or gone."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(
            [None, True, -1, 10**20, 1.5, "", "x", "[", [], [[]], [None], {}, {"a": 1}]
        )
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value = value.copy()
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = with_wrong_value(rng, value[key])
    return value


def binary_files():
    book = openpyxl.Workbook()
    for row in (["text", "label"], ["Port Elm", '[[0, 8, "x"]]']):
        book.active.append(row)
    book.save(workbook := io.BytesIO())
    table = pyarrow.table({"tokens": [["Elm"]], "tags": [["B-x"]]})
    parquet.write_table(table, rows := io.BytesIO())
    return workbook.getvalue(), rows.getvalue()


def outcome(path, content):
    path.write_bytes(content)
    try:
        return "read" if list(read_examples(path, FORMATS)) else "nothing"
    except InputError as error:
        return "refused" if path.stem in str(error) else "refused without its name"


@pytest.fixture
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "runexp")


@pytest.mark.usefixtures("_quiet")
def test_a_damaged_file_gives_records_or_a_refusal(tmp_path, seeds=range(450)):
    path, outcomes = tmp_path / "damaged", set()
    others = [*(case.read_bytes() for case in CASES), *binary_files() * 8]
    for seed in seeds:
        rng = random.Random(seed)
        written = seed % 2 and saved(rng, list(examples_of(rng)), rng.choice(WRITTEN), path)
        outcomes.add(outcome(path, damaged(rng, written or rng.choice(others))))
    assert outcomes == {"read", "refused"}


@pytest.mark.usefixtures("_quiet")
def test_a_value_of_the_wrong_kind_gives_records_or_a_refusal(tmp_path, seeds=range(450)):
    texts = [case.read_text("utf-8") for case in CASES if case.suffix in (".json", ".jsonl")]
    values = [json.JSONDecoder().raw_decode(text)[0] for text in texts]
    outcomes = set()
    for seed in seeds:
        rng = random.Random(seed)
        value = with_wrong_value(rng, rng.choice(values))
        outcomes.add(outcome(tmp_path / "wrong", json.dumps(value).encode()))
    assert outcomes == {"read", "refused"}
