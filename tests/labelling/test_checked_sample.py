"""The sample of unlabelled texts that the user checks, and the sheets that come back."""

import pandas as pd
import pytest

import runexp
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings

TEXTS = [f"Bo left Oakby on day {day}" for day in range(12)]


@pytest.fixture
def data(tmp_path):
    """A [data] table with a sample of 4 texts, and these frames as its corrections."""
    pd.DataFrame({"n": 1, "body": TEXTS}).to_csv(tmp_path / "texts.csv", header=False, index=False)

    def table(*sheets):
        files = [tmp_path / f"sheet{at}.csv" for at in range(len(sheets))]
        for sheet, file in zip(sheets, files, strict=True):
            sheet.to_csv(file, index=False)
        keys = {"unlabelled": str(tmp_path / "texts.csv"), "text_field": 2, "hold_out_texts": 4}
        return keys | {"corrections": list(map(str, files))}

    return table


def load(table):
    return load_corpus(DataSettings(**table), installed().formats()).splits


def sheet(texts, **columns):
    return pd.DataFrame({"id": range(len(texts)), "text": texts, **columns, "reviewed": "x"})


@pytest.fixture
def sample(data):
    return [example.text for example in load(data())["test"]]


def test_rows_that_a_model_chose_neither_score_nor_teach_the_sample(data, sample):
    splits = load(data(sheet(TEXTS, PER="Bo").assign(doubt=0.5)))
    assert [example.spans for example in splits["test"]] == [None] * 4
    assert {example.text for example in splits["train"]} == {*TEXTS} - {*sample}


def test_the_samples_labels_leave_train_as_it_is(data, sample):
    chosen, checked = sheet(["Bo is new"], PER="Bo"), sheet(sample, PER="", LOC="Oakby")
    for sheets in ((chosen, checked), (checked, chosen)):
        splits = load(data(*sheets))
        records = splits["train"] + splits["test"]
        assert [(len(example.spans), example.unknown) for example in records] == [(1, ())] * 5


def test_a_typo_under_a_label_that_train_lacks_is_refused(data, sample):
    checked = sheet(sample, PER="Bo", LOC=["Oakby", "Oakbi", "Oakby", "Oakby"])
    with pytest.raises(runexp.InputError, match=r'sheet1.csv:3: the mention "Oakbi"'):
        load(data(sheet(["Bo is new"], PER="Bo"), checked))


def test_a_teacher_may_have_a_label_that_the_sample_lacks_but_not_in_another_case(
    data, sample, tmp_path
):
    def run(label):
        models = {"list": {"lexicon": {label: ["day"]}}}
        manifest = {"name": "a", "data": data(sheet(sample, PER="Bo")), "models": models}
        return runexp.run(manifest, results=tmp_path / "results")

    assert run("rare").test_f1.tolist() == [0]
    with pytest.raises(runexp.InputError, match="lacks: per"):
        run("per")
