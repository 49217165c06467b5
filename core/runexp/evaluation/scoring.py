"""Exact-match precision, recall and F1 over spans, as conlleval defines them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import Any

from runexp.errors import InputError, count
from runexp.evaluation.alignment import require_labelled
from runexp.records import Example, Span, SpanKey, Task, Unknown, is_class, task_of

# A span's label, and whether it is a relation.
_Kind = tuple[str, bool]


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
class LinkCounts:
    """The links of the gold's linked spans. A span that was missed or not linked is wrong."""

    correct: int
    # How many of those spans were found and given a link.
    predicted: int
    gold: int

    @property
    def accuracy(self) -> float:
        return self.correct / self.gold

    @property
    def precision(self) -> float:
        return self.correct / self.predicted if self.correct else 0.0


@dataclass(frozen=True)
class Score(Counts):
    """The micro-average, and the counts of each label that either side uses."""

    labels: Mapping[str, Counts] = field(default_factory=dict, hash=False)
    # For classification: subset accuracy, the share of texts with exactly the gold classes.
    accuracy: float | None = None
    # The 95% bootstrap interval, if it was computed.
    f1_interval: tuple[float, float] | None = None
    # The counts of each kind of span, where either side has a relation.
    entities: Counts | None = None
    relations: Counts | None = None
    # Whether the gold is partial, so that precision and F1 are estimates.
    estimated: bool = False
    # How many predictions are wholly or partly unknown. The gold's spans there count as missed.
    unanswered: int = 0
    # Set by `runexp score` if the gold has links.
    links: LinkCounts | None = None

    @property
    def link_accuracy(self) -> float | None:
        return self.links.accuracy if self.links else None

    @property
    def macro_f1(self) -> float:
        return fmean(counts.f1 for counts in self.labels.values()) if self.labels else 0.0

    def to_json(self) -> dict[str, Any]:
        labels = {label: counts.to_json() for label, counts in self.labels.items()}
        content = super().to_json()
        if self.accuracy is not None:
            content |= {"accuracy": self.accuracy, "macro_f1": self.macro_f1}
        if self.entities and self.relations:
            content |= {"entities": self.entities.to_json(), "relations": self.relations.to_json()}
        if self.f1_interval:
            content["f1_interval"] = list(self.f1_interval)
        if self.estimated:
            content["estimated"] = True
        if self.unanswered:
            content["unanswered"] = self.unanswered
        if links := self.links:
            content["link_accuracy"] = links.accuracy
            content["links"] = {"precision": links.precision, **vars(links)}
        return content | {"labels": labels}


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
    correct: Counter[_Kind] = Counter()
    n_predicted: dict[_Kind, float] = defaultdict(int)
    n_gold: Counter[_Kind] = Counter()
    exact = texts = 0
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key for span in truth.spans or ()}
        guessed = judged(truth, guess.spans or ())
        correct.update(map(_kind, true & guessed.keys()))
        for key, weight in guessed.items():
            n_predicted[_kind(key)] += weight
        n_gold.update(map(_kind, true))
        # An empty text cannot hold a class, so it is neither right nor wrong.
        if truth.text and _is_decidable(truth, guess, guessed):
            texts += 1
            exact += true == guessed.keys()
    kinds = sorted({*n_predicted, *n_gold})

    def total(part: Iterable[_Kind]) -> Counts:
        part = list(part)
        predictions = sum(n_predicted[kind] for kind in part)
        return Counts(sum(correct[k] for k in part), predictions, sum(n_gold[k] for k in part))

    labels = {label: total(part) for label, part in groupby(kinds, itemgetter(0))}
    relations = [kind for kind in kinds if kind[1]]
    accuracy = exact / texts if texts and (task or task_of(gold)) == "classes" else None
    return Score(
        **vars(total(kinds)),
        labels=labels,
        accuracy=accuracy,
        entities=total(kind for kind in kinds if not kind[1]) if relations else None,
        relations=total(relations) if relations else None,
        estimated=any(example.partial for example in gold),
        unanswered=sum(
            any(item not in truth.unknown for item in guess.unknown)
            for truth, guess in zip(gold, predicted, strict=True)
            if guess.unknown
        ),
    )


def score_links(gold: Sequence[Example], predicted: Sequence[Example]) -> LinkCounts | None:
    """Compare the links of aligned records. None if the gold has no link."""
    correct = given = total = 0
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key: span.link for span in truth.spans or () if span.link}
        guessed = {span.key: span.link for span in guess.spans or () if span.link}
        correct += len(true.items() & guessed.items())
        given += len(true.keys() & guessed.keys())
        total += len(true)
    return LinkCounts(correct, given, total) if total else None


def _is_decidable(truth: Example, guess: Example, guessed: Container[SpanKey]) -> bool:
    """False if the text is wholly unknown, or the gold cannot judge one of the predictions."""
    if not truth.spans and Unknown(0, len(truth.text)) in truth.unknown:
        return False
    return all(span.key in guessed for span in guess.spans or ())


def _kind(key: SpanKey) -> _Kind:
    return key[2], len(key) > 3
