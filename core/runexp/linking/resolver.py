"""From the mentions of one text to their links."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runexp.linking import context
from runexp.linking.context import Part, Ranking
from runexp.linking.ranking import Features, Lookup, Mention, Ranker, probabilities
from runexp.linking.table import LinkTable
from runexp.records import Inferred, LinkCandidate, LinkDetails

# A link must be this many times likelier than the next entry.
MARGIN = 1.35
SHOWN_CANDIDATES, MIN_CANDIDATE_SCORE = 5, 0.01
MAX_CACHED = 50_000


class Resolution(NamedTuple):
    """A link and its details for each of a text's lookups, and what holds for the whole text."""

    links: Sequence[tuple[str | None, LinkDetails | None]]
    inferred: tuple[Inferred, ...]
    review: str | None


class Resolver:
    """Scores each mention's candidates in context, and chooses among them."""

    def __init__(
        self, table: LinkTable, ranker: Ranker, weights: Features, min_score: float
    ) -> None:
        self._table, self._ranker, self._weights = table, ranker, weights
        self._min_score = min_score
        self.has_parents = any(parent is not None for parent in table.parents)
        samples = dict(zip(table.labels, range(len(table.ids)), strict=True))
        self._depths = {n.lower(): len(list(table.ancestors(e))) for n, e in samples.items()}
        self._cache: dict[Lookup, Ranking] = {}

    def rank(self, lookups: Iterable[Lookup]) -> dict[Lookup, Ranking]:
        """Search at once for the distinct lookups that are not in the cache."""
        known = {lookup: self._cache.get(lookup) for lookup in lookups}
        unseen = [lookup for lookup, ranking in known.items() if ranking is None]
        mentions = list(map(self._ranker.mention, unseen))
        rankings = map(self._ranking, mentions, self._ranker.candidates(mentions))
        new = dict(zip(unseen, rankings, strict=True))
        if len(self._cache) > MAX_CACHED:
            self._cache = {}
        self._cache |= new
        return {lookup: ranking or new[lookup] for lookup, ranking in known.items()}

    def _ranking(self, mention: Mention, features: Mapping[int, Features]) -> Ranking:
        ranking = Ranking(features, self._weights, self._table)
        if self.has_parents and sum(ranking.own.values()) < self._min_score:
            others = self._ranker.under_other_labels(mention)
            if others and others.keys().isdisjoint(features):
                return Ranking(others, self._weights, self._table, is_mislabelled=True)
        return ranking

    def support(
        self, lookups: Sequence[Lookup], rankings: Sequence[Ranking]
    ) -> tuple[list[range], list[Mapping[int, float]], list[Mapping[int, float]]]:
        """The text's addresses, and the features `context` and `parts` of each span's entries."""
        labels = [label.lower() for label, _, _ in lookups]
        addresses = context.split_addresses(labels, self._depths) if self.has_parents else []
        from_text: list[Mapping[int, float]] = [{}] * len(rankings)
        from_parts = from_text.copy()
        if len(rankings) > 1 and len(addresses) != 1:
            from_text = list(map(context.text_support(rankings).__getitem__, rankings))
        for address in addresses:
            for at in address:
                others = [rankings[other] for other in address if other != at]
                from_parts[at] = context.part_support(rankings[at], others)
        return addresses, from_text, from_parts

    def resolve(self, lookups: Sequence[Lookup], ranked: Mapping[Lookup, Ranking]) -> Resolution:
        rankings, table = [ranked[lookup] for lookup in lookups], self._table
        addresses, from_text, from_parts = self.support(lookups, rankings)
        parts = list(map(self._part, lookups, rankings, from_text, from_parts))
        notes: list[str] = []
        inferred: list[int] = []
        for address in addresses:
            own = parts[address.start : address.stop]
            notes += context.flag_contradictions(own, table)
            inferred += context.missing_ancestors(own, table)
            parts[address.start : address.stop] = own
        linked = {part.link for part in parts}
        return Resolution(
            list(map(self._link, parts)),
            tuple(
                Inferred(table.labels[e] or None, table.ids[e], table.titles[e] or None)
                for e in dict.fromkeys(inferred)
                if e not in linked
            ),
            "; ".join(dict.fromkeys(notes)) or None,
        )

    def _scores(
        self, ranking: Ranking, from_text: Mapping[int, float], from_parts: Mapping[int, float]
    ) -> Mapping[int, float]:
        if not (from_text or from_parts):
            return ranking.own
        text_weight, parts_weight = self._weights.context, self._weights.parts
        logits = {
            e: value + text_weight * from_text.get(e, 0.0) + parts_weight * from_parts.get(e, 0.0)
            for e, value in ranking.logits.items()
        }
        return probabilities(logits)

    def _choose(self, scores: Mapping[int, float]) -> int | None:
        best = max(scores, key=scores.__getitem__, default=-1)
        *_, second, first = 0.0, 0.0, *sorted(scores.values())
        return best if best >= 0 and first >= self._min_score and first > MARGIN * second else None

    def _part(
        self,
        lookup: Lookup,
        ranking: Ranking,
        from_text: Mapping[int, float],
        from_parts: Mapping[int, float],
    ) -> Part:
        label, text, _ = lookup
        scores = self._scores(ranking, from_text, from_parts)
        link = None if ranking.is_mislabelled else self._choose(scores)
        entries = [] if link is None else [link]
        if ranking.is_mislabelled:
            entries = list(from_parts)
        elif link is None and sum(s for e, s in scores.items() if e >= 0) > self._min_score:
            least = max(scores.values()) / 10
            entries = [e for e, score in scores.items() if e >= 0 and score > least]
        levels = set(map(self._table.level, entries)) or {label.lower()}
        return Part(text, ranking, scores, link, entries, levels)

    def _link(self, part: Part) -> tuple[str | None, LinkDetails | None]:
        ids, titles, scores = self._table.ids, self._table.titles, part.scores
        if part.link is not None:
            return ids[part.link], LinkDetails(titles[part.link], round(scores[part.link], 4))
        ranked = sorted((e for e in scores if e >= 0), key=lambda e: (-scores[e], e))
        least = min(MIN_CANDIDATE_SCORE, max(scores.values(), default=0.0))
        shown = [e for e in ranked[:SHOWN_CANDIDATES] if scores[e] >= least]
        candidates = tuple(LinkCandidate(ids[e], titles[e], round(scores[e], 4)) for e in shown)
        return None, LinkDetails(candidates=candidates) if candidates else None
