"""Hinton, Vinyals and Dean, "Distilling the Knowledge in a Neural Network", 2015."""

import logging
from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from runexp.api import Example, has_classes, replace_mentions
from runexp.api.nn import Batch, Outcome, Strategy, Training
from runexp_plugins.strategies import DistillOptions
from runexp_plugins.strategies.entity_replacement import mentions_of, replaceable

log = logging.getLogger("runexp")

# The share of a synthetic text's mentions that are swapped.
SWAPPED = 0.5


class Distill(Strategy):
    """Knowledge distillation from a teacher's scores or, failing that, from its spans."""

    def __init__(self, options: DistillOptions, training: Training) -> None:
        super().__init__(options, training)
        labelled, teacher = training.examples, options.teacher
        others = training.unlabelled if options.unlabelled else ()
        self._scorer = (
            training.upstream.scorer(teacher, [*labelled, *others]) if options.scores else None
        )
        # Without the teacher's scores, its spans stand in for gold.
        self._pseudo: dict[str, Example] = {}
        if self._scorer is None:
            asked = {e.text: e for e in labelled if options.weight or self._is_completed(e)}
            predicted = training.upstream.predict(teacher, [*asked.values(), *others])
            self._pseudo = dict(zip(asked, predicted, strict=False))
            others = predicted[len(asked) :]
        synthetic = _synthesise([*labelled, *others], options.texts - len(others), training.seed)
        if self._scorer is None and synthetic:
            synthetic = training.upstream.predict(teacher, synthetic)
        self._others = [*others, *synthetic]
        log.info(
            "learning from the %s of %s, on %d labelled and %d unlabelled texts%s",
            *("scores" if self._scorer else "spans", teacher, len(labelled), len(others)),
            f", and {len(synthetic)} synthetic ones" if synthetic else "",
        )

    def _is_completed(self, example: Example) -> bool:
        return bool(example.partial) and not self.options.scores

    def examples(self, examples: Sequence[Example], epoch: int) -> Sequence[Example]:
        draws = np.random.default_rng([self.training.seed, epoch, 1]).random(len(examples))
        mixed = []
        for example, draw in zip(examples, draws, strict=True):
            answer = self._pseudo.get(example.text)
            if answer and self._is_completed(example):
                marked = example.spans or ()
                found = (s for s in answer.spans or () if not any(map(s.overlaps, marked)))
                mixed.append(example.with_spans((*marked, *found)))
            else:
                mixed.append(answer if answer and draw < self.options.weight else example)
        return [*mixed, *self._others]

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


def _synthesise(examples: Sequence[Example], number: int, seed: int) -> list[Example]:
    """Up to `number` new texts, each an example with some mentions swapped for others."""
    if number <= 0 or has_classes(examples):
        return []
    sources = [(example, spans) for example in examples if (spans := replaceable(example))]
    # Each name counts once, since the student already knows the common ones.
    names = {label: sorted(set(found)) for label, found in mentions_of(sources).items()}
    rng, texts = Random(f"synthetic {seed}"), {}
    for example, spans in rng.choices(sources, k=number) if sources else ():
        # Two spans with the same edges cannot each get a new text.
        places = {(span.start, span.end): span for span in spans}.values()
        swapped = [span for span in places if rng.random() < SWAPPED] or [rng.choice(spans)]
        text = replace_mentions(example, {s: rng.choice(names[s.label]) for s in swapped}).text
        texts[text] = Example(f"synthetic:{example.id}", text)
    return list(texts.values())
