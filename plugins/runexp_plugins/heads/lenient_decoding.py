"""The decoder of the `softmax` head, which also reads a published model's tags."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from runexp.api import Guess, Window, near_miss_floor
from runexp.api.formats import tags_to_spans
from runexp_plugins.heads import bioes
from runexp_plugins.heads.bioes import BEGIN, END, INSIDE, SINGLE
from runexp_plugins.heads.compounds import inside_tokens, later_parts
from runexp_plugins.heads.tag_decoding import Array, TagDecoder, softmax

# Positions whose logits differ by less than this were computed from the same token.
SAME_SCORES = 1e-5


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

    def read_batch(
        self, windows: Sequence[Window], logits: Array, transitions: Array | None
    ) -> Sequence[Any]:
        if not self.options.tags:
            return super().read_batch(windows, logits, transitions)
        rows = zip(windows, logits, strict=True)
        return [self._decode_text(window, row[: len(window.pieces)]) for window, row in rows]

    def _decode_text(self, window: Window, logits: Array) -> list[Guess]:
        if window.tokens is not None:
            return self._decode_words(logits, inside_tokens(window.offsets, window.tokens))
        tags = [self._names[tag] for tag in (logits + self._tag_mask).argmax(1)]
        later = later_parts(window.text, window.offsets, tags, is_conll="MISC" in self.labels)
        return self._decode_words(logits, later)

    def _decode_words(self, logits: Array, later: set[int]) -> list[Guess]:
        """Give each word the tag of its first position. `later` holds the non-first positions."""
        # Positions in the same subword token have the same scores, and count as one word.
        is_new = np.abs(np.diff(logits, axis=0)).max(1) > SAME_SCORES
        starts = {0, *(1 + np.flatnonzero(is_new)).tolist(), *(at + 1 for at in later)} - later
        edges = sorted({*starts, len(logits)})
        marginals = softmax(logits[edges[:-1]] + self._tag_mask)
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
