"""Exact-match precision, recall and F1 over spans, as conlleval defines them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from runexp.errors import InputError, count
from runexp.evaluation.alignment import require_labelled
from runexp.records import Example, Span, SpanKey, Task, is_class, task_of


@dataclass(frozen=True)
class Counts:
    """Span counts, with precision, recall and F1. A ratio with a zero denominator is 0."""

    correct: int
    # An estimate, and so a fraction, where the gold has an estimated share of its spans.
    predicted: float
    gold: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, self.correct) if self.correct else 0.0

    @property
    def recall(self) -> float:
        return self.correct / self.gold if self.correct else 0.0

    @property
    def f1(self) -> float:
        predicted = max(self.predicted, self.correct)
        return 2 * self.correct / (predicted + self.gold) if self.correct else 0.0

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


def judged(truth: Example, spans: Iterable[Span]) -> dict[SpanKey, float]:
    """The predicted spans that the gold can judge, each with how much it counts.

    A span that the gold calls unknown is left out. Where the gold marks only a share of its spans,
    only that share of the right predictions can match, so each prediction counts for that share.
    """
    if not (truth.unknown or truth.partial):
        return {span.key: 1 for span in spans}
    gold = truth.spans or ()
    true = {span.key for span in gold}

    def is_known(span: Span) -> bool:
        if span.key in true:
            return True
        if any(item.covers(span) for item in truth.unknown):
            return False
        rivals = (g for g in gold if g.layer == span.layer and not is_class(g, truth.text))
        return truth.partial is not True or any(map(span.overlaps, rivals))

    weight = truth.partial if isinstance(truth.partial, float) else 1
    return {span.key: weight for span in spans if is_known(span)}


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
    n_predicted: dict[str, float] = defaultdict(int)
    n_gold: Counter[str] = Counter()
    exact = 0
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key for span in truth.spans or ()}
        guessed = judged(truth, guess.spans or ())
        correct.update(key[2] for key in true & guessed.keys())
        for key, weight in guessed.items():
            n_predicted[key[2]] += weight
        n_gold.update(key[2] for key in true)
        # An empty text cannot hold a class, so it is neither right nor wrong.
        exact += bool(truth.text) and true == guessed.keys()
    labels = {
        label: Counts(correct[label], n_predicted[label], n_gold[label])
        for label in sorted({*n_predicted, *n_gold})
    }
    texts = sum(bool(example.text) for example in gold)
    accuracy = exact / texts if texts and (task or task_of(gold)) == "classes" else None
    return Score(correct.total(), sum(n_predicted.values()), n_gold.total(), labels, accuracy)
