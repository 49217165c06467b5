"""Positions: the words or characters that a model labels. They do not depend on a tokenizer."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

import regex

from runexp.records import Example

PositionRule = Literal["characters", "words"]

# Character positions are slower, and suit a pretrained encoder less than words do. They are used
# if at least this share of the gold spans start or end inside a word.
INSIDE_WORDS = 0.1

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
# All scripts that are written without spaces between words.
UNSPACED_SCRIPTS = _UNSPACED + r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED_RUN = regex.compile(f"[{_UNSPACED}]+")
_UNSPACED_LETTER = regex.compile(f"[{UNSPACED_SCRIPTS}]")
_OTHER_WORD = regex.compile(rf"(?V1)[\p{{L}}--[{UNSPACED_SCRIPTS}]]+")
_SPACED_WORD = regex.compile(rf"(?V1)[\p{{L}}--[{_UNSPACED}]]+")
_WORD_PART = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
# A run of letters or digits with their accents, or any other visible character.
_WORD = regex.compile(rf"(?V1){_WORD_PART}+|[^\s\p{{Cc}}\p{{Cf}}]")
# The same for a text of ASCII and common Han characters, and faster.
_HAN = "\u3001\u3002\u4e00-\u9fff"
SIMPLE_TEXT, SIMPLE_WORD = re.compile(f"[ -~{_HAN}]*"), re.compile(f"[0-9A-Za-z]+|[!-~{_HAN}]")
_INSIDE_WORD = regex.compile(rf"(?V1)(?<={_WORD_PART}){_WORD_PART}")
# Texts share these, since making them would take longer than a small model does.
_CHARACTERS = list(pairwise(range(1025)))


def is_unspaced(texts: Iterable[str]) -> bool:
    """Whether the texts are mainly Chinese or Japanese, which put no spaces between words."""
    characters = words = 0
    for text in texts:
        characters += sum(map(len, _UNSPACED_RUN.findall(text)))
        words += len(_SPACED_WORD.findall(text))
    return characters > words


def rule_of_script(texts: Iterable[str]) -> PositionRule:
    return "characters" if is_unspaced(texts) else "words"


def why_characters(examples: Sequence[Example]) -> str | None:
    """The reason why these examples need character positions, or None if words will do."""
    letters = sum(len(_UNSPACED_LETTER.findall(example.text)) for example in examples)
    if letters and letters > sum(len(_OTHER_WORD.findall(example.text)) for example in examples):
        return "the script puts no spaces between words"
    inside = total = 0
    for example in examples:
        for span in example.spans or ():
            total += 1
            inside += any(_INSIDE_WORD.match(example.text, at) for at in (span.start, span.end))
    if inside >= INSIDE_WORDS * total > 0:
        return f"{inside / total:.0%} of the training spans start or end inside a word"
    return None


def find_positions(text: str, rule: PositionRule) -> list[tuple[int, int]]:
    """The (start, end) of each position in `text`."""
    if rule == "characters":
        return [*_CHARACTERS[: len(text)], *pairwise(range(len(_CHARACTERS), len(text) + 1))]
    if text.isascii() or SIMPLE_TEXT.fullmatch(text):
        return list(map(re.Match.span, SIMPLE_WORD.finditer(text)))
    return list(map(regex.Match.span, _WORD.finditer(text)))
