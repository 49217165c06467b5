"""Frames, lists and loaded models work wherever paths do."""

import pandas as pd
import pytest

import runexp

OPTIONS = {"text_field": "ship_to", "mention_fields": "city"}


@pytest.fixture
def frame():
    columns = {"ship_to": ["Flat 1\r\nOakby", "Dunwick"], "city": ["Oakby", "Dunwick"]}
    return pd.DataFrame(columns, index=[17, 42])


def test_a_frame_and_a_loaded_model_give_what_their_files_give(rules, frame, tmp_path):
    model, file = runexp.load(rules), tmp_path / "orders.csv"
    frame.to_csv(file, index=False)
    result = runexp.evaluate(model, frame, options=OPTIONS)
    assert result == runexp.evaluate(rules, file, options=OPTIONS) and result.recall == 0.5
    predicted = model.predict(frame.ship_to)
    assert runexp.score(frame, predicted, gold_options=OPTIONS).f1 == result.f1
    assert (
        runexp.predict(model, frame, tmp_path / "out.csv", options={"text_field": "ship_to"}) == 2
    )
    assert pd.read_csv(tmp_path / "out.csv").city_predicted.fillna("").tolist() == ["Oakby", ""]
    [task] = runexp.select(model, frame, exclude=frame[1:], options={"text_field": "ship_to"})
    assert task.text == frame.ship_to[17]
    assert runexp.audit(model) == runexp.audit(rules) != []
    voted = runexp.vote([predicted, predicted], tmp_path / "vote.jsonl")
    assert [len(example.spans) for example in voted] == [1, 0]


def test_an_error_names_the_argument_the_row_and_the_option(rules, frame):
    frame.loc[42, "city"] = "Elmford"
    with pytest.raises(runexp.InputError, match=r"^file, row 42: .*Elmford"):
        runexp.evaluate(rules, frame, options=OPTIONS)
    with pytest.raises(runexp.InputError, match=r"^file\b.*the option text_field") as refusal:
        runexp.evaluate(rules, frame, options={"text_field": "to"})
    assert "--" not in str(refusal.value) and "memory" not in str(refusal.value)


def test_what_a_loaded_model_cannot_honour_is_refused(rules, frame, tmp_path):
    with pytest.raises(runexp.InputError, match="`max_length` cannot change a loaded model"):
        runexp.evaluate(runexp.load(rules), frame, options=OPTIONS, max_length=9)
    with pytest.raises(runexp.InputError, match="loaded with a `threshold`"):
        runexp.auto(frame, models=[runexp.load(rules, threshold=0.9)], results=tmp_path)
