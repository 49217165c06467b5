from dataclasses import replace

import pytest
import torch

import tiny
from project import LSTM
from runexp import Span
from runexp.api.nn import NO_TAP, Batch, Outcome
from runexp.testing import Subject
from runexp.testing.subject import EXAMPLES

STEPS = f"""
[runs.teacher]
epochs = 10
[ensembles.vote]
members = ["teacher"]
[runs.a]
{LSTM}
learning_rate = 3e-2
epochs = 4
data.train = "few.jsonl"
data.unlabelled = "raw.jsonl"
"""


@pytest.mark.parametrize(
    ("teacher", "head", "source"),
    [("teacher", "biaffine", "scores"), ("teacher", "crf", "spans"), ("vote", "biaffine", "spans")],
)
def test_a_student_learns_names_that_only_unlabelled_text_has(
    project, caplog, teacher, head, source
):
    known = [record for record in tiny.records(60, 5) if record["text"].startswith("Bo ")]
    tiny.write_lines(project.root / "few.jsonl", known)
    tiny.write_lines(project.root / "raw.jsonl", ({"text": r["text"]} for r in tiny.records(99, 6)))
    project.write(f'{STEPS}head = "{head}"')
    scores = []
    for unlabelled in ("false", "true"):
        strategy = f'{{ name = "distill", teacher = "{teacher}", unlabelled = {unlabelled} }}'
        project.run(f"runs.a.strategies=[{strategy}]", "runs.a.steps=60")
        scores.append(project.read("metrics.json")["test"]["f1"])
    assert f"learning from the {source} of {teacher}" in caplog.text
    assert scores[1] > 0.95 and scores[0] < 0.85


def test_a_test_split_without_labels_is_unlabelled_text(project, caplog):
    tiny.write_lines(project.corpus / "test.jsonl", ({"text": r["text"]} for r in tiny.records(5)))
    student = 'strategies = [{ name = "distill", teacher = "t" }]'
    project.write(f"[runs.t]\n[runs.a]\n{student}").run("defaults.steps=1")
    assert "48 labelled and 5 unlabelled texts" in caplog.text


def test_the_loss_mixes_gold_with_the_teachers_softened_scores():
    strategy = {"name": "distill", "teacher": "t", "weight": 0.25, "temperature": 2}
    with Subject(strategy=strategy, upstream={"t": Subject(steps=20)}).trial() as trial:
        task, [distill] = trial.task, trial.loop.strategies
        task.model.eval()
        batch = Batch.of(task.windows(EXAMPLES[0]), (), task.encoder.tokenizer, task.model.device)
        plain = task.forward(batch, NO_TAP)
        taught = distill.training.upstream.scorer("t", EXAMPLES)(batch).logits
        found = distill.objective(lambda: Outcome(plain.losses, plain.scores), batch).losses
    own, theirs = ((logits / 2).log_softmax(-1) for logits in (plain.scores.logits, taught))
    apart = torch.nn.functional.kl_div(own, theirs, reduction="sum", log_target=True)
    assert apart > 0.1 and torch.allclose(found, 0.75 * plain.losses + 0.25 * 4 * apart)


def test_the_teacher_labels_synthetic_texts_and_partial_ones():
    strategy = {"name": "distill", "teacher": "t", "scores": False, "weight": 0, "texts": 30}
    teacher = Subject(head="softmax", steps=60)
    with Subject(head="softmax", strategy=strategy, upstream={"t": teacher}).trial() as trial:
        [distill], predict = (
            trial.loop.strategies,
            trial.loop.strategies[0].training.upstream.predict,
        )
        epoch = distill.examples(trial.examples, 0)
        synthetic = epoch[len(trial.examples) :]
        assert epoch[: len(trial.examples)] == list(trial.examples)
        assert len({e.text for e in synthetic} - {e.text for e in epoch[: -len(synthetic)]}) > 5
        assert synthetic == predict("t", synthetic) and any(e.spans for e in synthetic)

        own = Span(0, 1, "other")
        unmarked = [replace(example, spans=(own,), partial=True) for example in trial.examples]
        distill = type(distill)(distill.options, replace(distill.training, examples=unmarked))
        expected = [(own, *(s for s in e.spans if s.start)) for e in predict("t", unmarked)]
        completed = distill.examples(unmarked, 0)[: len(unmarked)]
        assert [e.spans for e in completed] == expected and max(map(len, expected)) > 1
        assert not any(example.partial for example in completed)
