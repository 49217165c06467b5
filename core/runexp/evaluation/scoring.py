"""Exact-match precision, recall and F1 over spans, as conlleval defines them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from runexp.errors import InputError, count
from runexp.evaluation.alignment import require_labelled
from runexp.records import Example, Task, task_of


@dataclass(frozen=True)
class Counts:
    """Span counts, with precision, recall and F1. A ratio with a zero denominator is 0."""

    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return self.correct / self.predicted if self.correct else 0.0

    @property
    def recall(self) -> float:
        return self.correct / self.gold if self.correct else 0.0

    @property
    def f1(self) -> float:
        return 2 * self.correct / (self.predicted + self.gold) if self.correct else 0.0

    def to_json(self) -> dict[str, Any]:
        names = ("precision", "recall", "f1", "correct", "predicted", "gold")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Score(Counts):
    """The micro-average, and the counts of each label that either side uses."""

    labels: Mapping[str, Counts] = field(default_factory=dict, hash=False)
    # For classification: subset accuracy, the share of texts with exactly the gold classes.
    accuracy: float | None = None
    # The 95% bootstrap interval, if it was computed.
    f1_interval: tuple[float, float] | None = None

    @property
    def macro_f1(self) -> float:
        return fmean(counts.f1 for counts in self.labels.values()) if self.labels else 0.0

    def to_json(self) -> dict[str, Any]:
        labels = {label: counts.to_json() for label, counts in self.labels.items()}
        classes = {"accuracy": self.accuracy, "macro_f1": self.macro_f1}
        return {**super().to_json(), **({} if self.accuracy is None else classes), "labels": labels}


def score(gold: Sequence[Example], predicted: Sequence[Example], task: Task | None = None) -> Score:
    """Score aligned records. A repeated span counts once. `task` defaults to the gold's."""
    if len(gold) != len(predicted):
        raise InputError(
            f"there are predictions for {count(len(predicted), 'record')}, but the gold data has "
            f"{len(gold):,}. Score predictions that were made from the same records."
        )
    require_labelled("gold", gold)
    require_labelled("predictions", predicted)
    correct: Counter[str] = Counter()
    n_predicted: Counter[str] = Counter()
    n_gold: Counter[str] = Counter()
    exact = 0
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key for span in truth.spans or ()}
        guessed = {span.key for span in guess.spans or ()}
        correct.update(key[2] for key in true & guessed)
        n_predicted.update(key[2] for key in guessed)
        n_gold.update(key[2] for key in true)
        # An empty text cannot hold a class, so it is neither right nor wrong.
        exact += bool(truth.text) and true == guessed
    labels = {
        label: Counts(correct[label], n_predicted[label], n_gold[label])
        for label in sorted(n_predicted | n_gold)
    }
    texts = sum(bool(example.text) for example in gold)
    accuracy = exact / texts if texts and (task or task_of(gold)) == "classes" else None
    return Score(correct.total(), n_predicted.total(), n_gold.total(), labels, accuracy)
