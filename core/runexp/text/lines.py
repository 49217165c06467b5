"""Telling a line end that separates two texts from one that only wraps a text.

Each line end is judged by naive Bayes, from the training text's statistics and from the layout.
It separates if the words beside it end and start a text, or if both lines look like entities.
"""

from collections.abc import Sequence
from itertools import compress, pairwise
from math import log

import regex

from runexp.text.positions import is_unspaced
from runexp.text.statistics import (
    ANY,
    RARE,
    SPAN_END,
    SPAN_START,
    TEXT_END,
    TEXT_START,
    TextStatistics,
    length_key,
    words_of,
)

_BREAKS = r"\n\r\v\f\x85\u2028\u2029"
_LINE_END = regex.compile(f"[{_BREAKS}]")
_WRAP = regex.compile(rf"(?<!\s)\s*?[{_BREAKS}]\s*")
_LINE = regex.compile(rf"\S(?:[^{_BREAKS}]*\S)?")

# A line is full if with the next word it would pass this share of the longest line.
FULL = 0.85
# The chance that a text's last line is full.
FULL_CHANCE = 0.25
# The chance that a narrow line of a wrapped text has any one number of words.
LENGTH_CHANCE = 0.25
# Pseudo-counts: of a word, at the rates of rare words, and of a pair of words.
WORD_PRIOR, PAIR_PRIOR = 2, 0.1


def has_line_end(text: str) -> bool:
    return not text.isprintable() and bool(_LINE_END.search(text))


def find_segments(text: str, statistics: TextStatistics | None) -> list[tuple[int, int]]:
    """The (start, end) of each part of `text` that the model should read by itself."""
    if not (statistics and statistics.splits_lines and has_line_end(text)):
        return [(0, len(text))]
    lines = [(line, words) for line in _LINE.finditer(text) if (words := words_of(line[0]))]
    width = max((len(line[0]) for line, _ in lines), default=0)
    segments = [line.span() for line, _ in lines[:1]]
    pairs = list(pairwise(lines))
    full = [len(line[0]) + len(after[0].decode()) > FULL * width for (line, _), (_, after) in pairs]
    # Wrapping fills lines, so the more of them are short, the likelier it is that texts end.
    short = full.count(False)
    for ((above, before), (below, after)), is_full in zip(pairs, full, strict=True):
        prior = FULL_CHANCE * (short + FULL_CHANCE) / (len(full) - short) if is_full else short
        has_blank_line = text.count("\n", above.end(), below.start()) > 1
        if has_blank_line or _separation_odds(statistics, before, after, prior) > 0:
            segments.append(below.span())
        else:
            segments[-1] = segments[-1][0], below.end()
    return segments


def unwrap(
    text: str, pieces: Sequence[str], offsets: list[tuple[int, int]]
) -> tuple[Sequence[str], list[tuple[int, int]]]:
    """Replace each line end's characters by one space, or by nothing in Chinese and Japanese."""
    space = "" if is_unspaced([text]) else " "
    changed: dict[int, str] = {}
    for wrap in _WRAP.finditer(text):
        changed |= dict.fromkeys(range(*wrap.span()), "") | {wrap.start(): space}
    pieces = [changed.get(start, piece) for piece, (start, _) in zip(pieces, offsets, strict=True)]
    return list(filter(None, pieces)), list(compress(offsets, pieces))


def _separation_odds(
    statistics: TextStatistics, before: list[bytes], after: list[bytes], prior: float
) -> float:
    """The log-odds that two lines, given as words, are separate texts or entries of a list.

    `prior` is the odds that they are separate texts, by the layout alone.
    """
    count, last, first = statistics.count, before[-1], after[0]

    def evidence(word: bytes, role: bytes) -> float:
        """The log of how much likelier the word is to have the role than any word is."""
        usual = (count(ANY, role) + 1) / (count(ANY) + 2)
        rare = (count(RARE, role) + WORD_PRIOR * usual) / (count(RARE) + WORD_PRIOR)
        return log((count(word, role) + WORD_PRIOR * rare) / (count(word) + WORD_PRIOR) / usual)

    def as_entity(words: list[bytes]) -> float:
        length = (count(length_key(len(words))) + 0.5) / (count(ANY, SPAN_START) + 1)
        edges = evidence(words[0], SPAN_START) + evidence(words[-1], SPAN_END)
        return edges + log(length / LENGTH_CHANCE)

    as_texts = evidence(last, TEXT_END) + evidence(first, TEXT_START) + log(prior)
    # The pointwise mutual information of the two words, which speaks for wrapping.
    expected = count(last) * count(first) / (count(ANY) + 1)
    together = log((count(last, first) + PAIR_PRIOR) / (expected + PAIR_PRIOR))
    return max(as_texts, min(as_entity(before), as_entity(after))) - max(together, 0)
