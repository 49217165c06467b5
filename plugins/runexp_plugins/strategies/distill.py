"""Hinton, Vinyals and Dean, "Distilling the Knowledge in a Neural Network", 2015."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from runexp.api import Example
from runexp.api.nn import Batch, Outcome, Strategy, Training
from runexp_plugins.strategies import DistillOptions

log = logging.getLogger("runexp")


class Distill(Strategy):
    """Knowledge distillation from a teacher's scores or, failing that, from its spans."""

    def __init__(self, options: DistillOptions, training: Training) -> None:
        super().__init__(options, training)
        texts = [*training.examples, *(training.unlabelled if options.unlabelled else ())]
        self._scorer = training.upstream.scorer(options.teacher, texts)
        # Without the teacher's scores, its spans stand in for gold.
        self._pseudo: dict[str, Example] = {}
        if self._scorer is None:
            texts = training.upstream.predict(options.teacher, texts)
            self._pseudo = {example.text: example for example in texts[: len(training.examples)]}
        self._unlabelled = texts[len(training.examples) :]
        log.info(
            "learning from the %s of %s, on %d labelled and %d unlabelled texts",
            *("scores" if self._scorer else "spans", options.teacher),
            *(len(training.examples), len(self._unlabelled)),
        )

    def examples(self, examples: Sequence[Example], epoch: int) -> Sequence[Example]:
        draws = np.random.default_rng([self.training.seed, epoch, 1]).random(len(examples))
        mixed = [
            self._pseudo.get(example.text, example) if draw < self.options.weight else example
            for example, draw in zip(examples, draws, strict=True)
        ]
        return [*mixed, *self._unlabelled]

    def objective(self, forward: Callable[[], Outcome], batch: Batch) -> Outcome:
        outcome = forward()
        if self._scorer is None:
            return outcome
        assert outcome.scores is not None
        temperature, weight = self.options.temperature, self.options.weight
        # Scaling by T squared keeps the gradient's size the same at any temperature.
        kl = outcome.scores.divergence(self._scorer(batch), temperature) * temperature**2
        shares = kl.new_tensor([1 if w.targets is None else weight for w in batch.windows])
        return Outcome((1 - shares) * outcome.losses + shares * kl, outcome.scores)
