"""Choosing a vote's settings on labelled data: dev or out-of-fold predictions, never test."""

from collections import Counter
from collections.abc import Sequence

from runexp.data.records import Example
from runexp.evaluation.alignment import align, require_labelled
from runexp.evaluation.members import Member, check_members
from runexp.evaluation.scoring import Counts
from runexp.evaluation.support import reaches, tally
from runexp.evaluation.weights import shares_of

# Coarse, because a finer grid fits a dev set's noise. Ordered by preference, for ties.
THRESHOLDS = tuple(step / 20 for step in sorted(range(1, 20), key=lambda step: abs(step - 10)))


def fit_threshold(
    members: Sequence[Member],
    weights: Sequence[float] | None,
    gold: Sequence[Example],
    *,
    hard: bool = False,
    nested: bool | None = None,
) -> float:
    """The multiple of 0.05 at which the vote has its best F1 on `gold`; nearest 0.5 in a tie."""
    shares = shares_of(weights, [member.name for member in members])
    members = check_members(members)
    require_labelled("gold", gold)
    _, gold = align([(members[0].name, members[0].examples), ("gold", gold)])
    given: Counter[float | None] = Counter()
    correct: Counter[float | None] = Counter()
    wanted = 0
    for truth, counted in zip(gold, tally(members, shares, hard=hard, nested=nested), strict=True):
        true = {span.key for span in truth.spans or ()}
        wanted += len(true)
        given.update(span.score for span in counted.winners)
        correct.update(span.score for span in counted.winners if span.key in true)

    def f1(threshold: float) -> float:
        def kept(supports: Counter[float | None]) -> int:
            return sum(n for support, n in supports.items() if reaches(support, threshold))

        return Counts(kept(correct), kept(given), wanted).f1

    return max(THRESHOLDS, key=f1)
