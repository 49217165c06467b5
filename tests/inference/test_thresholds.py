"""A threshold is honoured or refused, wherever it is given."""

import json
import shutil

import pandas as pd
import pytest

import runexp
import tiny
from runexp import InputError

REFUSAL = "the threshold is 0.01, but models leave out the spans that score under 0.05"


@pytest.mark.parametrize("step", ["tags", "classes", "vote", "int8"])
def test_one_under_the_lowest_score_is_refused(released, tmp_path, step):
    model, file = runexp.load(released / step), tiny.write_lines(tmp_path / "in", tiny.records(2))
    for use in (
        lambda: runexp.load(released / step, threshold=0.01),
        lambda: model.predict(["Bo"], threshold=0.01),
        lambda: model.stream([], threshold=0.01),
        lambda: model.predict_frame(pd.DataFrame({"text": ["Bo"]}), threshold=0.01),
        lambda: runexp.predict(model, file, tmp_path / "out.jsonl", threshold=0.01),
    ):
        with pytest.raises(InputError, match=REFUSAL):
            use()
    assert not (tmp_path / "out.jsonl").exists()
    assert model.predict(["Bo saw Oakby"], threshold=0.05)[0].spans


def test_the_command_refuses_it(cli, rules):
    status, printed, message = cli("predict", rules, "--text", "Oakby", "--threshold", 0.01)
    assert (status, printed) == (2, "") and REFUSAL in message


def test_calibration_can_raise_the_lowest_score(released, tmp_path, caplog):
    file = shutil.copytree(released / "tags/model", tmp_path / "copy") / "runexp.json"
    # It takes the square root of the odds, so 1 to 19 becomes 0.187.
    curve = {"calibration": {"spans": [0.5, 0.5, 0]}, "rename": {"PER": "person"}}
    file.write_text(json.dumps(json.loads(file.read_bytes()) | curve))
    runexp.load(file.parent).predict(["Bo"], threshold=0.2)
    assert not caplog.text
    runexp.load(file.parent).predict(["Bo"], threshold=0.1)
    runexp.load(file.parent, threshold=0.1).predict(["Bo"])
    assert caplog.text.count("leaves out spans that score under 0.187") == 2


@pytest.mark.parametrize(("threshold", "spans"), [(0.01, 1), (0.05, 0)])
def test_a_vote_honours_it(cli, tmp_path, threshold, spans):
    near = [{"start": 0, "end": 2, "label": "PER", "score": 0.06}]
    files = [
        tiny.write_lines(tmp_path / f"{at}.jsonl", [{"text": "Bo", "spans": [], "candidates": own}])
        for at, own in enumerate([near, []])
    ]
    assert cli("vote", *files, "--threshold", threshold, "-o", tmp_path / "out.jsonl")[0] == 0
    assert len(tiny.read_lines(tmp_path / "out.jsonl")[0]["spans"]) == spans
