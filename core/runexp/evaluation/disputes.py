"""Ranking the gold labels that are most likely wrong, for `audit` and the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import ahocorasick

from runexp.evaluation.mistakes import Mistake, mistakes
from runexp.evaluation.scoring import score
from runexp.records import Example, Span, SpanKey, is_nested
from runexp.text.merging import resolve_conflicts

# From this code point up, scripts such as Chinese put no spaces between words.
_UNSPACED = "\u2e80"
# A longer mention is taken as unique. In repetitive text, counting them would take quadratic time.
LONGEST_COUNTED = 200


class Dispute(NamedTuple):
    """A difference between the gold and the models. `suspicion` ranks it, from 0 to 1."""

    suspicion: float
    mistake: Mistake


def disputes(gold: Sequence[Example], models: Sequence[Sequence[Example]]) -> list[Dispute]:
    """Every disagreement, likeliest label error first. The models must not have seen the gold.

    Suspicion is the mean of the models' confidence in their span over the gold's, and of how
    often the gold labels other occurrences of the same mention as the models do.
    """
    found = list(_differences(gold, models))
    counts = _MentionCounts(gold, [mistake for _, mistake in found])
    ranked = (Dispute((confidence + counts.suspicion(m)) / 2, m) for confidence, m in found)
    return sorted(ranked, key=lambda dispute: -dispute.suspicion)


def _differences(
    gold: Sequence[Example], models: Sequence[Sequence[Example]]
) -> Iterator[tuple[float, Mistake]]:
    nested = any(map(is_nested, models))
    # Predicting no span has no score, so the models' mean recall serves as its confidence.
    recall = fmean(score(gold, predicted).recall for predicted in models)
    for truth, *guesses in zip(gold, *models, strict=True):
        support: dict[SpanKey, float] = defaultdict(float)
        for span in (s for guess in guesses for s in (*(guess.spans or ()), *guess.candidates)):
            support[span.key] += (1 if span.score is None else span.score) / len(models)
        votes = Counter(span.key for guess in guesses for span in guess.spans or ())
        majority = {
            span.key: span
            for guess in guesses
            for span in guess.spans or ()
            if 2 * votes[span.key] >= len(models)
        }
        ranked = sorted(majority.values(), key=lambda span: (-support[span.key], span.key))
        for mistake in mistakes(truth, resolve_conflicts(ranked, nested)[0]):
            for_gold = support[mistake.gold.key] if mistake.gold else 0
            for_models = support[mistake.predicted.key] if mistake.predicted else recall
            yield for_models * (1 - for_gold), mistake


class _MentionCounts:
    """How often each disputed mention occurs in the gold, and how often with each label."""

    def __init__(self, gold: Sequence[Example], found: Sequence[Mistake]) -> None:
        self._labelled = Counter(
            (_mention(e, span), span.label) for e in gold for span in e.spans or ()
        )
        self._occurrences: Counter[str] = Counter()
        matcher = ahocorasick.Automaton()
        for mistake in found:
            for span in filter(None, (mistake.gold, mistake.predicted)):
                if mention := _mention(mistake.record, span):
                    matcher.add_word(mention, mention)
        matcher.make_automaton()
        for text in (example.text for example in gold if len(matcher)):
            for last, mention in matcher.iter(text):
                edges = (last + 1 - len(mention), last + 1)
                self._occurrences[mention] += not any(_is_inside_word(text, at) for at in edges)

    def _share(self, record: Example, span: Span, is_gold: bool) -> float:
        """The smoothed share of the mention's other occurrences with this label; 0.5 if none."""
        if not (mention := _mention(record, span)):
            return 0.5
        labelled = self._labelled[mention, span.label] - is_gold
        return (labelled + 0.5) / (max(self._occurrences[mention] - 1, labelled) + 1)

    def suspicion(self, mistake: Mistake) -> float:
        record, gold, predicted = mistake.record, mistake.gold, mistake.predicted
        for_gold = self._share(record, gold, True) if gold else 0
        for_models = self._share(record, predicted, False) if predicted else 1 - for_gold
        return for_models * (1 - for_gold) if gold else for_models * for_models


def _mention(record: Example, span: Span) -> str:
    return record.text[span.start : span.end] if span.end - span.start <= LONGEST_COUNTED else ""


def _is_inside_word(text: str, at: int) -> bool:
    pair = text[at - 1 : at + 1]
    return 0 < at < len(text) and pair.isalnum() and max(pair) < _UNSPACED
