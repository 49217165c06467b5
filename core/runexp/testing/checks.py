"""The conformance checks. Each takes a `Subject`, and raises AssertionError on failure."""

import math
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from runexp.api.nn import NO_TAP, Batch, Embedded, Progress, Tap
from runexp.models.folder import read_description
from runexp.models.network import Network, load_encoder
from runexp.models.neural import SingleModel
from runexp.records import Example, Unknown
from runexp.testing.devices import DEVICE, PretendDevice, moved_modules
from runexp.testing.subject import Subject, Trial

# In fp16, steps are skipped while the loss's scale halves its way down from 2**16.
LOSS_SCALING_STEPS = 24


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _batch(trial: Trial, examples: Sequence[Example]) -> Batch:
    windows = [trial.task.windows(example)[0] for example in examples]
    keys = [(0, 0, int(example.id)) for example in examples]
    return Batch.of(windows, keys, trial.task.encoder.tokenizer, trial.loop.world.device)


def _close(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and torch.allclose(found, expected, rtol=1e-3, atol=1e-4)


def gradients_reach_every_parameter(subject: Subject) -> None:
    with subject.trial() as trial:
        # Train first, since a zero-initialised layer passes no gradient to those below it.
        trial.train(3)
        idle = [
            name
            for name, parameter in trial.task.model.named_parameters()
            if parameter.requires_grad and (parameter.grad is None or not parameter.grad.any())
        ]
        _require(not idle, f"no gradient reaches {', '.join(idle)}")
        batch = _batch(trial, trial.examples)
        plain = trial.task.forward(batch, NO_TAP).losses
        for point, tap in (("lookup", Tap(_blank, None)), ("output", Tap(None, _blank))):
            _require(
                not torch.equal(plain, trial.task.forward(batch, tap).losses),
                f"the embeddings do not pass through `tap.{point}`, where strategies act on them",
            )


def _blank(embedded: Embedded) -> Tensor:
    return embedded.vectors * 0


def a_tiny_set_can_be_overfitted(subject: Subject) -> None:
    with subject.trial() as trial:
        first = np.mean(trial.train(5))
        while trial.loop.state.step + 10 <= subject.steps:
            loss = np.mean(trial.train(10))
            f1 = trial.loop.evaluate().selection_metric
            if loss < 0.7 * first if f1 is None else f1 == 1:
                return
        raise AssertionError(
            f"six texts were not learnt in {subject.steps} steps: the loss went from {first:.3g} "
            f"to {loss:.3g}, and F1 is {f1}"
        )


def a_text_scores_the_same_alone_and_in_a_batch(subject: Subject) -> None:
    with subject.trial() as trial:
        trial.train(3)
        together = trial.task.forward(_batch(trial, trial.examples), NO_TAP)
        for row, example in enumerate(trial.examples):
            alone = trial.task.forward(_batch(trial, [example]), NO_TAP)
            if together.scores and alone.scores:
                batched = together.scores.logits[row][together.scores.mask[row]].float()
                same = _close(batched, alone.scores.cells())
                _require(same, f'the scores of "{example.text}" depend on its batch or padding')
            same = _close(together.losses[row], alone.losses[0])
            _require(same, f'the loss of "{example.text}" depends on its batch or padding')


def saving_and_loading_change_nothing(subject: Subject) -> None:
    with subject.trial() as trial, tempfile.TemporaryDirectory() as folder:
        trial.train(3)
        task, world = trial.task, trial.loop.world
        task.finish(world, Path(folder) / "first")
        saved = (Path(folder) / "first" / "model").rename(Path(folder) / "moved")
        description = read_description(saved, trial.registry)
        assert isinstance(description, SingleModel)
        batch = _batch(trial, trial.examples)
        tokenizer = description.encoder.load_tokenizer(saved)
        inputs = Batch.of(batch.windows, (), tokenizer, world.device).inputs
        same = all(torch.equal(inputs[name], tensor) for name, tensor in batch.inputs.items())
        _require(same, "the saved tokenizer gives other inputs")
        encoder = load_encoder(description, saved).eval().to(world.device)
        found, expected = (e(inputs, batch.mask)[batch.mask] for e in (encoder, task.encoder))
        _require(_close(found, expected), "the saved encoder gives other vectors")
        if isinstance(task.model, Network):
            network = Network.load(description, saved).to(world.device)
            found, expected = (n(inputs, batch.mask).cells() for n in (network, task.model))
            _require(_close(found, expected), "the saved head gives other scores")


def a_text_without_entities_has_a_finite_loss(subject: Subject) -> None:
    with subject.trial() as trial:
        _require_finite(trial, trial.train(2, trial.examples[-1:]), "with no entities")


def what_is_unknown_is_not_taught(subject: Subject) -> None:
    with subject.trial() as trial:
        trial.train(3)
        task, first = trial.task, replace(trial.examples[0], spans=())
        if task.description.head is None or task.description.single_label:
            return
        each_label = (Unknown(0, len(first.text), label) for label in task.description.labels)
        for unknown in ((Unknown(0, len(first.text)),), (*each_label,)):
            task.model.zero_grad()
            batch = _batch(trial, [replace(first, unknown=unknown), trial.examples[1]])
            task.forward(batch, NO_TAP).losses[0].backward()
            gradients = (p.grad for p in task.model.parameters() if p.grad is not None)
            is_idle = all(gradient.abs().max() < 1e-5 for gradient in gradients)
            _require(is_idle, "a text of which nothing is known changes the weights")


def half_precision_stays_finite(subject: Subject) -> None:
    for precision in ("bf16", "fp16"):
        with subject.trial(precision=precision) as trial:
            _require_finite(trial, trial.train(3), f"in {precision}")
            while not _has_finite_gradient(trial):
                _require(
                    trial.loop.state.step < LOSS_SCALING_STEPS,
                    f"the gradient is never finite in {precision}, so nothing is learnt",
                )
                _require_finite(trial, trial.train(1), f"in {precision}")


def _has_finite_gradient(trial: Trial) -> bool:
    return all(gradient.isfinite().all() for gradient in trial.loop.gradient.replica.gradients)


def _require_finite(trial: Trial, losses: Sequence[float], when: str) -> None:
    _require(all(map(math.isfinite, losses)), f"the loss is not finite {when}")
    broken = [name for name, p in trial.task.model.named_parameters() if not p.isfinite().all()]
    _require(not broken, f"these weights are not finite after training {when}: {', '.join(broken)}")


def tensors_stay_on_the_models_device(subject: Subject) -> None:
    real = torch.cuda.is_available()
    with moved_modules() as moved, subject.trial(device=None if real else DEVICE) as trial:
        model, loop = trial.task.model, trial.loop
        placed = [t for m in (model, *moved) for t in (*m.parameters(), *m.buffers())]
        with nullcontext() if real else PretendDevice(placed):
            model.train()
            progress = Progress(step=0, epoch=0, done=0.99)
            loop.gradient.compute(loop.batches(0)[0], progress)
            for strategy in loop.strategies:
                strategy.after_step(progress)
            model.eval()
            trial.task.evaluate(loop.world)


CHECKS = (
    gradients_reach_every_parameter,
    a_tiny_set_can_be_overfitted,
    a_text_scores_the_same_alone_and_in_a_batch,
    saving_and_loading_change_nothing,
    a_text_without_entities_has_a_finite_loss,
    what_is_unknown_is_not_taught,
    half_precision_stays_finite,
    tensors_stay_on_the_models_device,
)
