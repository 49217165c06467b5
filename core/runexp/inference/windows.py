"""Cutting a text into windows that an encoder can read, and placing gold spans in them."""

import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from runexp.api.text import Decoder, Pieces, Target, Tokenizer, Window
from runexp.data.normalising import Normalisation, normalise
from runexp.data.positions import PositionRule, find_positions
from runexp.data.records import Example

# Neighbouring windows share this much, so a span up to that long lies whole in one of them.
OVERLAP = 0.25

OFF_POSITION = "start or end inside a word"
TOO_LONG = "fit in no window"
UNKNOWN_LABEL = "have a label that is not in the training data"
BEYOND_HEAD = "are too wide for the head, or overlap in a way that it cannot give"


@dataclass(frozen=True)
class TextRule:
    """How a model sees a text. It is the same in training and in prediction."""

    positions: PositionRule
    normalise: Sequence[Normalisation] = ()

    def split(self, text: str) -> tuple[Pieces, list[tuple[int, int]]]:
        """The pieces of `text`, and their offsets."""
        offsets = find_positions(text, self.positions)
        seen = normalise(text, self.normalise)
        if self.positions == "characters":
            return seen, offsets
        pieces = [
            f" {seen[start:end]}" if start == 0 or text[start - 1].isspace() else seen[start:end]
            for start, end in offsets
        ]
        return list(map(sys.intern, pieces)), offsets


@dataclass(frozen=True)
class Cutter:
    rule: TextRule
    tokenizer: Tokenizer
    max_length: int | None = None

    def cut(self, example: Example) -> list[Window]:
        """Unlabelled windows that cover the text. A text with no positions has none."""
        pieces, offsets = self.rule.split(example.text)
        limit = min(self.tokenizer.limit, self.max_length or self.tokenizer.limit)
        spent = [0, *accumulate(map(self.tokenizer.cost, pieces))]
        windows, start = [], 0
        while start < len(pieces):
            end = max(start + 1, bisect_right(spent, spent[start] + limit) - 1)
            windows.append(Window(example.id, pieces[start:end], offsets[start:end]))
            if end == len(pieces):
                break
            start = max(start + 1, bisect_left(spent, spent[end] - limit * OVERLAP))
        return windows

    def label(self, example: Example, decoder: Decoder) -> tuple[list[Window], Counter[str]]:
        """Windows with their targets, and a count by cause of the spans that are in none."""
        windows = self.cut(example)
        if example.spans is None:
            return windows, Counter()
        numbers = {label: number for number, label in enumerate(decoder.labels)}
        keys = sorted({span.key for span in example.spans})
        causes = {key: TOO_LONG if key[2] in numbers else UNKNOWN_LABEL for key in keys}
        known = [key for key in keys if key[2] in numbers]
        labelled, reached = [], set()
        for window in windows:
            placed = _place(window, known, numbers, causes)
            targets = decoder.reachable(list(placed))
            reached |= {placed[target] for target in targets}
            labelled.append(replace(window, offsets=(), targets=targets))
        starts = {start for window in windows for start, _ in window.offsets}
        ends = {end for window in windows for _, end in window.offsets}
        causes |= {key: OFF_POSITION for key in known if key[0] not in starts or key[1] not in ends}
        return labelled, Counter(causes[key] for key in keys if key not in reached)


_Key = tuple[int, int, str]


def _place(
    window: Window, keys: Sequence[_Key], numbers: dict[str, int], causes: dict[_Key, str]
) -> dict[Target, _Key]:
    starts = {start: index for index, (start, _) in enumerate(window.offsets)}
    ends = {end: index + 1 for index, (_, end) in enumerate(window.offsets)}
    first = bisect_left(keys, window.offsets[0][0], key=lambda key: key[0])
    last = bisect_left(keys, window.offsets[-1][1], key=lambda key: key[0])
    placed = {}
    for key in keys[first:last]:
        if key[0] in starts and key[1] in ends:
            placed[Target(starts[key[0]], ends[key[1]], numbers[key[2]])] = key
            causes[key] = BEYOND_HEAD
    return placed
