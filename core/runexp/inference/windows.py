"""Cutting a text into windows that an encoder can read."""

import logging
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from runexp.api.text import Pieces, PromptDecoder, Tokenizer, Window
from runexp.data.normalising import Normalisation, normalise
from runexp.data.positions import PositionRule, find_positions
from runexp.data.records import Example
from runexp.errors import InputError
from runexp.inference.queries import Query

log = logging.getLogger("runexp")

# Neighbouring windows share this much, so a span up to that long lies whole in one of them.
OVERLAP = 0.25
# The most of a window that a prompt may take.
PROMPT_SHARE = 0.75
# An ordinary piece, so that any tokenizer can part a prompt from its text.
PROMPT_END = ":"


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

    def cut(self, example: Example, query: Query | None = None) -> list[Window]:
        """Unlabelled windows that cover the text, each after the query's prompt if it has one.

        A text with no positions has none.
        """
        pieces, offsets = self.rule.split(example.text)
        limit = min(self.tokenizer.limit, self.max_length or self.tokenizer.limit)
        lead = prompt_pieces(query.prompt) if query and query.prompt else ()
        taken = sum(map(self.tokenizer.cost, lead))
        if query and taken > PROMPT_SHARE * limit:
            cause = f'the prompt "{query.prompt}" takes {taken} of a window\'s {limit} tokens'
            if query.labels and query.subject is None:
                raise InputError(f"{cause}. Shorten it, or train with a greater `max_length`.")
            log.warning("record %s: %s, so it is not asked", example.id, cause)
            return []
        limit -= taken
        spent = [0, *accumulate(map(self.tokenizer.cost, pieces))]
        windows, start = [], 0
        while start < len(pieces):
            end = max(start + 1, bisect_right(spent, spent[start] + limit) - 1)
            own = [*lead, *pieces[start:end]] if lead else pieces[start:end]
            windows.append(Window(example.id, own, offsets[start:end], prompt=len(lead)))
            if end == len(pieces):
                break
            start = max(start + 1, bisect_left(spent, spent[end] - limit * OVERLAP))
        return windows

    def check_prompts(self, decoder: PromptDecoder) -> list[str]:
        """Warn of words that the vocabulary lacks, and name the prompts that it reads alike."""
        readings: dict[bytes, str] = {}
        clashes = []
        for prompt in dict.fromkeys(decoder.prompt(label, None) for label in decoder.labels):
            pieces = prompt_pieces(prompt)
            if unknown := [
                piece.strip() for piece in pieces[:-1] if not self.tokenizer.knows(piece)
            ]:
                log.warning(
                    'the vocabulary lacks %s of the prompt "%s"', ", ".join(unknown), prompt
                )
            reading = b"".join(
                array.tobytes() for array in self.tokenizer.encode([pieces]).values()
            )
            if (other := readings.setdefault(reading, prompt)) != prompt:
                clashes.append(f'the encoder reads the prompts "{other}" and "{prompt}" alike')
        return clashes


@lru_cache(4096)
def prompt_pieces(prompt: str) -> Pieces:
    """In words and never normalised, whatever the text's rule: PER and LOC must not both be AAA."""
    return (*TextRule("words").split(prompt)[0], PROMPT_END)
