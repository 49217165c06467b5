import math

import pytest

from runexp import InputError
from runexp.api.registry import installed
from runexp.testing import Subject


def built_in(kind):
    return [p.spec for p in installed().plugins if p.spec.kind == kind and p.package == "runexp"]


PAIRS = [
    (h.name, s.name) for h in built_in("head") for s in built_in("loss") if h.scores in s.accepts
]
STRATEGIES = [spec.name for spec in built_in("strategy")]


def strategies_for(head, loss):
    """A share of the strategies, such that each meets every head and every loss."""
    chosen = set()
    for side, name in enumerate((head, loss)):
        sharing = [pair for pair in PAIRS if pair[side] == name]
        chosen |= set(STRATEGIES[sharing.index((head, loss)) :: len(sharing)])
    return sorted(chosen)


@pytest.mark.parametrize(("head", "loss"), PAIRS)
def test_every_two_of_head_loss_and_strategy_train_together(head, loss):
    for strategy in strategies_for(head, loss):
        taught = strategy == "distill"
        choice = {"name": strategy} | ({"teacher": "t"} if taught else {})
        upstream = {"t": Subject(head=head, steps=1)} if taught else {}
        subject = Subject(head=head, loss=loss, strategy=choice, steps=3, upstream=upstream)
        with subject.trial() as trial:
            before = [parameter.clone() for parameter in trial.task.model.parameters()]
            assert all(map(math.isfinite, trial.train(3))), strategy
            for old, new in zip(before, trial.task.model.parameters(), strict=True):
                assert new.isfinite().all() and not new.equal(old), strategy
            assert trial.loop.evaluate().selection_metric is not None


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ('[runs.a]\nloss = "crf_nll"', 'the head "biaffine" gives exclusive_spans'),
        ('[runs.a]\nstrategies = ["swa", "ema"]', "both do weight averaging"),
        ('[runs.a]\nstrategies = [{ name = "ema", start = 1 }]', "would never start"),
        ('[pretrain.p]\nobjective = "mlm"\nencoder = "bilstm"', 'this step has "bilstm"'),
        (
            '[pretrain.p]\nobjective = "mlm"\nstrategies = ["rdrop"]\n'
            'encoder = { name = "transformer", size = 64 }',
            "needs labels",
        ),
        (
            '[runs.a]\nencoder = { name = "fused", encoders = ["bilstm", "bilstn"] }',
            r'runs.a.encoder.encoders\[1\]: .*Did you mean "bilstm"',
        ),
        ("[runs.a]\nencoder.size = 64", "either `model`"),
    ],
)
def test_what_cannot_work_is_refused_at_validation(project, launches, steps, words):
    with pytest.raises(InputError, match=words):
        project.write(steps).run()
    assert not launches
