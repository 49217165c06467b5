"""Choosing the texts that are most worth labelling, by a person or by a language model."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

from runexp.digests import digest
from runexp.records import Example
from runexp.text.normalising import normalise
from runexp.text.positions import find_positions

# A text whose words are all unseen in train counts as this many expected mistakes.
NOVELTY_WEIGHT = 0.5
# `varied` takes `TAKEN` texts from each random sample of `SAMPLE`.
SAMPLE, TAKEN = 1000, 200


def choose(predicted: Sequence[Example], train: Iterable[Example], n: int) -> list[Example]:
    """Uncertainty sampling with diversity: greedily maximise doubt times the share of new terms.

    A term is new if no text chosen so far has it. Doubt is the expected number of mistakes, plus a
    bonus for terms that train lacks, which alone ranks texts that have no spans or candidates.
    """
    known = {term for example in train for term in _terms(example.text)}
    terms = [_terms(example.text) for example in predicted]
    frequency = Counter(term for text_terms in terms for term in text_terms)
    # Inverse document frequency: rare terms say more about a text.
    weights = {term: math.log(1 + len(terms) / number) for term, number in frequency.items()}

    def share(at: int, without: set[str]) -> float:
        whole = math.fsum(map(weights.__getitem__, terms[at]))
        return math.fsum(weights[term] for term in terms[at] - without) / (whole or 1)

    doubts = [
        expected_mistakes(example) + NOVELTY_WEIGHT * share(at, known)
        for at, example in enumerate(predicted)
    ]
    covered: set[str] = set()
    chosen = []
    for at in islice(_greedy(terms, covered, lambda at: doubts[at] * share(at, covered)), n):
        extra = {**predicted[at].extra, "doubt": round(doubts[at], 4)}
        chosen.append(replace(predicted[at], candidates=(), extra=extra))
    return chosen


def varied(texts: Iterable[str], n: int) -> list[str]:
    """`n` distinct texts that cover the commonest terms of all of them.

    They do not depend on the order of `texts`, and a smaller `n` gives the first of them. Each is
    the best of a random sample, which keeps the choice representative and its cost low.
    """
    waiting, chosen, covered = sorted(set(texts), key=digest), list[str](), set[str]()
    while waiting and len(chosen) < n:
        sample = waiting[:SAMPLE]
        taken = dict.fromkeys(islice(_most_varied(sample, covered), TAKEN))
        chosen += taken
        waiting = waiting[SAMPLE:] + [text for text in sample if text not in taken]
    return chosen[:n]


def _most_varied(texts: Sequence[str], covered: set[str]) -> Iterator[str]:
    terms = list(map(_terms, texts))
    frequency = Counter(term for text_terms in terms for term in text_terms)
    usual = frequency.total() / len(texts) or 1

    def gain(at: int) -> float:
        """A term of one text alone counts for little, or garbled texts would come first."""
        new = math.fsum(math.log(frequency[term] + 0.1) for term in terms[at] - covered)
        return new / max(len(terms[at]), usual)

    return map(texts.__getitem__, _greedy(terms, covered, gain))


def _greedy(
    terms: Sequence[set[str]], covered: set[str], gain: Callable[[int], float]
) -> Iterator[int]:
    """Indices by falling gain. The terms of each are added to `covered`, which `gain` reads."""
    heap = [(-gain(at), at) for at in range(len(terms))]
    heapq.heapify(heap)
    # Lazy greedy: a text's gain only falls as others are chosen, so recompute only the top one.
    while heap:
        at = heapq.heappop(heap)[1]
        now = (-gain(at), at)
        if heap and heap[0] < now:
            heapq.heappush(heap, now)
            continue
        covered |= terms[at]
        yield at


def expected_mistakes(example: Example) -> float:
    """For a vote, scores near a half are where its members disagree."""
    scores = (span.score for span in (*(example.spans or ()), *example.candidates))
    return sum(min(score, 1 - score) for score in scores if score is not None)


def _terms(text: str) -> set[str]:
    """Words, plus bigrams of one-character words, such as Han characters."""
    text = normalise(text, ("digits",)).casefold()
    words = [text[start:end] for start, end in find_positions(text, "words")]
    return {*words, *(a + b for a, b in pairwise(words) if len(a) == len(b) == 1)}
