"""From tag scores to spans: Viterbi over legal sequences, and each span's probability.

Each function takes a whole padded batch: `logits` is (window, position, tag).
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Decoder, Guess, Target, Window, near_miss_floor
from runexp_plugins.heads import bioes
from runexp_plugins.heads.bioes import BEGIN, END, INSIDE, SINGLE
from runexp_plugins.heads.selection import largest_compatible

Array = NDArray[Any]
# (window, position, the tag before it, its tag) -> that tag's probability, given the one before.
Step = Callable[[Array, Array, Array, Array], Array]


class Viterbi:
    """Finds the best legal tags. It pairs only the tags that end a span with those that start one.

    I and E each follow just two tags. With no learnt `transitions`, the work is linear in the tags.
    """

    def __init__(self, transitions: Array) -> None:
        labels = np.arange(n := len(transitions) // 4)
        inside, begin, single, end = (bioes.tag(labels, p) for p in (INSIDE, BEGIN, SINGLE, END))
        # In this order, each group of tags that the loop reads or writes is a slice.
        order = self._order = np.concatenate([inside, begin, single, [0], end])
        self._labels, self._opening, self._closed = n, slice(n, 3 * n + 1), slice(2 * n, None)
        self._into, self._first = transitions.T[:, :-1].copy(), transitions[-1, order, None]
        between = transitions[np.ix_(order[self._closed], order[self._opening])][..., None]
        self._between = between if between.any() else between[:, :1]
        # (from I or B, to I or E, label, 1)
        self._within = transitions[np.stack([inside, begin])[:, None], [inside, end], None]

    def __call__(self, logits: Array, lengths: Array) -> Array:
        """(window, position). The tags of the padding mean nothing."""
        best, n = logits.transpose(1, 2, 0).take(self._order, 1), self._labels
        best[0] += self._first
        for last, row in pairwise(best):
            row[self._opening] += (last[self._closed, None] + self._between).max(0)
            still_open = last[: 2 * n].reshape(2, 1, n, len(logits))
            to_inside, to_end = (still_open + self._within).max(0)
            row[:n] += to_inside
            row[3 * n + 1 :] += to_end
        best = best.transpose(0, 2, 1).take(self._order.argsort(), 2)
        tags = np.zeros((len(best) + 1, len(logits)), int)
        for at in reversed(range(len(best))):
            following = np.where(at + 1 < lengths, tags[at + 1], -1)
            tags[at] = (best[at] + self._into[following]).argmax(1)
        return tags[:-1].T


def softmax(logits: Array, dtype: type = np.float64, best: Array | None = None) -> Array:
    """`best` is the argmax over the last axis, if that is already known."""
    # These forms are several times as fast as `max` and `sum` over a short axis.
    best = logits.argmax(-1) if best is None else best
    weights = np.subtract(logits, np.take_along_axis(logits, best[..., None], -1), dtype=dtype)
    return _normalised(np.exp(weights, out=weights))


def _normalised(weights: Array) -> Array:
    """Make each row sum to 1, in place."""
    weights /= np.einsum("...t->...", weights)[..., None]
    return weights


def _guesses(tags: Array, lengths: Array, marginals: Array, step: Step) -> list[Array]:
    """For each window, rows like `Guess`: the spans of `tags`, and others that reach the floor."""
    floor, real = near_miss_floor.get(), np.arange(tags.shape[1]) < lengths[:, None]
    part = np.where(real & (tags > 0), (tags - 1) % 4, -1)
    opens, closes = (part == BEGIN) | (part == SINGLE), (part == END) | (part == SINGLE)
    # For each position, the label and the end of the chosen span that starts there.
    chosen_label, chosen_end = np.where(opens, (tags - 1) // 4, -1), np.zeros_like(tags)
    chosen_end[opens] = closes.nonzero()[1] + 1
    likely = marginals >= floor
    likely[~real], likely[opens, tags[opens]] = False, True
    place, tag = np.divmod(np.flatnonzero(likely), likely.shape[2])
    can_open = (tag > 0) & (((tag - 1) % 4 == BEGIN) | ((tag - 1) % 4 == SINGLE))
    starts = (place * likely.shape[2] + (tag - 1) // 4)[can_open]
    window, start, label = np.unravel_index(starts[np.diff(starts, prepend=-1) > 0], likely.shape)
    goal = np.where(chosen_label[window, start] == label, chosen_end[window, start], 0)
    # Each span grows from its start while it is likely, or is to become the chosen one.
    previous, inside, last, single = (bioes.tag(label, p) for p in (BEGIN, INSIDE, END, SINGLE))
    growing, end = np.arange(len(window)), start + 1
    found = [(growing, end, marginals[window, start, single].astype(float))]
    still_open, limit = marginals[window, start, previous].astype(float), lengths[window]
    while (go := (end < limit[growing]) & ((still_open >= floor) | (end < goal[growing]))).any():
        growing, end, still_open, previous = growing[go], end[go], still_open[go], previous[go]
        here = window[growing], end, previous
        found.append((growing, end + 1, still_open * step(*here, last[growing])))
        previous = inside[growing]
        still_open, end = still_open * step(*here, previous), end + 1
    span, end, score = map(np.concatenate, zip(*found, strict=True))
    rows = np.stack([start[span], end, label[span], score.clip(max=1), end == goal[span]], 1)
    kept = np.flatnonzero((end == goal[span]) | (score >= floor))
    kept = kept[span[kept].argsort(kind="stable")]
    rows, bounds = rows[kept], window[span[kept]].searchsorted(np.arange(len(tags) + 1))
    return [rows[first:after] for first, after in pairwise(bounds.tolist())]


class TagDecoder(Decoder):
    """A span's probability is the product of its tags' probabilities."""

    def __init__(self, options: Any, labels: Sequence[str], nested: bool) -> None:
        # One tag for each position cannot nest, whatever the data does.
        super().__init__(options, labels, nested=False)
        self._legal = bioes.legal(len(labels))
        self._constraints = np.where(self._legal, 0, -np.inf).astype(np.float32)
        self._viterbi = Viterbi(self._constraints)

    def explain_scores(self) -> str:
        return (
            "`logits` is (batch, position, tag). Tag 0 is O, and label k has B, I, E and S at "
            "4k + 1 to 4k + 4."
        )

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        return largest_compatible(targets, nested=False)

    def decode(self, logits: Array, transitions: Array | None) -> list[Guess]:
        rows = self._decode(logits[None], np.array([len(logits)]), transitions)[0].tolist()
        return [Guess(int(a), int(b), int(label), p, bool(kept)) for a, b, label, p, kept in rows]

    def read_batch(
        self, windows: Sequence[Window], logits: Array, transitions: Array | None
    ) -> Sequence[Any]:
        return self._decode(logits, np.array([len(w.pieces) for w in windows]), transitions)

    def _decode(self, logits: Array, lengths: Array, transitions: Array | None) -> list[Array]:
        real = np.arange(logits.shape[1]) < lengths[:, None]
        # The start and the end of a text allow the same neighbours as O does.
        tags = np.zeros((len(logits), logits.shape[1] + 2), int)
        tags[:, 1:-1] = (best := logits.argmax(-1)) * real
        illegal, tags = ~self._legal[tags[:, :-1], tags[:, 1:]].all(1), tags[:, 1:-1]
        if illegal.any():
            tags[illegal] = self._viterbi(logits[illegal], lengths[illegal])
        marginals = softmax(logits, logits.dtype.type, best)
        return _guesses(tags, lengths, marginals, lambda row, at, _, tag: marginals[row, at, tag])


class ChainDecoder(TagDecoder):
    """A span's probability is its marginal, by the forward-backward algorithm."""

    def explain_scores(self) -> str:
        return (
            f"{super().explain_scores()} `transitions` is (from tag, to tag), with a last row for "
            "the start of the window and a last column for its end."
        )

    def _decode(self, logits: Array, lengths: Array, transitions: Array | None) -> list[Array]:
        assert transitions is not None
        transitions = transitions + self._constraints
        moves = np.exp(transitions - transitions.max(), dtype=np.float64)
        between, is_last = moves[:-1, :-1], np.arange(logits.shape[1]) >= lengths[:, None] - 1
        # The floor keeps some legal path alive when all the likely tags are illegal.
        emit = np.maximum(softmax(logits), 1e-100)
        alpha, beta = np.empty_like(emit), np.empty_like(emit)
        alpha[:, 0], beta[is_last] = moves[-1, :-1] * emit[:, 0], moves[:-1, -1]
        for at in range(1, logits.shape[1]):
            alpha[:, at] = _normalised(alpha[:, at - 1]) @ between * emit[:, at]
            earlier = _normalised(emit[:, -at] * beta[:, -at]) @ between.T
            np.copyto(beta[:, -at - 1], earlier, where=~is_last[:, -at - 1, None])
        onward = _normalised(emit * beta)

        def step(window: Array, at: Array, previous: Array, tag: Array) -> Array:
            weight = between[previous, tag] * onward[window, at, tag]
            return np.divide(weight, beta[window, at - 1, previous], weight, where=weight > 0)

        tags = Viterbi(transitions)(logits, lengths)
        return _guesses(tags, lengths, _normalised(alpha * beta), step)
