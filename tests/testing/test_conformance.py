"""Every built-in passes the kit, and the kit catches the faults that it is for."""

import pytest

from runexp import RunError
from runexp.api.nn import Tap
from runexp.api.registry import installed
from runexp.testing import CHECKS, Subject, checks

NEW = {"name": "transformer", "size": 64, "layers": 1}
LSTM = {"name": "bilstm", "size": 16, "min_count": 1}
TEACHER = Subject(steps=30)
SUBJECTS = {
    **{
        name: Subject(**{kind: name})
        for kind in ("head", "loss", "strategy", "objective")
        for name in installed().names(kind)
        if installed().get(kind, name).package == "runexp" and name != "distill"
    },
    "distill": Subject(strategy={"name": "distill", "teacher": "t"}, upstream={"t": TEACHER}),
    "efficient": Subject(head={"name": "global_pointer", "efficient": True}),
    "biaffine_lstm": Subject(head={"name": "biaffine", "lstm": 16}),
    "multi_label": Subject(head={"name": "classify", "multi_label": True}),
    "prompted_transformer": Subject(head="prompted", encoder=NEW),
    "sampling": Subject(head="biaffine", loss={"name": "cross_entropy", "negative_rate": 0.5}),
    "transformer": Subject(encoder=NEW),
    "bilstm": Subject(encoder=LSTM | {"layers": 2}),
    "hashed": Subject(encoder=LSTM | {"below": {"name": "hashed", "pairs": True}}),
    "stacked": Subject(encoder=LSTM | {"below": NEW}),
    "fused": Subject(encoder={"name": "fused", "encoders": [NEW, LSTM]}, strategy="fgm"),
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", SUBJECTS)
def test_built_in(name, check):
    check(SUBJECTS[name])


FAULTY = """
import torch
from runexp.api import HeadSpec, hookimpl
from runexp.api.nn import Scores
from runexp_plugins.heads import HeadOptions
from runexp_plugins.heads.tagging import Softmax

class Faulty(Softmax):
    def __init__(self, options, size, labels):
        super().__init__(options, size, labels)
        {setup}

    def forward(self, vectors, mask):
        logits = self.emit(vectors)
        return Scores("tags", {logits}, mask)

@hookimpl
def runexp_plugins():
    decoder = "runexp_plugins.heads.tag_decoding:TagDecoder"
    return [HeadSpec(name="faulty", summary="", options=HeadOptions, factory=Faulty,
                     decoder=decoder, scores="tags", default_loss="cross_entropy")]
"""
PACK = "torch.nn.utils.rnn.pack_padded_sequence(logits, mask.sum(1), True, False)"


@pytest.mark.parametrize(
    ("check", "setup", "logits"),
    [
        (checks.gradients_reach_every_parameter, "self.idle = torch.nn.Linear(1, 1)", "logits"),
        (checks.a_tiny_set_can_be_overfitted, "", "logits * 0"),
        (checks.a_text_scores_the_same_alone_and_in_a_batch, "", "logits + logits.mean(0)"),
        (checks.saving_and_loading_change_nothing, "self.k = torch.rand(())", "logits * self.k"),
        (checks.a_text_without_entities_has_a_finite_loss, "", "logits / (len(mask) - 1)"),
        (checks.half_precision_stays_finite, "", "logits * 1e9 / 1e9"),
        (checks.half_precision_stays_finite, "", "logits + (logits.abs() * 1e-12).sqrt()"),
        (checks.tensors_stay_on_the_models_device, "", "logits + torch.zeros(logits.shape)"),
        (checks.tensors_stay_on_the_models_device, "self.k = torch.ones(9)", "logits * self.k"),
        (checks.tensors_stay_on_the_models_device, "", f"{PACK} and logits"),
    ],
)
def test_the_kit_catches(tmp_path, check, setup, logits):
    file = tmp_path / "faulty.py"
    subject = Subject(head="faulty", plugins=[file], steps=150)
    file.write_text(FAULTY.format(setup="", logits="logits"))
    check(subject)
    file.write_text(FAULTY.format(setup=setup, logits=logits))
    with pytest.raises((AssertionError, RunError)):
        check(subject)


def test_an_encoder_that_adversaries_cannot_reach_is_caught(monkeypatch):
    monkeypatch.setattr(Tap, "__call__", Tap.lookup)
    with pytest.raises(AssertionError, match=r"tap\.output"):
        checks.gradients_reach_every_parameter(Subject())
    with pytest.raises(RunError, match=r"tap\.output"):
        checks.gradients_reach_every_parameter(Subject(strategy="fgm"))
