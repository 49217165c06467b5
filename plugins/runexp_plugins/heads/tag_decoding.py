"""From tag scores to spans: Viterbi over legal sequences, and each span's probability."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Decoder, Guess, Target, Window, near_miss_floor
from runexp.api.formats import tags_to_spans
from runexp_plugins.heads import bioes
from runexp_plugins.heads.bioes import BEGIN, END, INSIDE, SINGLE
from runexp_plugins.heads.compounds import inside_tokens, later_parts
from runexp_plugins.heads.selection import largest_compatible

Array = NDArray[Any]
# (position, the tag before it, its tag) -> the probability of that tag, given the one before.
Step = Callable[[int, int, int], float]
# Positions whose logits differ by less than this were computed from the same token.
SAME_SCORES = 1e-5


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
    """The spans of `tags`, plus the near-misses: others whose probability reaches the floor."""
    chosen = {(span.start, span.label): span.end for span in bioes.to_spans(tags)}
    opening = marginals[:, 1 + BEGIN :: 4] + marginals[:, 1 + SINGLE :: 4]
    floor = near_miss_floor.get()
    likely = map(tuple, np.argwhere(opening >= floor).tolist())
    guesses = []
    for start, label in sorted({*chosen, *likely}):
        chosen_end = chosen.get((start, label), 0)
        previous, inside, last = (bioes.tag(label, part) for part in (BEGIN, INSIDE, END))
        found = [(start + 1, float(marginals[start, bioes.tag(label, SINGLE)]))]
        still_open = float(marginals[start, previous])
        for position in range(start + 1, len(tags)):
            if still_open < floor and position >= chosen_end:
                break
            found.append((position + 1, still_open * step(position, previous, last)))
            still_open *= step(position, previous, inside)
            previous = inside
        guesses += [
            Guess(start, end, label, min(1.0, probability), end == chosen_end)
            for end, probability in found
            if end == chosen_end or probability >= floor
        ]
    return guesses


class TagDecoder(Decoder):
    """A span's probability is the product of its tags' probabilities."""

    def __init__(self, options: Any, labels: Sequence[str], nested: bool) -> None:
        # One tag for each position cannot nest, whatever the data does.
        super().__init__(options, labels, nested=False)
        self._legal = bioes.legal(len(labels))
        self._constraints = np.where(self._legal, 0, -np.inf).astype(np.float32)

    def explain_scores(self) -> str:
        return (
            "`logits` is (batch, position, tag). Tag 0 is O, and label k has B, I, E and S at "
            "4k + 1 to 4k + 4."
        )

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        return largest_compatible(targets, nested=False)

    def decode(self, logits: Array, transitions: Array | None) -> list[Guess]:
        tags = logits.argmax(-1).tolist()
        if not self._legal[[-1, *tags], [*tags, -1]].all():
            tags = viterbi(logits, self._constraints)
        marginals = _softmax(logits)
        return _guesses(tags, marginals, lambda position, _, tag: marginals.item(position, tag))


class SoftmaxDecoder(TagDecoder):
    """A published model is decoded leniently: an I or E tag that continues no span starts one."""

    def __init__(self, options: Any, labels: Sequence[str], nested: bool) -> None:
        super().__init__(options, labels, nested)
        self._names = bioes.names(labels)
        self._tag_mask = np.array([0 if name in options.tags else -np.inf for name in self._names])

    def decode(self, logits: Array, transitions: Array | None) -> list[Guess]:
        if not self.options.tags:
            return super().decode(logits, transitions)
        return self._decode_words(logits, set())

    def read_window(self, logits: Array, transitions: Array | None) -> Any:
        # A published model's words depend on the text, which only `merge_windows` is given.
        return logits if self.options.tags else self.decode(logits, transitions)

    def merge_windows(
        self, text: str, windows: Sequence[Window], readings: Sequence[Any]
    ) -> Iterable[Guess]:
        if self.options.tags:
            pairs = zip(windows, readings, strict=True)
            readings = [self._decode_text(text, window, logits) for window, logits in pairs]
        return super().merge_windows(text, windows, readings)

    def _decode_text(self, text: str, window: Window, logits: Array) -> list[Guess]:
        if window.tokens is not None:
            return self._decode_words(logits, inside_tokens(window.offsets, window.tokens))
        tags = [self._names[tag] for tag in (logits + self._tag_mask).argmax(1)]
        later = later_parts(text, window.offsets, tags, is_conll="MISC" in self.labels)
        return self._decode_words(logits, later)

    def _decode_words(self, logits: Array, later: set[int]) -> list[Guess]:
        """Give each word the tag of its first position. `later` holds the non-first positions."""
        # Positions in the same subword token have the same scores, and count as one word.
        is_new = np.abs(np.diff(logits, axis=0)).max(1) > SAME_SCORES
        starts = {0, *(1 + np.flatnonzero(is_new)).tolist(), *(at + 1 for at in later)} - later
        edges = sorted({*starts, len(logits)})
        marginals = _softmax(logits[edges[:-1]] + self._tag_mask)
        spans = tags_to_spans([self._names[tag] for tag in marginals.argmax(1)])
        chosen = {(span.start, self.labels.index(span.label)): span.end for span in spans}
        return [
            guess._replace(start=edges[guess.start], end=edges[guess.end])
            for guess in _lenient_guesses(chosen, marginals)
        ]


def _lenient_guesses(chosen: dict[tuple[int, int], int], marginals: Array) -> Iterator[Guess]:
    """Score the spans and near-misses. `chosen` maps a decoded span's (start, label) to its end."""
    # Each is (position, label), with a row of zeros for the edge of the text at both ends.
    begin, inside, last, single = (
        np.pad(marginals[:, 1 + part :: 4], ((1, 1), (0, 0)))
        for part in (BEGIN, INSIDE, END, SINGLE)
    )
    not_open, not_continued = 1 - (begin + inside)[:-2], 1 - (inside + last)[2:]
    begin, inside, last, single = (part[1:-1] for part in (begin, inside, last, single))
    opening, alone = begin + inside * not_open, single + last * not_open
    floor = near_miss_floor.get()
    likely = map(tuple, np.argwhere(opening + alone >= floor).tolist())
    for start, label in sorted({*chosen, *likely}):
        chosen_end = chosen.get((start, label), 0)
        closed, still_open = alone.item(start, label), opening.item(start, label)
        for end in range(start + 1, len(marginals) + 1):
            probability = closed + still_open * not_continued.item(end - 1, label)
            if end == chosen_end or probability >= floor:
                yield Guess(start, end, label, min(1.0, max(0.0, probability)), end == chosen_end)
            if end == len(marginals) or (still_open < floor and end >= chosen_end):
                break
            closed = still_open * last.item(end, label)
            still_open *= inside.item(end, label)


class ChainDecoder(TagDecoder):
    """A span's probability is its marginal, by the forward-backward algorithm."""

    def explain_scores(self) -> str:
        return (
            f"{super().explain_scores()} `transitions` is (from tag, to tag), with a last row for "
            "the start of the window and a last column for its end."
        )

    def decode(self, logits: Array, transitions: Array | None) -> list[Guess]:
        assert transitions is not None
        transitions = transitions + self._constraints
        moves = np.exp(transitions - transitions.max(), dtype=np.float64)
        between = moves[:-1, :-1]
        # The floor keeps some legal path alive when all the likely tags are illegal.
        emit = np.maximum(_softmax(logits), 1e-100)
        alpha, beta = np.empty_like(emit), np.empty_like(emit)
        alpha[0], beta[-1] = moves[-1, :-1] * emit[0], moves[:-1, -1]
        for position in range(1, len(emit)):
            earlier = alpha[position - 1]
            alpha[position] = earlier / earlier.sum() @ between * emit[position]
            later = emit[-position] * beta[-position]
            beta[-position - 1] = between @ (later / later.sum())
        marginals, onward = alpha * beta, emit * beta
        marginals /= marginals.sum(-1, keepdims=True)
        onward /= onward.sum(-1, keepdims=True)

        def step(position: int, previous: int, tag: int) -> float:
            weight = between.item(previous, tag) * onward.item(position, tag)
            return weight / beta.item(position - 1, previous) if weight else 0.0

        return _guesses(viterbi(logits, transitions), marginals, step)
