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

# From here on, the scripts put no spaces between words.
_UNSPACED = "\u2e80"


class Dispute(NamedTuple):
    """A difference between the gold and the models. `suspicion` ranks it, from 0 to 1."""

    suspicion: float
    mistake: Mistake


def disputes(gold: Sequence[Example], models: Sequence[Sequence[Example]]) -> list[Dispute]:
    """Every difference, the most suspect first. The models must not have trained on the gold.

    Suspicion is the mean of two things: how much the models prefer their reading to the gold's,
    and how much the other places where those words stand in the gold prefer it.
    """
    found = list(_differences(gold, models))
    usage = _Usage(gold, [mistake for _, mistake in found])
    ranked = (Dispute((belief + usage.against(m)) / 2, m) for belief, m in found)
    return sorted(ranked, key=lambda dispute: -dispute.suspicion)


def _differences(
    gold: Sequence[Example], models: Sequence[Sequence[Example]]
) -> Iterator[tuple[float, Mistake]]:
    nested = any(map(is_nested, models))
    # Finding nothing has no score. It counts for as much as the models find of all the gold.
    recall = fmean(score(gold, predicted).recall for predicted in models)
    for truth, *guesses in zip(gold, *models, strict=True):
        support: dict[SpanKey, float] = defaultdict(float)
        for span in (s for guess in guesses for s in (*(guess.spans or ()), *guess.candidates)):
            support[span.key] += (1 if span.score is None else span.score) / len(models)
        chosen = Counter(span.key for guess in guesses for span in guess.spans or ())
        likely = {
            span.key: span
            for guess in guesses
            for span in guess.spans or ()
            if 2 * chosen[span.key] >= len(models)
        }
        ranked = sorted(likely.values(), key=lambda span: (-support[span.key], span.key))
        for mistake in mistakes(truth, resolve_conflicts(ranked, nested)[0]):
            kept = support[mistake.gold.key] if mistake.gold else 0
            own = support[mistake.predicted.key] if mistake.predicted else recall
            yield own * (1 - kept), mistake


class _Usage:
    """How the gold labels each disputed mention, wherever it stands."""

    def __init__(self, gold: Sequence[Example], found: Sequence[Mistake]) -> None:
        self._labelled = Counter(
            (_mention(e, span), span.label) for e in gold for span in e.spans or ()
        )
        self._places: Counter[str] = Counter()
        matcher = ahocorasick.Automaton()
        for mistake in found:
            for span in filter(None, (mistake.gold, mistake.predicted)):
                matcher.add_word(mention := _mention(mistake.record, span), mention)
        matcher.make_automaton()
        for text in (example.text for example in gold if found):
            for last, mention in matcher.iter(text):
                edges = (last + 1 - len(mention), last + 1)
                self._places[mention] += not any(_is_inside_word(text, at) for at in edges)

    def _share(self, record: Example, span: Span, is_gold: bool) -> float:
        """That of the mention's other places which have this label. With none, it is a half."""
        mention = _mention(record, span)
        labelled = self._labelled[mention, span.label] - is_gold
        return (labelled + 0.5) / (max(self._places[mention] - 1, labelled) + 1)

    def against(self, mistake: Mistake) -> float:
        record, gold, predicted = mistake.record, mistake.gold, mistake.predicted
        kept = self._share(record, gold, True) if gold else 0
        own = self._share(record, predicted, False) if predicted else 1 - kept
        return own * (1 - kept) if gold else own * own


def _mention(record: Example, span: Span) -> str:
    return record.text[span.start : span.end]


def _is_inside_word(text: str, at: int) -> bool:
    pair = text[at - 1 : at + 1]
    return 0 < at < len(text) and pair.isalnum() and max(pair) < _UNSPACED
