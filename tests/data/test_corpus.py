from contextlib import chdir

import pytest

import tiny
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.errors import InputError
from runexp.io.folders import splits_named_by

TAGGED = "in O\nElmford B-LOC\n\nrain O\n"
BARE = '{"text": "rain"}\n'


def load(folder, files, limit=None, **table):
    for name, text in files.items():
        (folder / name).write_text(text)
    with chdir(folder):
        settings = DataSettings.model_validate({"corpus": ".", **table})
    return load_corpus(settings, installed().formats(), limit)


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("wnut17train.conll", ["train"]),
        ("final_test.txt", ["test"]),
        ("latest_train.txt", ["train"]),
        ("Validation.jsonl", ["dev"]),
        ("eng.testb", ["test"]),
        ("train_unlabeled.txt", ["unlabelled"]),
        ("test_unlabelled.txt", ["test"]),
        ("devices.txt", []),
    ],
)
def test_a_file_name_gives_its_split(name, splits):
    assert splits_named_by(name) == splits


def test_max_unlabelled_samples_that_split_alone_whatever_its_order(tmp_path, caplog):
    def kept(numbers, **table):
        raw = "".join(f'{{"text": "{number}"}}\n' for number in numbers)
        files = {"train": TAGGED, "test": raw, "unlabelled": raw}
        splits = load(tmp_path, files, **{"max_unlabelled": 10} | table).splits
        assert len(splits["test"]) == len(numbers)
        return [int(example.text) for example in splits["unlabelled"]]

    caplog.set_level("INFO")
    drawn = kept(range(100))
    assert len(drawn) == 10 and drawn == sorted(drawn) and drawn[-1] > 50
    assert "keeps 10 of 100 records" in caplog.text
    assert kept(range(99, -1, -1)) == drawn[::-1]
    assert kept(range(100), hold_out_seed=1) != drawn
    assert kept(range(100), max_unlabelled=200) == list(range(100))


def test_spans_over_whole_texts_are_held_out_as_classes_unless_turned_off(tmp_path, caplog):
    caplog.set_level("INFO")
    files = {"train": "Elmford B-LOC\n"}
    with pytest.raises(InputError, match=r"set data\.hold_out = 0"):
        load(tmp_path, files)
    assert "is a corpus of classes" in caplog.text
    assert list(load(tmp_path, files, hold_out=0).splits) == ["train"]


def test_a_folder_gives_its_splits(tmp_path):
    (tmp_path / "old_train").mkdir()
    files = {"train": TAGGED, ".train.swp": "", "test": BARE, "unlabelled": TAGGED, "README": ""}
    corpus = load(tmp_path, files, limit=1)
    assert (corpus.name, corpus.synthetic, corpus.credit) == (tmp_path.name, False, None)
    assert {split: [(e.text, bool(e.spans)) for e in s] for split, s in corpus.splits.items()} == {
        "train": [("in Elmford", True)],
        "test": [("rain", False)],
        "unlabelled": [("in Elmford", False)],
    }
    assert corpus.splits["unlabelled"][0].spans is None


def test_named_files_replace_a_split_and_keep_their_ids_apart(tmp_path):
    corpus = load(tmp_path, {"train1": TAGGED, "train2": TAGGED}, train=["train1", "train2"])
    assert [example.id for example in corpus.splits["train"]] == ["1:0", "1:1", "2:0", "2:1"]


def test_a_corpus_may_be_only_unlabelled_text(tmp_path):
    assert list(load(tmp_path, {"a": BARE}, corpus=None, unlabelled="a").splits) == ["unlabelled"]


def test_the_sample_takes_a_size_and_a_split_of_the_users(tmp_path):
    corpus = load(tmp_path, {"mine.txt": BARE}, corpus="sample-addresses", size=8, test="mine.txt")
    assert (corpus.name, corpus.synthetic) == ("sample-addresses+mine", True)
    assert [len(split) for split in corpus.splits.values()] == [8, 2, 1, 4]


@pytest.mark.parametrize(
    ("files", "table", "message"),
    [
        ({"dev.txt": TAGGED, "valid.txt": TAGGED}, {}, "dev split: dev.txt, valid.txt"),
        ({"train_dev.txt": TAGGED}, {}, "fits the splits train and dev"),
        ({"notes.txt": TAGGED}, {}, "no file's name contains train"),
        ({"train": BARE}, {}, "train:1: the record is not labelled"),
        ({"test": '{"text": "a", "spans": []}\n' + BARE}, {}, "test:2: .*other test records"),
        ({"test": '{"id": 1, "text": "a"}\n' + BARE}, {}, 'test:2: the id "1" .* line 1'),
        ({}, {"corpus": "wnut"}, 'Did you mean "wnut17"'),
        ({"a": TAGGED}, {"corpus": "a"}, "this is a file"),
        ({}, {"train": "absent"}, "absent: there is no such file"),
    ],
)
def test_a_wrong_corpus_is_refused(tmp_path, files, table, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, files, **table)


def test_a_copy_of_a_known_corpus_is_credited(corpora):
    corpus = load_corpus(DataSettings(corpus=corpora / "wnut17"), installed().formats())
    assert "Derczynski" in corpus.credit
    assert [len(split) for split in corpus.splits.values()] == [3394, 1009, 1287]


def test_labels_are_renamed_and_dropped_in_every_split(tmp_path, caplog):
    caplog.set_level("INFO", "runexp")
    files = {"train": "a B-LOC B-loc\nb B-PER O\n", "dev": "c B-loc\n"}
    corpus = load(tmp_path, files, rename={"loc": "LOC"}, drop=["PER"])
    assert [[s.key for s in e.spans] for [e] in corpus.splits.values()] == [[(0, 1, "LOC")]] * 2
    for note in ('"loc" to "LOC": 2 spans', 'Dropped "PER": 1 span', "after renaming: 1 span"):
        assert note in caplog.text
    with pytest.raises(InputError, match=r'data\.drop: .*"pers"\. Did you mean "PER"'):
        load(tmp_path, files, drop="pers")


def test_a_dev_split_is_held_out_only_where_there_is_none(tmp_path, caplog):
    caplog.set_level("INFO", "runexp")
    train = "".join(f"w{number} B-x\n\n" for number in range(20))
    corpus = load(tmp_path, {"train": train}, hold_out=0.25)
    assert [len(split) for split in corpus.splits.values()] == [15, 5]
    assert "5 of the 20 records in train were held out" in caplog.text
    assert len(load(tmp_path, {"dev": TAGGED}, hold_out=0.25).splits["train"]) == 20


def test_a_limit_keeps_every_common_class_after_records_are_held_out(tmp_path):
    records = ({"text": f"review {n}", "label": "ab"[n % 3 == 0]} for n in range(12_000))
    settings = DataSettings(
        train=tiny.write_lines(tmp_path / "a.jsonl", records), hold_out_test=0.2
    )
    train = load_corpus(settings, installed().formats(), limit=24).splits["train"]
    assert 4 <= sum(example.spans[0].label == "b" for example in train) <= 12
