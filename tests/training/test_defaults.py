"""What a manifest leaves out is chosen, so that it learns."""

import json

import pytest

import runexp
import tiny
from project import LSTM
from runexp.training.defaults import diagnose_underfitting


@pytest.fixture
def bare(project):
    def write(keys='encoder = "bilstm"'):
        keys = keys.replace("MODEL", json.dumps(str(project.model)))
        project.manifest.write_text(f'[data]\ncorpus = "corpus"\n[runs.a]\n{keys}\n')
        return project

    return write


@pytest.mark.parametrize("encoder", [LSTM, 'encoder = { name = "transformer", model = MODEL }'])
def test_an_encoder_alone_learns(bare, encoder, caplog):
    assert bare(encoder).run().test_f1[0] > 0.9
    assert "learnt nothing" not in caplog.text and "still improving" not in caplog.text


def test_the_plan_gives_each_value_and_its_reason(bare, cli):
    project = bare()
    tiny.write_lines(project.corpus / "dev.jsonl", tiny.records(100, seed=1))
    plan = cli("plan", project.manifest)[1]
    for line in (
        "learning_rate = 0.01, because that suits a BiLSTM.",
        'head = "crf", because the labels are flat spans.',
        "batch_size = 8, because train has 48 records.",
        "epochs = 30, because one has about 6 steps",
        "evaluate_every = 5, because dev has 2.1 times as much text as train.",
        "max_length follows the longest text",
    ):
        assert line in plan


def test_a_key_that_is_set_keeps_its_value_even_if_it_is_the_old_default(bare):
    keys = {"learning_rate": 5e-5, "batch_size": 32, "epochs": 3, "max_length": 20}
    project = bare("\n".join([LSTM, *(f"{key} = {value}" for key, value in keys.items())]))
    project.run()
    settings = project.read("run.json")["settings"]
    assert settings | keys == settings and settings["head_learning_rate"] == 1e-3


def test_dev_is_evaluated_as_often_as_asked_and_at_the_end(bare):
    project = bare(f"{LSTM}\nepochs = 5\nevaluate_every = 2")
    project.run()
    history = project.read("run.json")["history"]
    assert [epoch["epoch"] for epoch in history if "dev_f1" in epoch] == [2, 4, 5]


def test_dev_is_held_out_unless_that_is_declined(bare):
    project = bare(f"{LSTM}\nsteps = 1")
    (project.corpus / "dev.jsonl").unlink()
    assert "dev_f1" in project.run() and "dev_f1" not in project.run("data.hold_out=0")


def test_the_window_follows_the_training_texts(bare):
    project = bare(f"{LSTM}\nsteps = 1")
    project.run()
    assert project.read("model/runexp.json")["max_length"] == 64
    long = {"text": "Bo " * 100, "spans": [[0, 2, "PER"]]}
    tiny.write_lines(project.corpus / "train.jsonl", [*tiny.records(9), long])
    project.run()
    assert project.read("model/runexp.json")["max_length"] == 125


def test_a_loss_needs_its_head(bare):
    with pytest.raises(runexp.InputError, match="loss needs a `head`"):
        bare(f'{LSTM}\nloss = "focal"').run()


def test_a_run_that_learnt_nothing_says_so(bare, caplog):
    bare(f'{LSTM}\nhead = "biaffine"\nsteps = 1\nlearning_rate = 1e-6').run()
    assert "a: it learnt nothing" in caplog.text and "`learning_rate`" in caplog.text


@pytest.mark.parametrize(
    ("curve", "words"),
    [((0.2, 0.4, 0.6), "still improving"), ((0.2, 0.6, 0.61), None), ((0.7,), None)],
)
def test_a_curve_that_ends_steeply_is_pointed_out(curve, words):
    history = [{"step": 10 * at, "dev_f1": f1} for at, f1 in enumerate(curve, 1)]
    cause = diagnose_underfitting(
        history, [runexp.Example("0", "Bo left", (runexp.Span(0, 2, "PER"),))]
    )
    assert words in cause if words else cause is None


def test_a_classifier_that_only_guesses_the_commonest_class_learnt_nothing():
    dev = [runexp.Example(str(at), "x", (runexp.Span(0, 1, c),)) for at, c in enumerate("aaab")]
    assert "learnt nothing" in diagnose_underfitting([{"step": 5, "dev_f1": 0.75}], dev)


def test_spelling_finds_names_that_train_lacks(bare):
    project = bare('encoder = { name = "bilstm", size = 16, spelling = true }\nepochs = 6')
    names = [f"{first}{last}" for first in "BDFGHKLM" for last in ("ora", "ix", "und", "elle")]
    words = [(name, []) for name in map(str.lower, names)] + [
        (n, [[4, 4 + len(n), "PER"]]) for n in names
    ]
    for split in ("train", "dev"):
        lines = ({"text": f"saw {word} today", "spans": spans} for word, spans in words)
        tiny.write_lines(project.corpus / f"{split}.jsonl", lines)
    project.run()
    found = runexp.load(project.step()).predict(["saw Zuvo today", "saw zuvo today"])
    assert [len(example.spans) for example in found] == [1, 0]


def test_frozen_words_stay_as_they_were(project):
    from safetensors.torch import load_file

    project.run("runs.a.encoder.freeze_words=true", "runs.a.steps=2")
    before, after = load_file(project.model / "model.safetensors"), project.weights()
    same = [
        name
        for name in before
        if f"model.{name}" in after and before[name].equal(after[f"model.{name}"])
    ]
    assert [name for name in same if name.endswith("weight")] == [
        "embeddings.word_embeddings.weight"
    ]


@pytest.mark.parametrize(
    ("width", "has_bf16", "half"), [(768, True, True), (64, True, False), (768, False, False)]
)
def test_auto_precision_is_half_only_where_that_is_faster(monkeypatch, width, has_bf16, half):
    import torch

    from runexp.training.gradient import choose_dtype

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    dtype = choose_dtype("auto", torch.device("cpu"), torch.nn.Linear(width, 4 * width))
    assert dtype == (torch.bfloat16 if half else torch.float32)
