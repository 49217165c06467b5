"""Detokenising a file's tokens, and the default tokenisation of a text that has none."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import add

import regex

from runexp.records import Example
from runexp.text.positions import UNSPACED_SCRIPTS, is_unspaced

Offsets = tuple[tuple[int, int], ...]

_WORD = re.compile(r"\S+")
_HANGUL = regex.compile(r"\p{Hangul}")
_THAI = regex.compile(r"\p{Thai}")
# Thai has spaces between phrases, which its corpora write as these tokens.
_THAI_SPACES = ("_", "<space>")
_SPACED = regex.compile(rf"(?V1)[\p{{L}}--[{UNSPACED_SCRIPTS}\p{{Hangul}}]]")
# Two letters, the second not a capital: a word, and not a code such as AB.
_LOWER_WORD = regex.compile(r"\p{L}[\p{Ll}\p{Lo}]")


def split_text(text: str, unspaced: bool) -> Offsets:
    """Every character of unspaced text; otherwise the runs between whitespace."""
    if unspaced:
        return tuple(zip(range(len(text)), range(1, len(text) + 1), strict=True))
    return tuple(match.span() for match in _WORD.finditer(text))


def default_tokens(text: str) -> Offsets:
    return split_text(text, not text.isascii() and is_unspaced([text]))


def tokens_of(example: Example) -> Offsets:
    """The tokens that the example's file gave, or else the default split."""
    return default_tokens(example.text) if example.tokens is None else example.tokens


def _join(tokens: Iterable[str], joiner: str) -> tuple[str, Offsets]:
    """The joined text, and each token's offsets in it."""
    words = list(tokens)
    sizes = list(map(len, words))
    starts = list(accumulate((size + len(joiner) for size in sizes), initial=0))
    return joiner.join(words), tuple(zip(starts, map(add, starts, sizes), strict=False))


class Spacing:
    """A detokeniser that decides where spaces go, by the script of each record.

    `sentences` is a sample of the file, for cases that one record cannot decide. `joiner`, "space"
    or "none", overrides the decision.
    """

    def __init__(self, sentences: Iterable[Iterable[str]], joiner: str | None = None) -> None:
        self._joiner = {"space": " ", "none": ""}.get(joiner or "")
        sample = [list(tokens) for tokens in sentences]
        tokens = [token for sentence in sample for token in sentence]
        korean = [token for token in tokens if _HANGUL.match(token)]
        spaces = sum(map(str.isspace, tokens))
        pairs = Counter(pair for sentence in sample for pair in pairwise(sentence))
        words = sum(times for pair, times in pairs.items() if _are_words(*pair))
        codes = sum(times for (one, other), times in pairs.items() if _is_code(one, other))
        # In addresses, most Latin letters are codes such as A12, and lower case is not prose.
        self._has_prose = codes <= 10 * (words + 1)
        # A file that has tokens for its spaces, or for its Korean syllables, needs none added.
        has_space_tokens = 20 * spaces > len(tokens) and spaces > words
        syllables = bool(korean) and sum(len(token) == 1 for token in korean) >= 0.9 * len(korean)
        scripts = UNSPACED_SCRIPTS + (r"\p{Hangul}" if has_space_tokens or syllables else "")
        self._unspaced_letter = regex.compile(f"[{scripts}]")
        self._spaced_word = regex.compile(rf"(?V1)[\p{{L}}--[{scripts}]]+")
        self._two_letters = regex.compile(rf"(?V1)[\p{{L}}--[{scripts}]]{{2}}")
        # Whether most of the file's tokens have nothing between them.
        self.unspaced = (
            joiner == "none" if joiner else has_space_tokens or self._is_unspaced(tokens)
        )
        self._has_space_tokens = has_space_tokens
        self._is_thai = self.unspaced and any(map(_THAI.match, tokens))

    def join(self, tokens: Sequence[str]) -> tuple[str, Offsets]:
        """The text that the tokens make, and each token's offsets in it."""
        if self._joiner is not None:
            return _join(tokens, self._joiner)
        if self._is_thai:
            tokens = [" " if token in _THAI_SPACES else token for token in tokens]
        joined = "".join(tokens)
        if self.unspaced and len(joined) == len(tokens):
            return joined, split_text(joined, unspaced=True)
        if self.unspaced and not self._two_letters.search(joined):
            return _join(tokens, "")
        if self._is_spaced(tokens, joined):
            plain = joined.isascii() or not self._unspaced_letter.search(joined)
            return (
                _join(tokens, " ")
                if plain
                else _join_with_gaps(tokens, self._gaps_in_spaced(tokens))
            )
        return _join_with_gaps(tokens, self._gaps_in_unspaced(tokens))

    def _is_spaced(self, tokens: Sequence[str], joined: str) -> bool:
        """Whether this record is in a language with spaces, which may differ from its file's."""
        if not self.unspaced:
            return joined.isascii() or not self._is_unspaced(tokens)
        if (
            self._has_space_tokens
            or any(map(str.isspace, tokens))
            or self._unspaced_letter.match(joined)
        ):
            return False
        if self._unspaced_letter.search(joined):
            return _has_words(tokens) and not self._is_unspaced(tokens)
        return any(map(_LOWER_WORD.search, tokens))

    def _is_unspaced(self, tokens: Iterable[str]) -> bool:
        # A file of character tokens splits Latin words too. Count each once, not once a letter.
        text = "".join(token if len(token) == 1 else f" {token} " for token in tokens)
        return len(self._unspaced_letter.findall(text)) > len(self._spaced_word.findall(text))

    def _gaps_in_spaced(self, tokens: Sequence[str]) -> Iterator[bool]:
        unspaced = self._unspaced_letter.match
        return (not (unspaced(one[-1]) and unspaced(other)) for one, other in pairwise(tokens))

    def _gaps_in_unspaced(self, tokens: Sequence[str]) -> Iterator[bool]:
        """Words keep their spaces, as in 用iPhone 15 Pro拍, and codes get none, as in A12号."""
        gap, word = False, self._spaced_word.match
        for one, other in pairwise(tokens):
            if one.isdecimal():
                gap = gap and bool(word(other))
            elif other.isdecimal():
                gap = len(one) > 2 and not (one.islower() or one.isupper()) and bool(word(one))
            elif one.islower() and other.islower() and not self._has_prose:
                gap = False
            else:
                gap = bool(word(one) and word(other)) and (
                    _are_words(one, other) or bool(_HANGUL.match(one) or _HANGUL.match(other))
                )
            yield gap


def _are_words(one: str, other: str) -> bool:
    """Whether two tokens are words of a spaced script, and not parts of one word or code."""
    if len(one) == len(other) == 1 or not (_SPACED.match(one) and _SPACED.match(other)):
        return False
    return min(len(one), len(other)) > 1 or not max(one, other, key=len).isupper()


def _is_code(one: str, other: str) -> bool:
    return other.isdecimal() and one.isupper()


def _has_words(tokens: Sequence[str]) -> bool:
    return any(_are_words(*pair) for pair in pairwise(tokens))


def _join_with_gaps(tokens: Sequence[str], gaps: Iterable[bool]) -> tuple[str, Offsets]:
    parts, offsets, end = [], [], 0
    for token, gap in zip(tokens, chain([False], gaps), strict=False):
        parts.append(f" {token}" if gap else token)
        offsets.append((end + gap, end := end + gap + len(token)))
    return "".join(parts), tuple(offsets)
