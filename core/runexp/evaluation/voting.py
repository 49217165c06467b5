"""The weighted vote. It is on spans, since different heads' logits cannot be compared."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from runexp.data.records import Example, Span
from runexp.errors import InputError
from runexp.evaluation.members import Member, check_members, warn_of_foreign_labels
from runexp.evaluation.support import Tally, reaches, tally
from runexp.evaluation.trimming import trim_member
from runexp.evaluation.weights import check_weights, shares_of

__all__ = ["Member", "check_weights", "vote"]

log = logging.getLogger("runexp")

CANDIDATE_FLOOR = 0.05


def vote(
    members: Sequence[Member],
    weights: Sequence[float] | None,
    threshold: float,
    *,
    hard: bool = False,
    nested: bool | None = None,
    trim: bool = False,
    align_by_position: bool = False,
    warn: bool = True,
) -> list[Example]:
    """The spans whose support reaches `threshold`, for each record in the first member's order.

    Support is the weighted mean of the members' scores for a span, and becomes its score. `hard`
    counts each predicted span as 1 and ignores near-misses. Of two spans that overlap, or in
    `nested` data two that cross, the stronger stays. None takes `nested` from the members.
    `trim` first takes punctuation off the edges of the members' spans.
    """
    shares = shares_of(weights, [member.name for member in members])
    if not 0 <= threshold <= 1:
        raise InputError(
            f"`threshold` is {threshold:g}, but it is a share of the total weight. "
            "Give a number from 0 to 1, such as 0.5 for half of the votes."
        )
    members = check_members(members, by_position=align_by_position)
    members = list(map(trim_member, members)) if trim else members
    if warn:
        warn_of_foreign_labels(members)
        # With no threshold, it takes half of the weight to win every conflict.
        _warn_of_sole_decider(members, shares, threshold or 0.5)
    records = zip(*(member.examples for member in members), strict=True)
    tallies = tally(members, shares, hard=hard, nested=nested)
    return [_decide(copies, t, threshold) for copies, t in zip(records, tallies, strict=True)]


def threshold_for_one_class(given: float | str | None) -> float:
    """A text's classes all overlap, so with no threshold the one with most support stays."""
    if given is not None:
        log.info("each text gets the class with most support, so the threshold is not used")
    return 0.0


def _decide(copies: Sequence[Example], counted: Tally, threshold: float) -> Example:
    kept = [span for span in counted.winners if reaches(span.score, threshold)]
    dropped = (*counted.winners[len(kept) :], *counted.losers)
    return replace(
        copies[0],
        spans=_in_reading_order(kept),
        candidates=_in_reading_order(s for s in dropped if reaches(s.score, CANDIDATE_FLOOR)),
        extra=_undisputed_keys(copies),
        line=0,
    )


def _in_reading_order(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple(sorted(spans, key=lambda span: span.key))


def _undisputed_keys(copies: Sequence[Example]) -> dict[str, Any]:
    """A key on which the members differ describes a member, not the record."""
    merged = {key: value for copy in copies for key, value in copy.extra.items()}
    return {
        key: value
        for key, value in merged.items()
        if all(copy.extra.get(key, value) == value for copy in copies)
    }


def _warn_of_sole_decider(
    members: Sequence[Member], shares: Sequence[float], threshold: float
) -> None:
    if len(members) == 1:
        return
    for member, share in zip(members, shares, strict=True):
        if reaches(share, threshold) and not reaches(1 - share, threshold):
            log.warning(
                "%s can decide the vote alone: its %.3g of the weight reaches the threshold of "
                "%g, and the others' %.3g together does not. "
                "Even out the weights or move the threshold.",
                member.name,
                share,
                threshold,
                1 - share,
            )
