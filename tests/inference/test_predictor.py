"""A loaded model in a user's program: frames, thresholds, notebooks and other processes."""

import pickle
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import runexp
import tiny
from runexp import Example, InputError, Span
from runexp.models import folder
from runexp.models.base import Predictor
from runexp.models.description import Description, write_description
from runexp.models.splitting import Splitter

TEXTS = [record["text"] for record in tiny.records(12, 5)]


@pytest.fixture
def frame():
    columns = {"ship_to": ["Oakby 101", None, "Port Elm, Oakby"], "city": ["007", "NA", None]}
    return pd.DataFrame(columns, index=pd.Index(["b", "a", "b"], name="key"))


def test_a_frame_keeps_its_rows_and_index(rules, frame):
    before, wide = frame.copy(), runexp.load(rules).predict_frame(frame, text_field="ship_to")
    pd.testing.assert_frame_equal(wide[["ship_to", "city"]], before)
    pd.testing.assert_frame_equal(frame, before)
    assert list(wide.city_predicted.fillna("-")) == ["Oakby", "-", "Port Elm | Oakby"]


def test_a_long_frame_has_a_row_for_each_span(rules, frame):
    model = runexp.load(rules)
    long = model.predict_frame(frame, text_field="ship_to", long=True)
    assert list(long.index) == ["b"] * 4 and list(long.start) == [0, 6, 0, 10]
    assert list(long.mention) == ["Oakby", "101", "Port Elm", "Oakby"]
    empty = model.predict_frame(frame[:0], text_field="ship_to", long=True)
    assert empty.dtypes.equals(long.dtypes) and empty.empty


def test_a_frame_or_a_dict_is_never_read_as_its_keys(rules, frame):
    model = runexp.load(rules)
    for wrong in (frame, {"text": "Oakby"}):
        with pytest.raises(InputError, match="predict_frame"):
            model.predict(wrong)
    with pytest.raises(InputError, match=r"no column 'shipto'.*ship_to"):
        model.predict_frame(frame, "shipto")
    assert model.predict(frame.ship_to.dropna())[0].spans[0].text == "Oakby"


@pytest.mark.parametrize("step", ["spans", "tags", "vote"])
def test_a_threshold_keeps_the_spans_from_that_score_up(released, step):
    model = runexp.load(released / step)
    scores = sorted(span.score for example in model.predict(TEXTS) for span in example.spans)
    middle = scores[len(scores) // 2]
    strict = runexp.load(released / step, threshold=middle).predict(TEXTS)
    assert strict == model.predict(TEXTS, threshold=middle)
    kept = [span.score for example in strict for span in example.spans]
    assert min(kept) == middle and len(scores) > len(kept) >= len(scores) // 2


class FirstLetter(Predictor):
    labels = ("initial",)

    def predict_batch(self, examples):
        return [replace(e, spans=(Span(0, 1, "initial", 0.6),) * bool(e.text)) for e in examples]


class FirstLetterModel(Description):
    runtime: str = "first_letter"

    def open(self, folder, members):
        return FirstLetter()


def test_a_new_kind_of_model_needs_only_a_description_and_a_predictor(tmp_path, monkeypatch, frame):
    monkeypatch.setitem(folder._KINDS, "first_letter", FirstLetterModel)
    write_description(tmp_path, FirstLetterModel(rename={"initial": "letter"}))
    model = runexp.load(tmp_path)
    assert list(model.predict_frame(frame, "ship_to").letter.fillna("-")) == ["O", "-", "P"]
    assert (
        model.predict(["Oakby"])[0].spans and not model.predict(["Oakby"], threshold=0.7)[0].spans
    )


def test_a_notebook_shows_spans_and_no_markup_of_the_users():
    spans = Span(0, 6, "<i>"), Span(0, 3, "inner"), Span(5, 8, "crossing")
    shown = Example("0", "<b>&x yz", spans)._repr_html_()
    assert shown.count("<mark") == shown.count("</mark>") == 3
    assert "&lt;b&gt;" in shown and "&lt;i&gt;" in shown and "<i>" not in shown


@pytest.mark.parametrize("step", ["spans", "tags", "prompts", "classes", "vote", "onnx", "int8"])
def test_a_pickle_works_where_the_folder_is_not(released, tmp_path, step):
    model = runexp.load(shutil.copytree(released / step, tmp_path / "copy"))
    expected, pickled = model.predict(TEXTS), pickle.dumps(model)
    shutil.rmtree(tmp_path / "copy")
    assert pickle.loads(pickle.dumps(pickle.loads(pickled))).predict(TEXTS) == expected


def test_rules_and_published_taggers_can_be_pickled(rules, tiny_tagger):
    for model in map(runexp.load, (rules, tiny_tagger)):
        expected = model.predict(TEXTS)
        assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == expected
        assert any(example.spans for example in expected)


def test_dask_spreads_an_export_over_processes(released):
    import dask.dataframe as dd
    from dask.distributed import Client

    model, frame = runexp.load(released / "onnx"), pd.DataFrame({"ship_to": TEXTS})
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **local):
        parts = dd.from_pandas(frame, npartitions=4).map_partitions(
            model.predict_frame, "ship_to", meta=model.predict_frame(frame[:0])
        )
        found = parts.compute()
    pd.testing.assert_frame_equal(found, model.predict_frame(frame), check_dtype=False)
    assert found[model.labels[0]].notna().any()


def test_a_padded_batch_is_divided_where_that_saves_more_than_a_call():
    sizes = [10, 40, 9, 38, 10, 9]
    assert list(Splitter(size=int).split(sizes, range(6))) == [[1, 3, 0, 4, 2, 5]]
    assert list(Splitter(size=int, most_padding=16).split(sizes, range(6))) == [
        [1, 3],
        [0, 4, 2, 5],
    ]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_gives_nearly_the_same_scores(released, precision):
    full, half = (
        [
            span.score
            for e in runexp.load(released / "spans", precision=p).predict(TEXTS)
            for span in e.spans
        ]
        for p in ("fp32", precision)
    )
    assert half != full and half == pytest.approx(full, abs=0.05)
    with pytest.raises(InputError, match="is an export"):
        runexp.load(released / "onnx", precision=precision)
