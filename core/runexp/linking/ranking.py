"""Scoring the entries that a mention may refer to, with a log-linear model."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import mul
from typing import NamedTuple

from rapidfuzz.fuzz import token_sort_ratio

from runexp.linking.catalogue import Names, Query, label_numbers
from runexp.linking.table import LinkTable
from runexp.linking.words import Words, join_words, split_words

# An entry is no candidate if it lacks more of the mention than this.
MAX_MISSING = 0.8


# A span's label, its text with the document's abbreviations written out, and the abbreviation that
# the document defines for it. Each span makes one, and a plain tuple is fastest.
Lookup = tuple[str, str, str | None]


class Mention(NamedTuple):
    """A lookup, with the number of the table's label."""

    label: int
    text: str
    short: str | None


class Features(NamedTuple):
    """The evidence for an entry. Its log-odds against "no link" are their weighted sum."""

    bias: float = 1.0
    # Those of `Difference`, for the entry's closest name.
    missing: float = 0.0
    extra: float = 0.0
    added: float = 0.0
    dropped: float = 0.0
    prefix: float = 0.0
    inexact: float = 0.0
    # The share of characters by which that name differs.
    distance: float = 0.0
    # Whether the mention is the entry's first name, and not only an alias.
    title: float = 0.0
    # If the mention adds a word, the log of the entry's number of names: it probably has more.
    aliases: float = 0.0
    # Whether the entry also has the mention's abbreviation as a name.
    short: float = 0.0
    # The log of the number of examples that link this mention to this entry.
    votes: float = 0.0
    # Whether any example links to the entry.
    seen: float = 0.0
    # Set by `context`: support from the rest of the text, and from the other parts of its address.
    context: float = 0.0
    parts: float = 0.0


# The weights when there are no examples. Calibration starts from them.
WEIGHTS = Features(
    bias=3.5,
    missing=-4.0,
    extra=-5.0,
    added=-4.5,
    dropped=-2.5,
    prefix=-1.0,
    inexact=-0.5,
    distance=-1.5,
    title=1.0,
    aliases=0.75,
    short=0.3,
    votes=1.5,
    seen=0.3,
    context=2.5,
    parts=1.0,
)


def logit(features: Features, weights: Features) -> float:
    return sum(map(mul, features, weights))


def probabilities(logits: Mapping[int, float]) -> dict[int, float]:
    """The softmax over the entries and "no link", whose logit is 0."""
    top = max([0.0, *logits.values()])
    odds = {entry: math.exp(value - top) for entry, value in logits.items()}
    total = math.exp(-top) + sum(odds.values())
    return {entry: value / total for entry, value in odds.items()}


class Ranker:
    """Finds a mention's candidates among the table's names and the linked examples."""

    def __init__(
        self, table: LinkTable, names: Names, examples: Iterable[tuple[Lookup, int]]
    ) -> None:
        """An example is a lookup and its entry. Ids that the table lacks are negative entries."""
        self._table, self._names, self._numbers = table, names, label_numbers(table)
        self._votes: dict[tuple[int, str], Counter[int]] = defaultdict(Counter)
        self._seen: set[int] = set()
        known: dict[tuple[Query, int], str] = {}
        for lookup, entry in examples:
            mention = self.mention(lookup)
            self._seen.add(entry)
            for text in filter(None, (mention.text, mention.short)):
                if words := split_words(text):
                    self._votes[mention.label, join_words(words)][entry] += 1
                    known[Query(words, mention.label), entry] = text
        queries, entries = [query for query, _ in known], [entry for _, entry in known]
        texts = list(known.values())
        self._examples = Names.build(texts, entries, queries, names.vocabulary) if known else None

    def mention(self, lookup: Lookup) -> Mention:
        label, text, short = lookup
        return Mention(self._numbers.get(label.lower(), 0), text, short)

    def candidates(self, mentions: Sequence[Mention]) -> list[dict[int, Features]]:
        """For each mention, the features of each entry that it may refer to."""
        queries = [Query(split_words(mention.text), mention.label) for mention in mentions]
        sources = [self._names, *([self._examples] if self._examples else [])]
        found = zip(*(source.search(queries) for source in sources), strict=True)
        return [
            self._features(mention, query, zip(sources, positions, strict=True))
            for mention, query, positions in zip(mentions, queries, found, strict=True)
        ]

    def _features(
        self, mention: Mention, query: Query, found: Iterable[tuple[Names, list[int]]]
    ) -> dict[int, Features]:
        # For each entry, its closest name's logit and features. Many entries may share one name.
        closest: dict[int, tuple[float, Features]] = {}
        compared: dict[str, tuple[float, Features] | None] = {}
        for source, positions in found:
            for at in positions:
                if (name := source.names[at]) not in compared:
                    compared[name] = self._compare(query.words, source.words(at))
                if match := compared[name]:
                    closest[source.entries[at]] = max(match, closest.get(source.entries[at], match))
        titles, abbreviated = self._table.titles, self._abbreviated(mention)
        for entry in abbreviated - closest.keys():
            # The table may know International Business Machines only as IBM.
            if entry >= 0 and titles[entry] == mention.short:
                closest[entry] = 0.0, Features(inexact=True)
        exact = {name for name, match in compared.items() if match and not match[1].inexact}
        votes: Mapping[int, int] = self._votes.get((query.label, join_words(query.words)), {})
        return {
            entry: features._replace(
                title=entry >= 0 and titles[entry] in exact,
                aliases=features.added and math.log(self._names.counts.get(entry, 1)),
                short=entry in abbreviated,
                votes=math.log1p(votes.get(entry, 0)),
                seen=entry in self._seen,
            )
            for entry, (_, features) in closest.items()
        }

    def _compare(self, mention: Words, name: Words) -> tuple[float, Features] | None:
        difference = self._names.vocabulary.compare(mention, name)
        if difference is None or difference.missing > MAX_MISSING:
            return None
        distance = 0.0
        if difference.inexact and not difference.prefix:
            distance = 1 - token_sort_ratio(" ".join(mention), " ".join(name)) / 100
        features = Features(1.0, *difference, distance)
        return logit(features, WEIGHTS), features

    def under_other_labels(self, mention: Mention) -> dict[int, Features]:
        """The entries of any label with its name, such as the province for a city 上海市."""
        found = self._names.with_stem_of(split_words(mention.text))
        return {self._names.entries[at]: Features() for at in found}

    def _abbreviated(self, mention: Mention) -> set[int]:
        """The entries that have the mention's abbreviation as a name."""
        if not mention.short:
            return set()
        names, words = self._names, split_words(mention.short)
        labels = names.index.arrays["labels"]
        listed = (at for at in names.index.exact(join_words(words)) if labels[at] == mention.label)
        voted = self._votes.get((mention.label, join_words(words)), ())
        return {*(names.entries[at] for at in listed), *voted}
