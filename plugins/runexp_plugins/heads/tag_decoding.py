"""From tag scores to spans: Viterbi over legal sequences, and each span's probability."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import NEAR_MISS, Decoder, Guess, Target
from runexp_plugins.heads import bioes
from runexp_plugins.heads.bioes import BEGIN, END, INSIDE, SINGLE
from runexp_plugins.heads.selection import most_of

Array = NDArray[Any]
# (position, the tag before it, its tag) -> the probability of that tag, given the one before.
Step = Callable[[int, int, int], float]


def viterbi(logits: Array, transitions: Array) -> list[int]:
    into = np.ascontiguousarray(transitions[:-1, :-1].T)
    best = [transitions[-1, :-1] + logits[0]]
    for row in logits[1:]:
        best.append((into + best[-1]).max(1) + row)
    tags = [int((best.pop() + transitions[:-1, -1]).argmax())]
    for scores in reversed(best):
        tags.append(int((into[tags[-1]] + scores).argmax()))
    return tags[::-1]


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(-1, keepdims=True)


def _guesses(tags: Sequence[int], marginals: Array, step: Step) -> list[Guess]:
    """The spans of `tags`, and all others that are probable enough to be near-misses."""
    chosen = {(span.start, span.label): span.end for span in bioes.to_spans(tags)}
    opening = marginals[:, 1 + BEGIN :: 4] + marginals[:, 1 + SINGLE :: 4]
    likely = map(tuple, np.argwhere(opening >= NEAR_MISS).tolist())
    guesses = []
    for start, label in sorted({*chosen, *likely}):
        own_end = chosen.get((start, label), 0)
        previous, inside, last = (bioes.tag(label, part) for part in (BEGIN, INSIDE, END))
        found = [(start + 1, float(marginals[start, bioes.tag(label, SINGLE)]))]
        still_open = float(marginals[start, previous])
        for position in range(start + 1, len(tags)):
            if still_open < NEAR_MISS and position >= own_end:
                break
            found.append((position + 1, still_open * step(position, previous, last)))
            still_open *= step(position, previous, inside)
            previous = inside
        guesses += [
            Guess(start, end, label, min(1.0, probability), end == own_end)
            for end, probability in found
            if end == own_end or probability >= NEAR_MISS
        ]
    return guesses


class TagDecoder(Decoder):
    """A span's probability is that of its tags, which are independent."""

    def __init__(self, options: Any, labels: Sequence[str], nested: bool) -> None:
        # One tag for each position cannot nest, whatever the data does.
        super().__init__(options, labels, nested=False)
        self._legal = bioes.legal(len(labels))
        self._constraints = np.where(self._legal, 0, -np.inf).astype(np.float32)

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        return most_of(targets, nested=False)

    def decode(self, logits: Array, transitions: Array | None) -> list[Guess]:
        tags = logits.argmax(-1).tolist()
        if not self._legal[[-1, *tags], [*tags, -1]].all():
            tags = viterbi(logits, self._constraints)
        marginals = _softmax(logits)
        return _guesses(tags, marginals, lambda position, _, tag: marginals.item(position, tag))


class ChainDecoder(TagDecoder):
    """A span's probability is its marginal, by the forward-backward algorithm."""

    def decode(self, logits: Array, transitions: Array | None) -> list[Guess]:
        assert transitions is not None
        transitions = transitions + self._constraints
        moves = np.exp(transitions - transitions.max(), dtype=np.float64)
        between = moves[:-1, :-1]
        # The floor keeps some legal path alive when all the likely tags are illegal.
        emit = np.maximum(_softmax(logits), 1e-100)
        before, after = np.empty_like(emit), np.empty_like(emit)
        before[0], after[-1] = moves[-1, :-1] * emit[0], moves[:-1, -1]
        for position in range(1, len(emit)):
            earlier = before[position - 1]
            before[position] = earlier / earlier.sum() @ between * emit[position]
            later = emit[-position] * after[-position]
            after[-position - 1] = between @ (later / later.sum())
        marginals, onward = before * after, emit * after
        marginals /= marginals.sum(-1, keepdims=True)
        onward /= onward.sum(-1, keepdims=True)

        def step(position: int, previous: int, tag: int) -> float:
            weight = between.item(previous, tag) * onward.item(position, tag)
            return weight / after.item(position - 1, previous) if weight else 0.0

        return _guesses(viterbi(logits, transitions), marginals, step)
