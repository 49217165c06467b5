"""Weighted voting. It works on spans, since different heads' logits are not comparable."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, Literal

from runexp.ensemble.links import with_voted_links
from runexp.ensemble.members import Member, check_members, normalise_weights, trim_member
from runexp.errors import InputError, count
from runexp.evaluation.alignment import align, require_labelled, warn_of_foreign_labels
from runexp.evaluation.scoring import Counts, judged
from runexp.logs import log
from runexp.records import Example, Span, SpanKey, Unknown, task_of
from runexp.text.merging import in_reading_order, near_miss_floor, resolve_conflicts

Fit = Literal["fit"]

THRESHOLD = 0.5
# Coarse, because a finer grid overfits the dev set. Ordered by preference, for ties.
THRESHOLDS = tuple(step / 20 for step in sorted(range(1, 20), key=lambda step: abs(step - 10)))
WEIGHTS = (1.0, 2.0, 0.5, 4.0, 0.0)
ROUNDS = 3
# A vote that keeps less than this share of its members' mean number of spans gets a warning.
FEW_SPANS = 0.6
# Supports that differ only by rounding error must tie, with each other and with a threshold.
_DIGITS = 9


@dataclass(frozen=True)
class Vote:
    """A vote's parameters. A span's support is the weighted mean of the members' scores for it.

    `_voters` says which members abstain. Of two spans that overlap, or if `nested` two that cross,
    the stronger stays. `hard` counts each predicted span as 1 and ignores near-misses.
    `trim` first strips punctuation from the ends of the members' spans.
    """

    weights: tuple[float, ...]
    threshold: float
    hard: bool
    nested: bool
    trim: bool

    def combine(
        self, members: Sequence[Member], *, warn: bool = True, is_fitted: bool = False
    ) -> list[Example]:
        """The spans whose support reaches the threshold, with that as their score."""
        members = _prepared(members, self.trim)
        # Where every member declares its labels, they have been validated already.
        if warn and any(member.labels is None for member in members):
            warn_of_foreign_labels([(member.name, member.examples) for member in members])
        records = zip(*(member.examples for member in members), strict=True)
        voted, floor = [], near_miss_floor.get()
        for copies, (winners, losers) in zip(records, self.tally(members), strict=True):
            kept = [span for span in winners if _reaches(span.score, self.threshold)]
            near = (s for s in (*winners[len(kept) :], *losers) if _reaches(s.score, floor))
            spans, near_misses = in_reading_order(kept), in_reading_order(near)
            extra = _agreed_extra(copies)
            example = replace(copies[0], spans=spans, candidates=near_misses, extra=extra, line=0)
            if any(copy.unknown for copy in copies):
                example = replace(example, unknown=self._unanswered(members, copies))
            voted.append(with_voted_links(example, copies, self.weights))
        if warn and not is_fitted:
            self._warn_of_dominant_member(members)
            self._warn_of_few_spans(members, voted)
        return voted

    def _unanswered(
        self, members: Sequence[Member], records: Sequence[Example]
    ) -> tuple[Unknown, ...]:
        """What a member left unknown, unless another with the same labels has answered there."""
        voting = list(compress(zip(members, records, strict=True), self.weights))

        def is_answered(item: Unknown, labels: Iterable[str]) -> bool:
            return any(
                other.abstains != "unlisted"
                and all(map(other.knows, [item.label] if item.label else labels))
                and not any(u.start < item.end and item.start < u.end for u in record.unknown)
                for other, record in voting
            )

        left = (u for m, e in voting for u in e.unknown if not is_answered(u, m.labels or ()))
        return tuple(dict.fromkeys(left))

    def tally(self, members: Sequence[Member]) -> Iterator[tuple[list[Span], list[Span]]]:
        """Each record's spans that won and lost their conflicts, by support. No threshold yet."""
        shares = normalise_weights(self.weights, [member.name for member in members])
        members, shares = list(compress(members, shares)), list(filter(None, shares))
        for records in zip(*(member.examples for member in members), strict=True):
            ranked = sorted(self._with_support(members, records, shares), key=_rank)
            yield resolve_conflicts(ranked, self.nested)

    def _with_support(
        self, members: Sequence[Member], records: Sequence[Example], shares: Sequence[float]
    ) -> list[Span]:
        terms = defaultdict(list)
        spans: dict[SpanKey, Span] = {}
        for record, share in zip(records, shares, strict=True):
            scores: dict[SpanKey, float] = {}
            for span in (*(record.spans or ()), *(() if self.hard else record.candidates)):
                score = 1.0 if self.hard or span.score is None else span.score
                scores[span.key] = max(score, scores.get(span.key, 0.0))
                spans[span.key] = span
            for key, score in scores.items():
                terms[key].append(share * score)
        means = {}
        for key, voting in _voters(spans.values(), members, records, self.nested).items():
            # fsum is exact, so the result does not depend on the members' order.
            weight = 1.0 if all(voting) else math.fsum(compress(shares, voting))
            means[key] = round(math.fsum(terms[key]) / weight, _DIGITS)

        def support(span: Span) -> float:
            """Cap a relation at its subject's support, so that it is never kept without it."""
            mean = means.get(span.key, 1.0)
            return min(mean, support(span.subject)) if span.subject else mean

        return [Span(s.start, s.end, s.label, support(s), s.subject) for s in spans.values()]

    def _warn_of_few_spans(self, members: Sequence[Member], voted: Sequence[Example]) -> None:
        shares = normalise_weights(self.weights, [member.name for member in members])
        usual = sum(s * _count_spans(m.examples) for m, s in zip(members, shares, strict=True))
        if _count_spans(voted) < FEW_SPANS * usual:
            log.warning(
                "the vote keeps %s, where its members give %s on average. Their scores may be too "
                "low for a threshold of %g: lower it, fit it on gold, or make the vote hard.",
                *(count(_count_spans(voted), "span"), f"{usual:,.0f}", self.threshold),
            )

    def _warn_of_dominant_member(self, members: Sequence[Member]) -> None:
        # With no threshold, it takes half of the weight to win every conflict.
        names, needed = [member.name for member in members], self.threshold or 0.5
        if len({member.labels and frozenset(member.labels) for member in members} - {None}) > 1:
            return  # Each label then has its own voters.
        if len({member.abstains == "unlisted" for member in members}) > 1:
            return  # So has each span.
        for name, share in zip(names, normalise_weights(self.weights, names), strict=True):
            if names[1:] and _reaches(share, needed) and not _reaches(1 - share, needed):
                log.warning(
                    "%s can decide the vote alone: its %.3g of the weight reaches the threshold of "
                    "%g, and the others' %.3g together does not. "
                    "Even out the weights or move the threshold.",
                    *(name, share, needed, 1 - share),
                )


def fit_vote(
    members: Sequence[Member],
    weights: Sequence[float] | Fit | None = None,
    threshold: float | Fit | None = None,
    *,
    gold: Sequence[Example] = (),
    hard: bool = False,
    nested: bool | None = None,
    trim: bool = False,
) -> Vote:
    """Build a vote. An argument that is "fit" is tuned for F1 on `gold`, and None gets a default.

    Weights are fitted by coordinate ascent from equal weights. `gold` must be dev or out-of-fold
    records, never test.
    """
    if not nested and all(member.is_single_label for member in members):
        # A text's classes all overlap, so with no threshold the one with most support stays.
        if threshold is not None:
            log.info("each text gets the class with most support, so the threshold is not used")
        threshold = 0.0
    elif (
        nested is None
        and any(member.nested is None for member in members)
        and task_of(e for member in members for e in member.examples) == "classes"
    ):
        log.info("not every member gives one class a text, so a text may keep several. See --flat.")
        nested = True
    cutoff = THRESHOLD if threshold is None or threshold == "fit" else threshold
    if not 0 <= cutoff <= 1:
        raise InputError(
            f"`threshold` is {cutoff:g}, but it is a share of the total weight. "
            "Give a number from 0 to 1, such as 0.5 for half of the votes."
        )
    start = (1.0,) * len(members) if weights is None or isinstance(weights, str) else tuple(weights)
    normalise_weights(start, [member.name for member in members])
    fitting = "fit" in (weights, threshold)
    if fitting or trim:
        members = _prepared(members, trim)

    def weighted(trial: tuple[float, ...]) -> Vote:
        nests = (
            bool(weight) and member.has_nested_spans if member.nested is None else member.nested
            for member, weight in zip(members, trial, strict=True)
        )
        return Vote(trial, cutoff, hard, any(nests) if nested is None else nested, trim)

    if not fitting:
        return weighted(start)
    require_labelled("gold", gold)
    gold = align([(members[0].name, members[0].examples), ("gold", gold)])[1]
    cutoffs = THRESHOLDS if threshold == "fit" else (cutoff,)
    evaluate = cache(lambda trial: _best_threshold(weighted(trial), cutoffs, members, gold))
    best = start
    for index in [*range(len(members))] * ROUNDS if weights == "fit" else ():
        trials = filter(any, ((*best[:index], w, *best[index + 1 :]) for w in WEIGHTS))
        best = max([best, *trials], key=lambda trial: evaluate(trial)[0])
    return evaluate(best)[1]


def least_squares_weights(members: Sequence[Member], gold: Sequence[Example]) -> list[float]:
    """Weights for aligned members, by non-negative least squares of their scores against the gold.

    It suits calibrated members, and takes one pass where a search by F1 takes dozens.
    """
    import numpy as np
    from scipy.optimize import nnls

    rows, size, nested = [], len(members), any(member.nested for member in members)
    for truth, *records in zip(gold, *(member.examples for member in members), strict=True):
        scores: dict[SpanKey, list[float]] = defaultdict(lambda: [0.0] * size)
        for at, record in enumerate(records):
            for span in (*(record.spans or ()), *record.candidates):
                scores[span.key][at] = span.score or 0.0
        true = {span.key for span in truth.spans or ()}
        spans = [s for record in records for s in (*(record.spans or ()), *record.candidates)]
        voters = _voters(spans, members, records, nested)
        for key in judged(truth, spans):
            row, voting = scores[key], voters[key]
            # Impute the others' mean for a member that abstains.
            mean = sum(row) / sum(voting)
            rows.append(
                [*(s if v else mean for s, v in zip(row, voting, strict=True)), key in true]
            )
    # Ridge rows shrink the weights towards equal, which matters when there is little gold.
    table = np.array([*rows, *([*row, 1 / size] for row in np.eye(size))])
    weights = nnls(table[:, :-1], table[:, -1])[0]
    return (weights / weights.sum()).tolist()


def _best_threshold(
    vote: Vote, cutoffs: Sequence[float], members: Sequence[Member], gold: Sequence[Example]
) -> tuple[float, Vote]:
    """The best F1 among `cutoffs`, and the vote that has it."""
    # By support: how many spans are predicted, and how many of those are right.
    predicted: dict[float | None, float] = defaultdict(int)
    correct: Counter[float | None] = Counter()
    wanted = 0
    for truth, (winners, _) in zip(gold, vote.tally(members), strict=True):
        true, weights = {span.key for span in truth.spans or ()}, judged(truth, winners)
        wanted += len(true)
        for span in winners:
            predicted[span.score] += weights.get(span.key, 0)
            correct[span.score] += span.key in true

    def f1(cutoff: float) -> float:
        kept = [support for support in predicted if _reaches(support, cutoff)]
        return Counts(sum(correct[s] for s in kept), sum(predicted[s] for s in kept), wanted).f1

    best = max(cutoffs, key=f1)
    return f1(best), replace(vote, threshold=best)


def _count_spans(examples: Sequence[Example]) -> int:
    return sum(len(example.spans or ()) for example in examples)


def _prepared(members: Sequence[Member], trim: bool) -> list[Member]:
    checked = check_members(members)
    return list(map(trim_member, checked)) if trim else checked


def _reaches(support: float | None, threshold: float) -> bool:
    return support is not None and support >= threshold - 10.0**-_DIGITS


def _voters(
    spans: Iterable[Span], members: Sequence[Member], records: Sequence[Example], nested: bool
) -> dict[SpanKey, list[bool]]:
    """For each of one text's spans, whether each member votes on it.

    A member abstains where its record is unknown.
    A word list votes only where it has the span, or one in conflict with it. If only lists know
    the label they all vote, since otherwise every match would have full support.
    """
    lists = [at for at, member in enumerate(members) if member.abstains == "unlisted"]
    given = [{s.key for s in (*(record.spans or ()), *record.candidates)} for record in records]
    unsure = [at for at, record in enumerate(records) if record.unknown]
    voters = {}
    for span in spans:
        key = span.key
        voting = [key in keys or m.judges(span) for m, keys in zip(members, given, strict=True)]
        for at in unsure:
            is_unknown = any(item.covers(span) for item in records[at].unknown)
            voting[at] = key in given[at] or (voting[at] and not is_unknown)
        if lists and sum(voting) > sum(voting[at] for at in lists):
            for at in (at for at in lists if voting[at] and key not in given[at]):
                rivals = filter(span.overlaps, records[at].spans or ())
                voting[at] = any(resolve_conflicts([rival, span], nested)[1] for rival in rivals)
        voters[key] = voting
    return voters


def _rank(span: Span) -> tuple[float, int, int, SpanKey]:
    """At equal support the longer span wins, since it accounts for more of the text."""
    return -(span.score or 0.0), len(span.path), span.start - span.end, span.key


def _agreed_extra(copies: Sequence[Example]) -> dict[str, Any]:
    """Merge the copies' extra keys, except those on which the members disagree."""
    merged = {key: value for copy in copies for key, value in copy.extra.items()}
    return {
        key: value
        for key, value in merged.items()
        if all(copy.extra.get(key, value) == value for copy in copies)
    }
