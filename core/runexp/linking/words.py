"""Splitting names into normalised words, and how alike two words are."""

import os
import unicodedata
from functools import lru_cache

import regex
from rapidfuzz.distance import OSA, LCSseq

Words = tuple[str, ...]

# Scripts in which a name's parts are not separated by spaces.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(f"[{_UNSPACED}]")
_WORD = regex.compile(
    rf"(?V1)\d+(?:[.,]\d+)*|[{_UNSPACED}]+|non(?=\pL{{4}})|[[\pL\pM]--[{_UNSPACED}]]+|(?<=[\pL+])[+#]"
)
# Accents, apostrophes, a first "the", Co before Ltd, dots of initials, and gaps in unspaced text.
_IGNORED = regex.compile(
    rf"[\u0300-\u036f'’\p{{Cf}}]|^the\s|\bco\W+(?=ltd\b)|(?<=\b\pL)\.(?=\pL\b)"
    rf"|(?<=[{_UNSPACED}])\W+(?=[{_UNSPACED}])"
)
_SPELLINGS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "&": " and "})
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NUMBERS = {word: str(n) for words in (_ROMAN, _ORDINALS) for n, word in enumerate(words, 1)}
NEGATIONS = frozenset(
    {"non", "not", "no", "without", "anti", "sin", "sans", "sem", "ohne", "nicht"}
)

# The similarity of two words that differ in each way.
SHORT_FORM, TYPO, SAME_ROOT = 0.85, 0.85, 0.6


def split_words(name: str) -> Words:
    """`Crohn's Disease, Type II` gives crohns, disease, type and 2."""
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_SPELLINGS)
    words = _WORD.findall(unicodedata.normalize("NFC", _IGNORED.sub("", plain)))
    return tuple(_NUMBERS.get(word, word) for word in words)


def join_words(words: Words) -> str:
    """A key that ignores spacing, except after a number."""
    return "".join([f"{word} " if word[0].isdigit() else word for word in words])


def singular(word: str) -> str:
    """Drop a plural or possessive s. The result need not be a word, as both sides lose it."""
    if len(word) < 4 or word[-1] != "s" or word.endswith(("ss", "us", "is")):
        return word
    return f"{word[:-3]}y" if word.endswith("ies") else word[:-1]


def is_unspaced(word: str) -> bool:
    return word[0] > "\u0e00" and bool(_UNSPACED_RUN.match(word))


def is_marker(word: str) -> bool:
    """Whether it tells apart the members of a series, as in type 2, hepatitis B and C++."""
    return word[0].isdigit() or (len(word) == 1 and not is_unspaced(word))


@lru_cache(1 << 16)
def spelling_similarity(written: str, listed: str) -> float:
    """From 0 to 1, for a word of a mention and a different word of a name.

    The first letters must agree, which keeps apart negations such as typical and atypical.
    """
    if written[0] != listed[0] or is_marker(written) or is_marker(listed):
        return 0.0
    short, long = sorted((written, listed), key=len)
    shared = len(os.path.commonprefix([short, long]))  # noqa: RUF071
    if is_unspaced(written):
        if any(c.isnumeric() or c in "非无不" for c in set(short) ^ set(long)):
            return 0.0
        # 广西 for 广西壮族. The reverse would read 北京路 as 北京.
        if shared > 1 and LCSseq.similarity(written, listed) == len(written):
            return SHORT_FORM
        return TYPO if len(short) > 3 and OSA.distance(short, long) == 1 else 0.0
    if len(short) > 4 and OSA.distance(short, long) == 1:
        return TYPO
    return SAME_ROOT if shared > 3 and len(long) - shared < 4 else 0.0


def abbreviates(one: str, other: str) -> bool:
    """Whether either word is a much shorter form of the other, as Corp and Ltd are."""
    short, long = sorted((one, other), key=len)
    if short[0] != long[0] or not 1 < len(short) <= 0.6 * len(long) or not short.isascii():
        return False
    is_contraction = short[-1] == long[-1] and LCSseq.similarity(short, long) == len(short)
    return short.isalpha() and (long.startswith(short) or is_contraction)
