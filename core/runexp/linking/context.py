"""Resolving a text's mentions together: support, contradictions and missing ancestors."""

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse, pairwise
from typing import NamedTuple

from runexp.linking.ranking import Features, logit, probabilities
from runexp.linking.table import LinkTable

# How many times likelier an entry becomes if another part of its address is its relative.
PART_ODDS = 300
# Other parts cannot support an entry that lacks a word of the mention, or more than this share.
MAX_SUPPORTED_MISSING = 0.3


class Ranking:
    """One mention's candidates, scored without its context."""

    def __init__(
        self,
        features: Mapping[int, Features],
        weights: Features,
        table: LinkTable,
        is_mislabelled: bool = False,
    ) -> None:
        """The candidates of a mislabelled mention have other labels, so they are only context."""
        self.features, self.is_mislabelled = features, is_mislabelled
        self.logits = {entry: logit(values, weights) for entry, values in features.items()}
        self.own = probabilities(self.logits)
        self.ancestors = {e: tuple(table.ancestors(e)) if e >= 0 else () for e in features}
        self.supportable = [
            e for e, f in features.items() if f.missing <= MAX_SUPPORTED_MISSING and not f.added
        ]
        # For each ancestor of a candidate, the probability that the mention lies under it.
        self.above: dict[int, float] = {}
        for entry, probability in self.own.items():
            for ancestor in self.ancestors[entry]:
                self.above[ancestor] = self.above.get(ancestor, 0.0) + probability


class Part(NamedTuple):
    """A span whose candidates have been scored in context."""

    mention: str
    ranking: Ranking
    scores: Mapping[int, float]
    link: int | None
    # Its link or, if it has none, the entries that it may well mean.
    entries: Sequence[int]
    # The levels of those entries or, if there are none, its own label.
    levels: Collection[Hashable]
    # Whether a contradiction leaves it too doubtful to infer ancestors from.
    is_doubtful: bool = False


def split_addresses(labels: Sequence[str], depths: Mapping[str, int]) -> list[range]:
    """Group a text's spans into addresses, each of which runs up or down the hierarchy.

    `depths` has the labels' depths in the table, where they are known.
    """
    starts = [0]
    for at in range(1, len(labels)):
        address = labels[starts[-1] : at]
        first, last, new = (depths.get(label, 0) for label in (address[0], address[-1], labels[at]))
        if labels[at] in address or (last - first) * (new - last) < 0:
            starts.append(at)
    return [range(*bounds) for bounds in pairwise([*starts, len(labels)])]


def text_support(rankings: Iterable[Ranking]) -> dict[Ranking, dict[int, float]]:
    """For each candidate, how surely another mention is it, its ancestor or its descendant."""
    distinct = dict.fromkeys(rankings)
    own: dict[int, float] = {}
    above: dict[int, float] = {}
    for ranking in distinct:
        for total, part in ((own, ranking.own), (above, ranking.above)):
            for entry, probability in part.items():
                total[entry] = total.get(entry, 0.0) + probability

    def support(ranking: Ranking, entry: int) -> float:
        line = (entry, *ranking.ancestors[entry])
        value = sum(own.get(e, 0.0) - ranking.own.get(e, 0.0) for e in line)
        return min(1.0, value + above.get(entry, 0.0) - ranking.above.get(entry, 0.0))

    return {ranking: {e: support(ranking, e) for e in ranking.own} for ranking in distinct}


def part_support(ranking: Ranking, others: Iterable[Ranking]) -> dict[int, float]:
    """The log-odds that candidates gain from the other parts of their address."""
    gains: dict[int, float] = {}
    for other in others:
        for entry in ranking.supportable:
            related = other.above.get(entry, 0.0)
            for ancestor in ranking.ancestors[entry]:
                related += other.own.get(ancestor, 0.0)
            if related:
                gains[entry] = gains.get(entry, 0.0) + math.log1p(PART_ODDS * related)
    return gains


def flag_contradictions(parts: list[Part], table: LinkTable) -> Iterator[str]:
    """Describe each part that the table does not have inside another, and mark it as doubtful."""
    for at, lower in enumerate(parts):
        around = [a for entry in lower.entries for a in lower.ranking.ancestors[entry]]
        if not around:
            continue
        against = [
            (upper, rivals)
            for upper in parts
            if upper is not lower
            and not any(map(around.__contains__, upper.entries))
            and (rivals := [a for a in around if table.level(a) in upper.levels])
        ]
        if not against:
            continue
        listed = sum(bool(upper.entries) for upper, _ in against)
        # Under a part that the table lacks, such as a renamed district, a unique name still holds.
        is_unique = [f.inexact for f in lower.ranking.features.values()] == [False]
        # With two listed parts against it, it only shares a name with the entry.
        link = None if listed > 1 else lower.link
        parts[at] = lower._replace(link=link, is_doubtful=bool(listed) or not is_unique)
        upper, rivals = against[0]
        titles = list(dict.fromkeys(table.titles[entry] for entry in rivals))
        places = " or ".join(titles[:3]) + " or elsewhere" * (len(titles) > 3)
        yield f"{lower.mention} is in {places}, not in {upper.mention}"


def missing_ancestors(parts: Sequence[Part], table: LinkTable) -> Iterator[int]:
    """The links' ancestors, from the root down, except at levels that another part names."""
    linked = [part.link for part in parts]
    for part in parts:
        if part.link is not None and not part.is_doubtful:
            above = reversed(part.ranking.ancestors[part.link])
            for ancestor in filterfalse(linked.__contains__, above):
                level = table.level(ancestor)
                rivals = (p for p in parts if level in p.levels and ancestor not in p.entries)
                if all(rival is part for rival in rivals):
                    yield ancestor
