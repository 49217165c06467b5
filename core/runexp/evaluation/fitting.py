"""Choosing a vote's settings on labelled data: dev or out-of-fold predictions, never test."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from runexp.data.records import Example
from runexp.evaluation.alignment import align, require_labelled
from runexp.evaluation.members import Member, check_members
from runexp.evaluation.scoring import Counts
from runexp.evaluation.support import reaches, tally
from runexp.evaluation.trimming import trim_member
from runexp.evaluation.weights import shares_of

# Coarse, because a finer grid fits a dev set's noise. Ordered by preference, for ties.
THRESHOLDS = tuple(step / 20 for step in sorted(range(1, 20), key=lambda step: abs(step - 10)))
WEIGHTS = (1.0, 2.0, 0.5, 4.0, 0.0)
ROUNDS = 3

Fit = Literal["fit"]


class Fitted(NamedTuple):
    weights: tuple[float, ...]
    threshold: float
    f1: float


def fit_vote(
    members: Sequence[Member],
    weights: Sequence[float] | Fit | None,
    threshold: float | Fit,
    gold: Sequence[Example],
    *,
    hard: bool = False,
    nested: bool | None = None,
    trim: bool = False,
    align_by_position: bool = False,
) -> Fitted:
    """Whichever of the two is "fit", at the best F1 on `gold`.

    Weights start equal, and change one at a time, and only for a gain.
    """
    names = [member.name for member in members]
    members = check_members(members, by_position=align_by_position)
    members = list(map(trim_member, members)) if trim else members
    require_labelled("gold", gold)
    pair = [(names[0], members[0].examples), ("gold", gold)]
    gold = align(pair, by_position=align_by_position)[1]
    truths = [{span.key for span in example.spans or ()} for example in gold]

    @cache
    def attempt(own: tuple[float, ...]) -> Fitted:
        given: Counter[float | None] = Counter()
        correct: Counter[float | None] = Counter()
        tallies = tally(members, shares_of(own, names), hard=hard, nested=nested)
        for true, counted in zip(truths, tallies, strict=True):
            given.update(span.score for span in counted.winners)
            correct.update(span.score for span in counted.winners if span.key in true)

        def at(cut: float) -> Fitted:
            kept = (sum(n for s, n in c.items() if reaches(s, cut)) for c in (correct, given))
            return Fitted(own, cut, Counts(next(kept), next(kept), sum(map(len, truths))).f1)

        return max(map(at, THRESHOLDS if threshold == "fit" else [threshold]), key=_merit)

    if weights is not None and not isinstance(weights, str):
        return attempt(tuple(weights))
    best = attempt((1.0,) * len(members))
    for index in [*range(len(members))] * ROUNDS if weights == "fit" else ():
        trials = ((*best.weights[:index], w, *best.weights[index + 1 :]) for w in WEIGHTS)
        best = max([best, *map(attempt, filter(any, trials))], key=_merit)
    return best


def _merit(fitted: Fitted) -> float:
    return fitted.f1
