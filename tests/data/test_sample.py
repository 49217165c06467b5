import hashlib

import pytest

from runexp.datasets.addresses import generate
from runexp.io.native import native_lines
from runexp.records import is_nested, labels_of

CCKS_LABELS = (
    *("assist", "cellno", "city", "community", "devzone", "distance", "district", "floorno"),
    *("houseno", "intersection", "poi", "prov", "road", "roadno", "subpoi", "town"),
    "village_group",
)


@pytest.fixture(scope="module")
def splits():
    return generate()


def mentions(examples, label):
    return [e.text[s.start : s.end] for e in examples for s in e.spans if s.label == label]


def test_sizes_labels_and_length(splits):
    assert [len(split) for split in splits.values()] == [1000, 250, 250, 500]
    assert all(labels_of(splits[split]) == CCKS_LABELS for split in ("train", "dev", "test"))
    assert all(example.spans is None for example in splits["unlabelled"])
    assert not is_nested(splits["train"])
    assert 18 < sum(len(example.text) for example in splits["train"]) / 1000 < 22
    assert len({example.text for split in splits.values() for example in split}) == 2000


@pytest.mark.parametrize("split", ["dev", "test"])
def test_held_out_splits_have_names_that_train_never_saw(splits, split):
    seen = {city[:2] for city in mentions(splits["train"], "city")}
    cities = mentions(splits[split], "city")
    assert 0.25 < sum(city[:2] not in seen for city in cities) / len(cities) < 0.55


def test_suffixes_are_dropped_parts_reordered_and_noise_added(splits):
    train = splits["train"]
    assert {city.endswith("市") for city in mentions(train, "city")} == {True, False}
    orders = [" ".join(span.label for span in example.spans) for example in train]
    assert any("city district" in order for order in orders)
    assert any("town district" in order for order in orders)
    assert any(sum(s.end - s.start for s in e.spans) < len(e.text) for e in train)


def test_the_corpus_is_the_same_everywhere(splits):
    text = "".join(line for split in splits.values() for line in native_lines(split))
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "5e30bad090966078"
