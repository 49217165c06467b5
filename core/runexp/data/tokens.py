"""Tokens as files give them, and the split that stands in where a file gives none."""

import re
from collections.abc import Iterable

from runexp.data.positions import is_unspaced
from runexp.data.records import Example

Offsets = tuple[tuple[int, int], ...]

_WORD = re.compile(r"\S+")


def split_text(text: str, unspaced: bool) -> Offsets:
    """Every character of unspaced text; otherwise the runs between whitespace."""
    if unspaced:
        return tuple(zip(range(len(text)), range(1, len(text) + 1), strict=True))
    return tuple(match.span() for match in _WORD.finditer(text))


def default_tokens(text: str) -> Offsets:
    return split_text(text, is_unspaced([text]))


def tokens_of(example: Example) -> Offsets:
    """The tokens that the example's file gave, or else the default split."""
    return default_tokens(example.text) if example.tokens is None else example.tokens


def join_tokens(tokens: Iterable[str], joiner: str) -> tuple[str, Offsets]:
    """The text that the tokens make, and where each stands in it."""
    words = list(tokens)
    offsets = []
    start = 0
    for word in words:
        offsets.append((start, start + len(word)))
        start += len(word) + len(joiner)
    return joiner.join(words), tuple(offsets)


def choose_joiner(sentences: Iterable[Iterable[str]], named: str | None = None) -> str:
    """Unless `named`, nothing for a Chinese or Japanese file's tokens, and a space for others."""
    if named:
        return " " if named == "space" else ""
    # A file of characters spells out its Latin words. Each should count once, not per letter.
    texts = (
        "".join(token if len(token) == 1 else f" {token} " for token in tokens)
        for tokens in sentences
    )
    return "" if is_unspaced(texts) else " "
