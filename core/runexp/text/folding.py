"""Text folding: removing the differences between two ways of typing the same text."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

import regex

# Typographic quotes and dashes, which editors substitute as people type.
_ASCII = (
    dict.fromkeys("\u2018\u2019\u02bc\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2012\u2013\u2212", "-")
)
# The zero-width non-joiner is kept, since it separates the parts of Persian words.
_INVISIBLE = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}--\u200c]")
_LIGATURE = regex.compile("[\ufb00-\ufb06]")
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}]|.\ufe0f?\u20e3")
_CHANGES_LENGTH = regex.compile(
    rf"(?V1)[{_INVISIBLE.pattern.removeprefix('(?V1)')}{_LIGATURE.pattern}"
    r"\p{Emoji_Modifier}\p{Regional_Indicator}\u20e3]"
)
# Common characters that folding never changes: ASCII, Latin-1 letters, Cyrillic and Han.
_PLAIN = re.compile("[\0-\x7f\xc0-\xff\u0400-\u045f\u3001\u3002\u4e00-\u9fff]*")
_GRAPHEME = regex.compile(r"\X")
_SURROGATE = regex.compile(r"\p{Surrogate}")
_LOWER_CASE_WORD = regex.compile(r"(?<!\S)\p{Ll}")
_CAPITALISED_WORD = regex.compile(r"(?<!\S)\p{Lu}")
# Fewer capitalised words than this are more likely a name than a text in title case.
TITLE_WORDS = 6


class _PlainForms(dict[int, str]):
    """A table for `str.translate`, filled on demand. It maps each character to one character."""

    def __missing__(self, code: int) -> str:
        form = unicodedata.normalize("NFKC", chr(code))
        form = replace_surrogates(form if len(form) == 1 else chr(code))
        return self.setdefault(code, _ASCII.get(form, form))


_PLAIN_FORMS = _PlainForms()


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which no tokenizer accepts, by U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def fold(text: str) -> tuple[str, list[tuple[int, int]] | None]:
    """The plain form of a text, and the (start, end) in `text` of each of its characters.

    Accents are composed, full-width and typographic forms become ASCII, invisible characters are
    removed, and an emoji sequence becomes its first character. The offsets are None if every
    character has kept its place.
    """
    if text.isascii() or _PLAIN.fullmatch(text):
        return text, None
    text = text.translate(_PLAIN_FORMS)
    if unicodedata.is_normalized("NFC", text) and not _CHANGES_LENGTH.search(text):
        return text, None
    parts, sources = [], []
    for match in _GRAPHEME.finditer(text):
        parts.append(part := _fold_grapheme(match[0]))
        if part == match[0]:
            sources += [(at, at + 1) for at in range(*match.span())]
        else:
            sources += [match.span()] * len(part)
    return "".join(parts), sources


@lru_cache(4096)
def _fold_grapheme(grapheme: str) -> str:
    if _EMOJI.match(grapheme):
        return grapheme[0]
    form: Literal["NFC", "NFKC"] = "NFKC" if _LIGATURE.match(grapheme) else "NFC"
    return unicodedata.normalize(form, _INVISIBLE.sub("", grapheme))


def fold_case(text: str) -> str:
    """Lower-case a text in capitals or in title case, where case says nothing about names."""
    if text == text.lower() or _LOWER_CASE_WORD.search(text):
        return text
    if text.isupper() or len(_CAPITALISED_WORD.findall(text)) >= TITLE_WORDS:
        # The dotted capital I is the only character whose lower case is longer.
        return text.replace("\u0130", "i").lower()
    return text
