import runpy
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

import runexp
import tiny
from project import LSTM
from runexp import Example, Span
from runexp.evaluation.scoring import score
from runexp.models.calibration import Calibration, calibrate

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "accuracy.py"))


def simulated(distort, seed):
    """One span in each text, which is right with a known chance, and scored otherwise."""
    source, gold, predicted = Random(seed), [], []
    for at in range(3000):
        chance, text = source.uniform(0.3, 1), Example(str(at), "Bo left")
        guess = Span(0, 2, "PER", distort(chance))
        gold.append(replace(text, spans=(Span(0, 2, "PER"),) * (source.random() < chance)))
        chosen = guess.score > 0.5
        predicted.append(replace(text, spans=(guess,) * chosen, candidates=(guess,) * (not chosen)))
    return gold, predicted


@pytest.mark.parametrize("distort", [lambda p: 0.7 * p**2, lambda p: p**0.2])
def test_scores_become_true_on_other_records(distort):
    calibration = calibrate(*simulated(distort, 0), nested=False, single_label=False)
    gold, raw = simulated(distort, 1)
    mapped = [calibration.apply(example, nested=False) for example in raw]
    error = BENCHMARK["calibration_error"]
    assert error(gold, mapped) < 0.04 < 0.2 < error(gold, raw)
    assert score(gold, mapped).f1 >= score(gold, raw).f1 - 0.01


def test_a_threshold_never_parts_a_relation_from_its_subject_or_keeps_an_overlap():
    person, place = Span(0, 2, "PER", 0.2), Span(8, 11, "LOC", 0.9)
    relation, wider = Span(8, 11, "at", 0.9, Span(0, 2, "PER")), Span(3, 11, "LOC", 0.4)
    example = Example("0", "Bo left Elm", (person, place, relation), (wider,))
    assert Calibration(threshold=0.3).apply(example, nested=False).spans == (place,)
    assert len(Calibration(threshold=0.1).apply(example, nested=True).spans) == 4


def test_a_run_stores_its_calibration_and_marks_dev(project):
    project.write("[runs.a]\nepochs = 2\n[runs.raw]\nextends = 'a'\ncalibrate = false")
    table = project.run().set_index("step")
    assert list(table.note) == ["fitted on dev", ""] and table.dev_f1["a"] >= table.dev_f1["raw"]
    for split in ("dev", "test"):
        stored = tiny.read_lines(project.step() / "predictions" / f"{split}.jsonl")
        found = runexp.load(project.step()).predict([record["text"] for record in stored])
        scores = [span["score"] for record in stored for span in record["spans"]]
        assert [s.score for e in found for s in e.spans] == pytest.approx(scores, abs=1e-4)


def test_a_vote_of_weak_members_is_fitted_and_no_worse_than_they_are(project, cli):
    weak = f'{LSTM}\nhead = "crf"\ncalibrate = false\nepochs = 3\nlearning_rate = 2e-2\n'
    table = (
        project.write(f"[runs.a]\n{weak}seeds = [1, 2]").run().set_index("step").iloc[[0, 1, -1]]
    )
    assert table.dev_f1["a"] >= 0.8 * table.dev_f1.iloc[:2].min() > 0
    assert "fitted on dev" in table.note["a"]
    files = (project.step(f"a-seed{seed}") / "predictions" / "dev.jsonl" for seed in (1, 2))
    assert "the vote keeps" in cli("vote", *files, "-o", project.root / "vote.jsonl")[2]
