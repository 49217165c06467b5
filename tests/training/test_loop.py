import io
from dataclasses import replace

import pytest
import torch

import runexp
import tiny
from project import distance, flat
from runexp.training import progress
from runexp.training.extraction import Extraction
from runexp.training.optimiser import set_rates
from runexp.training.task import Evaluation


def test_a_run_learns_and_its_saved_model_predicts_the_same(project):
    table = project.run("defaults.epochs=8")
    assert table.test_f1[0] == 1.0
    stored = tiny.read_lines(project.step() / "predictions" / "test.jsonl")
    moved = (project.step() / "model").rename(project.root / "moved")
    assert {f.suffix for f in moved.rglob("*")} <= {".json", ".safetensors", ".txt", ".npz"}
    again = runexp.load(moved).predict([record["text"] for record in stored])
    for record, example in zip(stored, again, strict=True):
        assert [tuple(span.values()) for span in record["spans"]] == [
            (*span.key, pytest.approx(span.score, abs=1e-4)) for span in example.spans
        ]


def test_the_best_epoch_is_kept_and_patience_stops_early(project, monkeypatch):
    merits = iter([0.1, 0.9, 0.5, 0.9, 1.0])
    monkeypatch.setattr(Extraction, "evaluate", lambda *_: Evaluation({}, next(merits)))
    seen = project.watch("", "defaults.epochs=9", "defaults.patience=2")
    assert (len(seen), project.read("run.json")["best_epoch"]) == (4 * 6, 2)
    assert torch.equal(project.weights()["head.bilinear"], seen[11]["weights"]["head.bilinear"])


@pytest.mark.parametrize(("precision", "passes"), [("fp32", 3), ("bf16", 4)])
def test_dev_is_predicted_again_only_if_the_best_epoch_was_not_in_fp32(
    project, monkeypatch, precision, passes
):
    merits, splits = iter([0.1, 0.9, 0.5]), []
    evaluate, predict = Extraction.evaluate, Extraction._predict
    monkeypatch.setattr(
        Extraction, "evaluate", lambda *own: replace(evaluate(*own), selection_metric=next(merits))
    )
    monkeypatch.setattr(Extraction, "_predict", lambda *own: splits.append(own[1]) or predict(*own))
    project.run("defaults.epochs=3", "defaults.batch_size=2", f"defaults.precision={precision}")
    assert splits.count("dev") == passes
    stored = tiny.read_lines(project.step() / "predictions" / "dev.jsonl")
    again = runexp.load(project.step()).predict([record["text"] for record in stored])
    scores = [span["score"] for record in stored for span in record["spans"]]
    assert scores == pytest.approx([span.score for e in again for span in e.spans], abs=1e-4)
    assert scores


def test_the_head_has_its_own_rate(project):
    first, *_, last = project.watch("", "defaults.learning_rate=0", "defaults.epochs=1")
    moved = {name for name, w in last["weights"].items() if not w.equal(first["weights"][name])}
    assert moved == {name for name in first["weights"] if name.startswith("head.")}


def test_gradients_are_clipped(project):
    [free] = project.watch("", "runs.a.steps=1")
    [clipped] = project.watch("", "runs.a.steps=1", "runs.a.clip=0.01")
    assert flat(free["gradients"]).norm() > 0.1
    assert float(flat(clipped["gradients"]).norm()) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(("done", "rate"), [(0.05, 1.0), (0.1, 2.0), (0.55, 1.0), (1.0, 0.0)])
def test_the_rate_rises_and_falls(done, rate):
    optimiser = torch.optim.SGD([{"params": [torch.zeros(1)], "peak_lr": 2.0}])
    set_rates(optimiser, done, warmup=0.1)
    assert optimiser.param_groups[0]["lr"] == pytest.approx(rate)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_gives_nearly_the_same_gradient(project, precision):
    [full] = project.watch("'fgm'", "runs.a.steps=1")
    [half] = project.watch("'fgm'", "runs.a.steps=1", f"runs.a.precision={precision}")
    assert 1e-5 < distance(half["gradients"], full["gradients"]) < 0.05


def test_a_run_starts_from_another_runs_head_even_with_other_labels(project):
    renamed = [
        record | {"spans": [record["spans"][0], record["spans"][1] | {"label": "ZONE"}]}
        for record in tiny.records(8)
    ]
    tiny.write_lines(project.root / "other.jsonl", renamed)
    project.write('[runs.a]\n[runs.b]\ninit = "a"\nsteps = 0\ndata.train = "other.jsonl"').run()
    a, b = project.weights("a"), project.weights("b")
    assert torch.equal(a["head.project.weight"], b["head.project.weight"])
    # The classes are (none, LOC, PER) and then (none, PER, ZONE).
    assert torch.equal(a["head.bilinear"][[0, 2]], b["head.bilinear"][[0, 1]])
    assert not torch.equal(a["head.bilinear"][1], b["head.bilinear"][2])


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("kind", [io.StringIO, Terminal])
def test_progress_shows_loss_and_time_left(monkeypatch, kind):
    monkeypatch.setenv("TERM", "xterm")
    clock, stream = iter([0, 10, 40]), kind()
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.Meter("[red]a", stream) as meter:
        meter.update(1, 0.25, 2.0)
        meter.update(2, 0.5, 2.0)
    assert "loss 2.0000, 0:01:00 left" in stream.getvalue() and "[red]a" in stream.getvalue()
    assert ("\x1b" in stream.getvalue()) == (kind is Terminal)


def test_init_hands_on_how_text_is_prepared_and_a_difference_is_a_warning(project, caplog):
    first = '[runs.first]\npositions = "characters"\nnormalise = ["digits"]\nsteps = 1'
    project.write(f'{first}\n[runs.a]\ninit = "first"\nsteps = 1').run()
    model = project.read("model/runexp.json")
    assert (model["positions"], model["normalise"]) == ("characters", ["digits"])
    assert "`init` saw its text" not in caplog.text
    project.run("runs.a.positions=words")
    assert "`init` saw its text with positions = characters" in caplog.text
