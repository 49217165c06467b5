"""From the logits of a text's windows to its classes."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import NEAR_MISS, ClassDecoder, Example, Guess, InputError, Target, has_classes
from runexp_plugins.heads import ClassifyOptions

log = logging.getLogger("runexp")


class ClassifyDecoder(ClassDecoder):
    """Predicts the likeliest class, or with `multi_label` each one with probability above 0.5."""

    def __init__(self, options: ClassifyOptions, labels: Sequence[str], nested: bool) -> None:
        super().__init__(options, labels, nested=bool(options.multi_label))

    def explain_scores(self) -> str:
        reading = "Each is a label's log odds" if self.nested else "A softmax gives probabilities"
        return f"`logits` is (batch, 1, label). {reading}."

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        return list(targets if self.nested else targets[:1])

    def pool(self, logits: Sequence[NDArray[Any]], lengths: Sequence[int]) -> NDArray[Any]:
        """Pool the windows: by maximum if multi-label, and else by length-weighted mean."""
        return np.max(logits, 0) if self.nested else np.average(logits, 0, lengths)

    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        row = logits[0].astype(np.float64)
        if self.nested:
            scores, chosen = np.exp(-np.logaddexp(0, -row)), row > 0
        else:
            scores = np.exp(row - np.logaddexp.reduce(row))
            chosen = np.arange(len(row)) == row.argmax()
        kept = np.flatnonzero(chosen | (scores >= NEAR_MISS)).tolist()
        return [Guess(0, 1, label, scores.item(label), chosen.item(label)) for label in kept]


def settle(options: ClassifyOptions, train: Sequence[Example]) -> ClassifyOptions:
    for example in train:
        if example.spans and not has_classes([example]):
            raise InputError(
                f'the head "classify" learns classes, but the train record with id {example.id} '
                "has spans inside its text. Choose another head, or name the field that holds the "
                "classes as data.class_field."
            )
    irregular = next((e for e in train if e.text.strip() and len(e.spans or ()) != 1), None)
    if irregular and options.multi_label is False:
        raise InputError(
            f"head.multi_label is false, but the train record with id {irregular.id} has "
            f"{len(irregular.spans or ())} classes. Mend the record, or remove the key."
        )
    if irregular and options.multi_label is None:
        log.info(
            "the head is multi-label, since the train record with id %s has %d classes",
            *(irregular.id, len(irregular.spans or ())),
        )
    multi_label = bool(irregular or options.multi_label)
    labels = {span.label for example in train for span in example.spans or ()}
    if len(labels) == 1 and not multi_label:
        raise InputError(
            f'every train record has the class "{min(labels)}", so there is nothing to learn. '
            "Add texts of another class, or raise --limit."
        )
    return options.model_copy(update={"multi_label": multi_label})
