"""Exact-match precision, recall and F1 over spans, as conlleval defines them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from runexp.errors import InputError, count
from runexp.evaluation.alignment import require_labelled
from runexp.records import Example, Task, task_of
from runexp.reporting.layout import plain_lines


@dataclass(frozen=True)
class Counts:
    """Numbers of spans, and the ratios that follow. A ratio of nothing is 0."""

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
    # For classes: the share of texts whose classes are all right, with none missing.
    accuracy: float | None = None
    # The 95% interval, where it was worked out.
    f1_interval: tuple[float, float] | None = None

    @property
    def macro_f1(self) -> float:
        return fmean(counts.f1 for counts in self.labels.values()) if self.labels else 0.0

    def to_json(self) -> dict[str, Any]:
        labels = {label: counts.to_json() for label, counts in self.labels.items()}
        classes = {"accuracy": self.accuracy, "macro_f1": self.macro_f1}
        return {**super().to_json(), **({} if self.accuracy is None else classes), "labels": labels}


def score(gold: Sequence[Example], predicted: Sequence[Example], task: Task | None = None) -> Score:
    """Score aligned records. A repeated span counts once. With no `task`, the gold shows it."""
    if len(gold) != len(predicted):
        raise InputError(
            f"there are predictions for {count(len(predicted), 'record')}, but the gold data has "
            f"{len(gold):,}. Score predictions that were made from the same records."
        )
    require_labelled("gold", gold)
    require_labelled("predictions", predicted)
    correct: Counter[str] = Counter()
    given: Counter[str] = Counter()
    wanted: Counter[str] = Counter()
    right = 0
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key for span in truth.spans or ()}
        guessed = {span.key for span in guess.spans or ()}
        correct.update(key[2] for key in true & guessed)
        given.update(key[2] for key in guessed)
        wanted.update(key[2] for key in true)
        # An empty text cannot hold a class, so it is neither right nor wrong.
        right += bool(truth.text) and true == guessed
    labels = {
        label: Counts(correct[label], given[label], wanted[label])
        for label in sorted(given | wanted)
    }
    texts = sum(bool(example.text) for example in gold)
    accuracy = right / texts if texts and (task or task_of(gold)) == "classes" else None
    return Score(correct.total(), given.total(), wanted.total(), labels, accuracy)


def describe(result: Score) -> str:
    """A row for each label and one for all, in percentages, ending in a newline."""
    rows = [["label", "precision", "recall", "F1", "correct", "predicted", "gold"]]
    for label, counts in (*result.labels.items(), ("all labels", result)):
        ratios = (f"{100 * ratio:.2f}" for ratio in (counts.precision, counts.recall, counts.f1))
        rows.append([label, *ratios, *map(str, (counts.correct, counts.predicted, counts.gold))])
    lines = plain_lines(rows, [False] + [True] * 6)
    if result.accuracy is not None:
        lines += [
            "",
            f"Accuracy {100 * result.accuracy:.2f}, macro F1 {100 * result.macro_f1:.2f}.",
        ]
    if result.f1_interval:
        low, high = (100 * bound for bound in result.f1_interval)
        lines += ["", f"The 95% interval of F1 is {low:.2f} to {high:.2f}."]
    return "\n".join(lines) + "\n"
