"""What is unknown is not scored, and intervals are honest."""

import json

import pytest

import runexp
from runexp import Example, Span
from runexp.evaluation.significance import f1_interval, record_counts
from runexp.models.calibration import calibrate

TEXT = "Ada left Port Elm"
ADA, PORT_ELM = {"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 17, "label": "LOC"}


@pytest.mark.parametrize(
    ("keys", "predicted"),
    [
        ({}, 3),
        ({"unknown": [{"start": 9, "end": 17}]}, 2),
        ({"unknown": [{"label": "LOC"}]}, 1),
        ({"unknown": [{"start": 9, "end": 17, "label": "PER"}]}, 3),
        ({"unknown": [{"start": 9, "end": 13}]}, 3),
        # The span that contradicts a given one still counts.
        ({"partial": True}, 2),
        ({"partial": 0.5}, 1.5),
    ],
)
def test_only_the_predictions_that_the_gold_can_judge_are_counted(keys, predicted):
    guess = {"text": TEXT, "spans": [ADA, PORT_ELM, ADA | {"label": "LOC"}]}
    result = runexp.score([{"text": TEXT, "spans": [ADA], **keys}], [guess])
    assert (result.correct, result.predicted, result.gold) == (1, predicted, 1)


def test_the_keys_survive_conversion_and_never_reach_a_prediction(cli, rules, tmp_path):
    record = {"id": "a", "text": TEXT, "spans": [], "partial": True}
    record["unknown"] = [{"start": 9, "end": 17}, {"label": "PER"}]
    (file := tmp_path / "in.jsonl").write_text(json.dumps(record))
    cli("convert", file, "-o", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == record
    runexp.predict(rules, file, tmp_path / "predicted.jsonl")
    assert not json.loads((tmp_path / "predicted.jsonl").read_text()).keys() & {
        "unknown",
        "partial",
    }


@pytest.mark.parametrize(
    "keys", [{"unknown": [{"start": 9}]}, {"unknown": [{"start": 9, "end": 99}]}, {"partial": 2}]
)
def test_wrong_keys_are_refused(keys):
    records = [{"text": TEXT, "spans": [], **keys}]
    with pytest.raises(runexp.InputError, match=rf'row 0: "{next(iter(keys))}" must'):
        runexp.score(records, records)


def test_calibration_learns_nothing_from_an_unknown_span():
    right, other = Span(0, 3, "PER", 0.7), Span(9, 17, "LOC", 0.9)
    gold = Example("a", TEXT, (right,), unknown=(runexp.api.Unknown(9, 17),))
    with_other, without = (
        calibrate([gold] * 9, [Example("a", TEXT, spans)] * 9, False, False)
        for spans in ((right, other), (right,))
    )
    assert with_other == without


def interval(right, wrong=0, document=lambda at: None):
    gold = [
        Example(str(at), "a", (Span(0, 1, "x"),), document=document(at))
        for at in range(right + wrong)
    ]
    guesses = [e.with_spans((Span(0, 1, "xy"[at >= right]),)) for at, e in enumerate(gold)]
    return f1_interval(record_counts(gold, guesses))


def test_an_interval_is_wide_for_few_texts_and_for_few_documents():
    assert interval(1)[0] < 0.1 and 0.6 < interval(20)[0] < 0.9 and interval(2000)[0] > 0.99
    low, high = interval(300, 100)
    by_document = interval(300, 100, lambda at: str(at // 50))
    assert 0.69 < low < high < 0.8 and by_document[1] - by_document[0] > 4 * (high - low)
