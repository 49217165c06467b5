"""Small files with known results, and the real corpora with their published counts."""

import json
from pathlib import Path

import pytest

from runexp.api import InputError
from runexp.api.registry import installed
from runexp.data.files import read_examples

CASES = Path(__file__).parents[2] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    examples = read_examples(CASES / name, installed().formats())
    if "refused" in EXPECTED[name]:
        with pytest.raises(InputError) as caught:
            list(examples)
        assert all(part in str(caught.value) for part in EXPECTED[name]["refused"])
        return
    for example, record in zip(examples, EXPECTED[name]["records"], strict=True):
        spans = None if example.spans is None else [list(span.key) for span in example.spans]
        assert (example.text, spans) == (record["text"], record.get("spans"))
        assert example.id == record.get("id", example.id)


@pytest.mark.parametrize(
    ("name", "records", "spans"),
    [
        ("ncap/train.txt", 8957, 50934),
        ("ncap/dev.txt", 2985, 17024),
        ("ncap/test.txt", 2985, 16704),
        ("ccks2021/train.conll", 8856, 43082),
        ("ccks2021/dev.conll", 1970, 9888),
        ("ccks2021/final_test.txt", 50000, 0),
        ("cluener/train.json", 10748, 23971),
        ("cluener/dev.json", 1343, 3072),
        ("danplus/da_news_train.tsv", 4383, 4040),
        ("danplus/da_news_dev.tsv", 564, 504),
        ("danplus/da_news_test.tsv", 565, 566),
        ("wnut17/wnut17train.conll", 3394, 1975),
        ("wnut17/emerging.dev.conll", 1009, 836),
        ("wnut17/emerging.test.annotated", 1287, 1079),
        ("wnut17/submissions/arcada", 1287, 787),
        ("wnut17/submissions/spinningbytes.txt", 1287, 824),
    ],
)
def test_real_corpus(corpora, name, records, spans):
    examples = list(read_examples(corpora / name, installed().formats()))
    assert (len(examples), sum(len(e.spans or ()) for e in examples)) == (records, spans)
