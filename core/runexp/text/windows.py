"""Cutting a text into windows that an encoder can read, and encoding them as arrays."""

from __future__ import annotations

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from runexp.errors import InputError
from runexp.logs import log
from runexp.records import Example, Span
from runexp.text.folding import fold, fold_case, replace_surrogates
from runexp.text.lines import find_segments, has_line_end, unwrap
from runexp.text.normalising import Normalisation, normalise
from runexp.text.positions import PositionRule, find_positions
from runexp.text.statistics import TextStatistics

if TYPE_CHECKING:
    from numpy.typing import NDArray


# Neighbouring windows overlap by this share, so a span up to that long fits whole in one of them.
OVERLAP = 0.25
# For a model that has no `max_length`. Attention's memory grows with the square of this.
DEFAULT_WINDOW = 512
# Memory use depends on tokens, and one position, such as a URL, can have 100. So this many tokens
# count for a position.
TOKENS_IN_POSITION = 4
# The largest share of a window that a prompt may take.
PROMPT_SHARE = 0.75
# Separates a prompt from the text. It is ordinary punctuation, so it suits any tokenizer.
PROMPT_END = ":"
# The input that marks the prompts' positions, in a batch that has prompts.
PROMPT = "prompt_mask"

# The text of each position. One that starts a word has a leading space, as BPE expects.
Pieces = Sequence[str]


class Target(NamedTuple):
    """A span in a window's positions, with `end` exclusive and `label` an index."""

    start: int
    end: int
    label: int


class Gap(NamedTuple):
    """Positions of a window in which spans may be unmarked. With no `label`, of any label."""

    start: int
    end: int
    label: int | None
    # The probability that a true span there is unmarked. At 1, nothing is known.
    missing: float


# It is not frozen, since that would make it several times as slow to build.
@dataclass(slots=True)
class Window:
    """A slice of one record that fits the encoder's length limit."""

    record: str
    pieces: Pieces
    # The character (start, end) of each position after the prompt. Empty in training.
    offsets: Sequence[tuple[int, int]]
    # None for unlabelled text.
    targets: Sequence[Target] | None = None
    # How many of the first pieces are a prompt, and not the record's text.
    prompt: int = 0
    # The (start, end) of each token of the whole record, if its file gave tokens.
    tokens: Sequence[tuple[int, int]] | None = None
    gaps: Sequence[Gap] = ()
    # The record's whole text.
    text: str = ""
    # How many positions it counts for in a batch.
    size: int = 0


class Tokenizer(Protocol):
    """Turns the positions of windows into an encoder's inputs. It needs no torch."""

    @property
    def limit(self) -> int:
        """The maximum total `cost` of one window."""

    def cost(self, piece: str) -> int:
        """How many tokens a position takes, from 1 to a quarter of `limit`."""

    def knows(self, piece: str) -> bool:
        """Whether the piece is in the vocabulary, and not mapped to an unknown token."""

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        """The encoder's inputs, each shaped (batch, some length) and padded."""


class Query(NamedTuple):
    """One pass over a text: the labels to find, with an optional prompt and relation subject."""

    # The decoder's label indices refer to these.
    labels: tuple[str, ...]
    prompt: str = ""
    subject: Span | None = None


@dataclass(frozen=True)
class TextRule:
    """How a text is split and normalised. It is the same in training and in prediction."""

    positions: PositionRule
    normalise: Sequence[Normalisation] = ()
    fold_unicode: bool = False
    fold_case: bool = False

    def split(self, text: str) -> tuple[Pieces, list[tuple[int, int]]]:
        """The pieces of `text`, and their offsets."""
        text, sources = fold(text) if self.fold_unicode else (replace_surrogates(text), None)
        offsets = find_positions(text, self.positions)
        pieces: Pieces
        pieces = norm = normalise(fold_case(text) if self.fold_case else text, self.normalise)
        if self.positions == "words":
            words = [
                f" {norm[at:end]}" if at == 0 or text[at - 1].isspace() else norm[at:end]
                for at, end in offsets
            ]
            pieces = list(map(sys.intern, words))
        return (pieces, offsets) if sources is None else _unfold(pieces, offsets, sources)


def _unfold(
    pieces: Pieces, offsets: Sequence[tuple[int, int]], sources: Sequence[tuple[int, int]]
) -> tuple[Pieces, list[tuple[int, int]]]:
    """Map offsets back to the original text. Positions that share a character there become one."""
    merged: list[str] = []
    places: list[tuple[int, int]] = []
    for piece, (first, last) in zip(pieces, offsets, strict=True):
        start, end = sources[first][0], sources[last - 1][1]
        if places and start < places[-1][1]:
            piece, start = merged.pop() + piece, places.pop()[0]
        merged.append(piece)
        places.append((start, end))
    return merged, places


@dataclass(frozen=True)
class Windower:
    """Cuts texts into overlapping windows that fit one encoder."""

    rule: TextRule
    tokenizer: Tokenizer
    max_length: int | None = None
    # With them, a text of several lines may be read as several texts.
    statistics: TextStatistics | None = None

    def cut(self, example: Example, query: Query | None = None) -> list[Window]:
        """Unlabelled windows that cover the text, each after the query's prompt if it has one.

        A text with no positions has none.
        """
        prompt: Pieces = ()
        room, prompt_cost = self._limit, 0
        if query and query.prompt:
            prompt = prompt_pieces(query.prompt)
            prompt_cost = sum(map(self.tokenizer.cost, prompt))
            if prompt_cost > PROMPT_SHARE * room:
                cause = (
                    f'the prompt "{query.prompt}" takes {prompt_cost} of a window\'s {room} tokens'
                )
                if query.labels and query.subject is None:
                    raise InputError(f"{cause}. Shorten it, or train with a greater `max_length`.")
                log.warning("record %s: %s, so it is not asked", example.id, cause)
                return []
        windows, record = [], (None, len(prompt), example.tokens, (), example.text)
        for pieces, offsets in self._split(example.text):
            for start, end, cost in self._bounds(pieces, room - prompt_cost):
                part = [*prompt, *pieces[start:end]] if prompt else pieces[start:end]
                size = max(len(part), (prompt_cost + cost) // TOKENS_IN_POSITION)
                windows.append(Window(example.id, part, offsets[start:end], *record, size))
        return windows

    @cached_property
    def _limit(self) -> int:
        return min(self.tokenizer.limit, self.max_length or DEFAULT_WINDOW)

    def _split(self, text: str) -> list[tuple[Pieces, list[tuple[int, int]]]]:
        """The pieces and offsets of each part of the text that is read by itself."""
        if not (self.statistics and self.statistics.splits_lines and has_line_end(text)):
            return [self.rule.split(text)]
        parts = []
        for start, end in find_segments(text, self.statistics):
            pieces, offsets = self.rule.split(text[start:end])
            if self.rule.positions == "characters":
                pieces, offsets = unwrap(text[start:end], pieces, offsets)
            parts.append((pieces, [(a + start, b + start) for a, b in offsets]))
        return parts

    def _bounds(self, pieces: Pieces, limit: int) -> list[tuple[int, int, int]]:
        """The (start, end, cost) of overlapping slices, of at most `limit` tokens each."""
        if 0 < (total := sum(map(self.tokenizer.cost, pieces))) <= limit:
            return [(0, len(pieces), total)]
        cumulative, bounds = [0, *accumulate(map(self.tokenizer.cost, pieces))], []
        start = end = 0
        while end < len(pieces):
            end = max(start + 1, bisect_right(cumulative, cumulative[start] + limit) - 1)
            bounds.append((start, end, cumulative[end] - cumulative[start]))
            start = max(start + 1, bisect_left(cumulative, cumulative[end] - limit * OVERLAP))
        return bounds

    def check_prompts(self, prompts: Iterable[str]) -> list[str]:
        """Warn of unknown words, and return a message for each two prompts that encode alike."""
        by_encoding: dict[bytes, str] = {}
        clashes = []
        for prompt in dict.fromkeys(prompts):
            pieces = prompt_pieces(prompt)
            if unknown := [
                piece.strip() for piece in pieces[:-1] if not self.tokenizer.knows(piece)
            ]:
                log.warning(
                    'the vocabulary lacks %s of the prompt "%s"', ", ".join(unknown), prompt
                )
            encoding = b"".join(
                array.tobytes() for array in self.tokenizer.encode([pieces]).values()
            )
            if (other := by_encoding.setdefault(encoding, prompt)) != prompt:
                clashes.append(f'the encoder reads the prompts "{other}" and "{prompt}" alike')
        return clashes


@lru_cache(4096)
def prompt_pieces(prompt: str) -> Pieces:
    """Split a prompt into words, never normalised: PER and LOC must not both become AAA."""
    return (*TextRule("words").split(prompt)[0], PROMPT_END)


def encode(
    windows: Sequence[Window], tokenizer: Tokenizer
) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
    """A network's inputs by name, and the mask (batch, position) of the real positions."""
    # A lazy import keeps listing plugins and scoring files fast.
    import numpy as np

    inputs = tokenizer.encode([window.pieces for window in windows])
    lengths, prompts = np.array([[len(w.pieces) for w in windows], [w.prompt for w in windows]])
    positions = np.arange(lengths.max())
    if prompts.any():
        inputs[PROMPT] = positions < prompts[:, None]
    return inputs, positions < lengths[:, None]
