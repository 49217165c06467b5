import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from runexp import vote
from runexp.cli import build_app
from runexp.ensemble.files import read_member
from runexp.errors import InputError
from runexp.evaluation.files import score_files

CITY = {"start": 0, "end": 5, "label": "[city]"}


def write(path, *spans, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    records = [
        {"id": "a", "text": "Paris today", "spans": spans, **keys},
        {"id": "b", "text": "nothing", "spans": [], **keys, "candidates": []},
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def run(*arguments):
    app = build_app(arguments[:1])
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_vote_and_then_score_against_a_token_file(tmp_path):
    a = write(tmp_path / "a.jsonl", CITY | {"score": 0.8})
    b = write(tmp_path / "b.jsonl", candidates=[CITY | {"score": 0.4}])
    gold, out = tmp_path / "gold.conll", tmp_path / "out.jsonl"
    gold.write_text("Paris B-[city]\ntoday O\n\nnothing O\n")
    assert "2 records with 1 span" in run("vote", a, b, "--weights", "1,3", "-o", out)
    assert [json.loads(line) for line in out.read_text().splitlines()] == [
        {"id": "a", "text": "Paris today", "spans": [CITY | {"score": 0.5}]},
        {"id": "b", "text": "nothing", "spans": []},
    ]
    assert json.loads(run("score", gold, out, "--json"))["labels"]["[city]"]["f1"] == 1
    row = run("score", gold, out).splitlines()[1]
    assert row.split() == ["[city]", "100.00", "100.00", "100.00", "1", "1", "1"]
    assert "0 spans" in run("vote", a, b, "--weights", "1,3", "--hard", "--flat", "-o", out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weights", "1,x"], "not a list of numbers"),
        (["--weights", "1,2,3"], "has 3 values for 2 members"),
        (["--threshold", "2"], "from 0 to 1"),
        ([], r"b\.jsonl:1 .* the score 80"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, options, message):
    a, b = write(tmp_path / "a.jsonl"), write(tmp_path / "b.jsonl", CITY | {"score": 80})
    with pytest.raises(InputError, match=message):
        run("vote", a, b, *options, "-o", tmp_path / "new/out.jsonl")
    assert sorted(tmp_path.iterdir()) == [a, b]


def test_the_output_cannot_be_a_member_or_a_folder(tmp_path, monkeypatch):
    a, b = write(tmp_path / "a.jsonl"), write(tmp_path / "b.jsonl")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="would be lost"):
        vote([a, b], "b.jsonl")
    with pytest.raises(InputError, match="is a folder"):
        vote([a, b], tmp_path)


def test_labels_are_declared_on_records_or_by_a_step(tmp_path):
    step = write(tmp_path / "step/predictions/dev.jsonl")
    (tmp_path / "step/run.json").write_text('{"format": 1, "labels": ["x", "y"]}')
    out = tmp_path / "out.jsonl"
    vote([step, write(tmp_path / "silent.jsonl")], out)
    assert read_member(out).labels == ("x", "y")
    vote([step, write(tmp_path / "same.jsonl", labels=["y", "x"])], out)
    vote([write(tmp_path / "fewer.jsonl", labels=["x"]), step], out)
    assert read_member(out).labels == ("x", "y")
    with pytest.raises(InputError, match=r"other\.jsonl declares labels that .* lacks: z"):
        vote([step, write(tmp_path / "other.jsonl", labels=["x", "z"])], out)


def test_a_file_cannot_declare_two_sets_of_labels(tmp_path):
    path = write(tmp_path / "a.jsonl", labels=["x"])
    path.write_text(path.read_text().replace('["x"]', '["y"]', 1))
    with pytest.raises(InputError, match=r"a\.jsonl:2 .* declares other labels"):
        read_member(path)


def test_an_unlabelled_file_is_not_scored(tmp_path):
    bare = tmp_path / "bare.jsonl"
    bare.write_text('{"id": "a", "text": "Paris today"}\n{"id": "b", "text": "nothing"}\n')
    with pytest.raises(InputError, match=r"bare\.jsonl:1 .* is unlabelled"):
        score_files(bare, write(tmp_path / "a.jsonl"))


def test_scoring_and_voting_load_no_heavy_library():
    code = (
        "import sys, runexp.cli.results, runexp.evaluation.files, runexp.ensemble.files;"
        "print({'torch', 'pandas', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
