"""What a table's names teach about its words, and comparing a mention with a name by that."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, permutations
from operator import itemgetter
from typing import NamedTuple, Self

from runexp.linking.words import (
    NEGATIONS,
    SHORT_FORM,
    Words,
    abbreviates,
    is_marker,
    is_unspaced,
    join_words,
    singular,
    spelling_similarity,
)

# An ending is a suffix, such as 市 or Ltd, if this share of a label's names have it.
SUFFIX_SHARE = 0.05
# These are suffixes in any table, as its names may well be listed without them.
LEGAL_FORMS = "ag co company corp corporation gmbh inc limited llc ltd plc sa"
# Synonyms are not learnt from a position that more words than this can fill.
MAX_ALTERNATIVES = 8
# Pairs of words that were seen only once are forgotten beyond this number, to bound memory.
MAX_SINGLE_PAIRS = 500_000
# A suffix weighs this share of the rest of its name.
SUFFIX_WEIGHT = 0.08
# The most that a name loses by going on after the mention. All long names then fit it equally.
PREFIX_EXTRA = 0.25


class Difference(NamedTuple):
    """How a name differs from a mention. Shares are of the words' weights."""

    # The share of the mention that the name lacks, and of the name that the mention lacks.
    missing: float
    extra: float
    # Whether the mention has a word like none of the name's, as West Virginia has for Virginia,
    # and the reverse. Suffixes, and words that the table's aliases leave out, do not count.
    added: bool
    dropped: bool
    # Whether the mention is the start of a much longer name.
    prefix: bool
    inexact: bool = True


SAME = Difference(0.0, 0.0, False, False, False, False)


@dataclass
class Vocabulary:
    """The table's suffixes, word frequencies and synonyms."""

    suffixes: list[str]
    # The number of entries, and for each word how many have it in a name.
    size: int
    counts: dict[str, int]
    # How often one word replaces another among an entry's names. "" means that it is left out.
    synonyms: dict[str, dict[str, float]]

    @classmethod
    def learn(cls, names: Sequence[Words], entries: Sequence[int], labels: Sequence[str]) -> Self:
        """`entries` has the entry of each name, in order, and `labels` the label of each entry."""
        endings = defaultdict(list)
        for words, entry in zip(names, entries, strict=True):
            endings[labels[entry]].append(words[-1] if words[1:] or is_unspaced(words[0]) else "")
        suffixes = {singular(s) for words in endings.values() for s in _frequent_endings(words)}
        suffixes.update(LEGAL_FORMS.split())
        vocabulary = cls(sorted(suffixes, key=lambda s: (-len(s), s)), len(labels), {}, {})
        counts: Counter[str] = Counter()
        pairs: Counter[tuple[str, str]] = Counter()
        limit = MAX_SINGLE_PAIRS
        for _, group in groupby(zip(entries, names, strict=True), itemgetter(0)):
            own = {vocabulary.terms(words) for _, words in group}
            counts.update({word for words in own for word in words})
            pairs.update(set(_replacements(own)) if len(own) > 1 else ())
            if len(pairs) > limit:
                pairs = Counter({pair: times for pair, times in pairs.items() if times > 1})
                limit = len(pairs) + MAX_SINGLE_PAIRS
        vocabulary.counts = dict(counts)
        for (word, other), times in pairs.items():
            if times > 1 and word and not (is_marker(word) or (other and is_marker(other))):
                share = times / (min(counts[word], counts[other or word]) + 2)
                vocabulary.synonyms.setdefault(word, {})[other] = share ** (0.4 if other else 1)
        return vocabulary

    def terms(self, words: Words) -> Words:
        """The words in the singular. An unspaced suffix is a word too: 杭州市 is 杭州 and 市."""
        if words and is_unspaced(last := words[-1]):
            for suffix in self.suffixes:
                if last.endswith(suffix) and len(last) > len(suffix) + 1:
                    return (*words[:-1], last[: -len(suffix)], suffix)
        return tuple(map(singular, words))

    def stem(self, words: Words) -> Words:
        """The terms without any suffix."""
        words = self.terms(words)
        return words[:-1] if words[1:] and words[-1] in self.suffixes else words

    def compare(self, mention: Words, name: Words) -> Difference | None:
        """None if they differ in a number or a negation, and so mean different things."""
        if join_words(mention) == join_words(name):
            return SAME
        listed, readings = self.terms(name), {self.terms(mention)}
        if is_unspaced(mention[-1]):
            # The last character of 景德镇 is a suffix in other names.
            readings.add(mention)
        found = [difference for words in readings if (difference := self._align(words, listed))]
        return min(found, default=None)

    def _align(self, written: Words, listed: Words) -> Difference | None:
        only_written = [word for word in written if word not in listed]
        only_listed = [word for word in listed if word not in written]
        markers = any(map(is_marker, only_written)), any(map(is_marker, only_listed))
        if all(markers) or NEGATIONS.isdisjoint(written) != NEGATIONS.isdisjoint(listed):
            return None
        matched = dict.fromkeys([*only_written, *only_listed], 0.0)
        has_shared_word = len(only_written) < len(written)
        for word in only_written:
            for other in only_listed:
                similarity = self._similarity(word, other, has_shared_word)
                matched[word] = max(matched[word], similarity)
                matched[other] = max(matched[other], similarity)
        # Acme Ltd is not Acme GmbH, but unspaced suffixes such as 县 and 区 are often mixed up.
        suffixes = [words[-1] for words in (written, listed) if words[-1] in self.suffixes]
        light = set(suffixes if len(suffixes) == 1 or all(map(is_unspaced, suffixes)) else ())
        missing, extra = (self._unmatched(words, matched, light) for words in (written, listed))
        is_prefix = not markers[1] and self._is_prefix(written, listed)
        if is_prefix and extra > PREFIX_EXTRA:
            return Difference(0.0, PREFIX_EXTRA, False, False, True)
        lost = {w for w in matched if not (matched[w] or "" in self.synonyms.get(w, ()))}
        added, dropped = (bool(lost.intersection(side) - light) for side in (written, listed))
        return Difference(missing, extra, added, dropped and not is_prefix, False)

    def _similarity(self, written: str, listed: str, may_abbreviate: bool) -> float:
        spelling = spelling_similarity(written, listed)
        if may_abbreviate and not spelling and abbreviates(written, listed):
            spelling = SHORT_FORM
        return 1 - (1 - spelling) * (1 - self.synonyms.get(written, {}).get(listed, 0.0))

    def _is_prefix(self, written: Words, listed: Words) -> bool:
        """Whether the mention starts the name. With spaces, it must be unique and lack one word."""
        if not written[1:] and is_unspaced(written[0]):
            return len(written[0]) > 1 and listed[0].startswith(written[0])
        is_unique = any(self.counts.get(word) == 1 for word in written)
        return is_unique and written in (listed[:-1], self.stem(listed)[:-1])

    def _unmatched(self, words: Words, matched: dict[str, float], light: Iterable[str]) -> float:
        weights = [math.log(1 + self.size / self.counts.get(word, 1)) for word in words]
        if words[1:] and words[-1] in light:
            weights[-1] = SUFFIX_WEIGHT * sum(weights[:-1])
        lost = sum(
            weight * (1 - max(matched[word], self.synonyms.get(word, {}).get("", 0.0)))
            for word, weight in zip(words, weights, strict=True)
            if word in matched
        )
        return lost / sum(weights)


def _frequent_endings(words: Sequence[str]) -> Iterator[str]:
    """The suffixes among the last words of a label's names. "" stands for a name with none."""
    groups = defaultdict(list)
    for word in filter(None, words):
        groups[word[-1] if is_unspaced(word) else word].append(word)
    for ending, group in groups.items():
        if len(group) < max(2, SUFFIX_SHARE * len(words)) or is_marker(ending):
            continue
        # 道 nearly always follows 街, so the suffix is 街道.
        while is_unspaced(ending):
            longer = Counter(w[-len(ending) - 1 :] for w in group if len(w) > len(ending) + 2)
            best = max(
                filter(lambda e: e.endswith(ending), longer), key=longer.__getitem__, default=""
            )
            if longer[best] < max(2, 0.7 * len(set(group))):
                break
            ending = best
        yield ending


def _replacements(names: Iterable[Words]) -> Iterator[tuple[str, str]]:
    """The pairs of words by which two names of one entry differ, whatever the order of the rest."""
    fillers = defaultdict(set)
    for words in map(sorted, names):
        fillers[(*words,)].add("")
        for at, word in enumerate(words if words[1:] else ()):
            fillers[(*words[:at], *words[at + 1 :])].add(word)
    for alternatives in fillers.values():
        if len(alternatives) <= MAX_ALTERNATIVES:
            yield from permutations(alternatives, 2)
