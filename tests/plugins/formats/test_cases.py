"""Small files with known results, and the real corpora with their published counts."""

import gzip
import json
from pathlib import Path

import pytest

from runexp.api.registry import installed
from runexp.io.files import read_examples

CASES = Path(__file__).parents[2] / "cases"
EXPECTED = {
    f"{folder}{name}": expected
    for folder in ("", "misread/", "irregular/")
    for name, expected in json.loads((CASES / folder / "expected.json").read_text("utf-8")).items()
}


def read_case(path):
    return [
        (e.id, e.text, e.spans and json.loads(json.dumps([span.key for span in e.spans])))
        for e in read_examples(path, installed().formats())
    ]


@pytest.mark.parametrize("name", [name for name in EXPECTED if "records" in EXPECTED[name]])
def test_a_case_is_read(name, tmp_path):
    found = read_case(CASES / name)
    for (identity, text, spans), record in zip(found, EXPECTED[name]["records"], strict=True):
        assert (text, None if spans is None else list(spans)) == (
            record["text"],
            record.get("spans"),
        )
        assert identity == record.get("id", identity)
    if name.endswith(".ann"):
        return
    (tmp_path / "packed").write_bytes(gzip.compress((CASES / name).read_bytes()))
    assert read_case(tmp_path / "packed") == found


@pytest.mark.parametrize("name", [name for name in EXPECTED if "records" not in EXPECTED[name]])
def test_a_case_is_refused_or_flagged(name, cli):
    status, out, error = cli("inspect", CASES / name)
    if "refused" in EXPECTED[name]:
        assert status == 2 and all(part in error for part in EXPECTED[name]["refused"])
    else:
        said = error if status == 2 else out.partition("Worth a look:")[2]
        assert said and all(part in said for part in EXPECTED[name]["flagged"])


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
        ("waimai/waimai_10k.csv", 11987, 11987),
        ("crossner_science/train.txt", 200, 1075),
        ("crossner_science/dev.txt", 450, 2538),
        ("crossner_science/test.txt", 543, 3089),
        ("bc5cdr/train.tsv", 4560, 9385),
        ("bc5cdr/dev.tsv", 4581, 9593),
        ("bc5cdr/test.tsv", 4797, 9809),
        ("usaddress/train.xml", 1513, 10722),
        ("usaddress/test.xml", 146, 1094),
        ("conll04/train.json", 922, 3377 + 1283),
        ("conll04/dev.json", 231, 893 + 343),
        ("conll04/test.json", 288, 1079 + 422),
        ("ncbi_disease/dev", 100, 787),
        ("meddocan/train", 500, 11333),
        ("meddocan/dev", 250, 5801),
        ("meddocan/test", 250, 5661),
        ("ncbi_linked/dev.jsonl", 100, 757),
        ("wnut17/wnut17train.conll", 3394, 1975),
        ("wnut17/emerging.dev.conll", 1009, 836),
        ("wnut17/emerging.test.annotated", 1287, 1079),
        ("wnut17/submissions/arcada", 1287, 787),
        ("wnut17/submissions/spinningbytes.txt", 1287, 824),
    ],
)
def test_real_corpus(corpora, name, records, spans, warned):
    examples = list(read_examples(corpora / name, installed().formats()))
    assert (len(examples), sum(len(e.spans or ()) for e in examples)) == (records, spans)
    assert not warned()
