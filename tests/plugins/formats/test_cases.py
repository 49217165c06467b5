"""Small files with known results, and the real corpora with their published counts."""

import json
from pathlib import Path

import pytest

from runexp.api import InputError
from runexp.api.registry import installed
from runexp.data.files import read_examples

CASES = Path(__file__).parents[2] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))
# No built-in format reads these, so each must be refused rather than misread.
UNSUPPORTED = {
    *("gbk.conll", "utf16.conll", "competition-unlabelled.txt", "competition-tagged.txt"),
    *("cluener-repeated.json", "inclusive-array.json", "stringified-labels.csv"),
    *("doccano-plain.jsonl", "doccano-entities.jsonl", "uie-prompts.txt"),
    *("tokens-and-tags.jsonl", "utf16-offsets.jsonl"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    examples = read_examples(CASES / name, installed().formats())
    if name in UNSUPPORTED or "refused" in EXPECTED[name]:
        with pytest.raises(InputError) as caught:
            list(examples)
        assert all(part in str(caught.value) for part in EXPECTED[name].get("refused", [name]))
        return
    for example, record in zip(examples, EXPECTED[name]["records"], strict=True):
        spans = None if example.spans is None else [list(span.key) for span in example.spans]
        assert (example.text, spans) == (record["text"], record.get("spans"))
        assert example.id == record.get("id", example.id)


@pytest.mark.parametrize(
    ("name", "records", "spans"),
    [
        ("ncap/dev.txt", 2985, 17024),
        ("ccks2021/dev.conll", 1970, 9888),
        ("danplus/da_news_train.tsv", 4383, 4040),
        ("wnut17/wnut17train.conll", 3394, 1975),
        ("wnut17/submissions/arcada", 1287, 787),
        ("wnut17/submissions/spinningbytes.txt", 1287, 824),
    ],
)
def test_real_corpus(corpora, name, records, spans):
    examples = list(read_examples(corpora / name, installed().formats()))
    assert (len(examples), sum(len(example.spans) for example in examples)) == (records, spans)
