"""Finding in a text the mentions that a language model quotes from it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from runexp.io.mentions import Place, cuts_word
from runexp.records import Span, Unknown
from runexp.text.merging import resolve_conflicts
from runexp.text.positions import is_unspaced

_ASCII_PUNCTUATION = str.maketrans("‘’“”‐–—", "''\"\"---")


@dataclass
class Placed:
    """The spans of one reply."""

    spans: list[Span] = field(default_factory=list)
    # The places of a mention that has several labels, where it is not clear which has which.
    unknown: list[Unknown] = field(default_factory=list)
    # How many of its mentions are not in the text.
    dropped: int = 0


def place(text: str, mentions: Iterable[tuple[str, str]], nested: bool) -> Placed:
    """Mark each (mention, label) wherever it stands. Where two conflict, the longer stays.

    A mention with several labels takes them in order, if it is listed as often as it stands.
    """
    labels = defaultdict(list)
    for mention, label in mentions:
        labels[mention.strip()].append(label)
    search, placed = _Search(text), Placed()
    # Until conflicts are resolved, each span has its mention in place of a label.
    found = [Span(*at, mention) for mention in labels for at in search.find(mention)]
    found.sort(key=lambda s: (s.start - s.end, s.label != text[s.start : s.end], s.start))
    distinct = {(span.start, span.end): span for span in reversed(found)}
    kept = resolve_conflicts([s for s in found if distinct[s.start, s.end] is s], nested)[0]
    places = defaultdict(list)
    for span in sorted(kept, key=lambda span: span.key):
        places[span.label].append((span.start, span.end))
    for mention, own in places.items():
        given = labels[mention]
        given = given[:1] * len(own) if len(set(given)) == 1 else given
        if len(given) == len(own):
            placed.spans += (Span(*at, label, 1.0) for at, label in zip(own, given, strict=True))
        else:
            placed.unknown += (Unknown(*at) for at in own)
    placed.dropped = len(labels.keys() - {span.label for span in found})
    return placed


class _Search:
    def __init__(self, text: str) -> None:
        self._text = text

    def find(self, mention: str) -> list[Place]:
        """Whole words as spelt, or else in another case, width or spacing, or else inside words."""
        text = self._text
        # At the start of a sentence, a common noun has a capital.
        spellings = {mention, mention.capitalize()} if mention.islower() else {mention}
        exact = [at for spelling in spellings for at in _occurrences(text, spelling)]
        if whole := [at for at in exact if not cuts_word(text, at)]:
            return whole
        folded, starts, ends = self._folded
        loose = [
            (starts[start], ends[end])
            for start, end in _occurrences(folded, _fold(mention))
            if start in starts and end in ends
        ]
        # "art" is not in "heart". Other scripts join words, or their prefixes and endings.
        may_cut = not _is_latin(mention) or is_unspaced([text])
        return [at for at in loose if not cuts_word(text, at)] or (loose if may_cut else [])

    @cached_property
    def _folded(self) -> tuple[str, dict[int, int], dict[int, int]]:
        """The folded text, and the original offsets of the starts and ends of its characters."""
        pieces, size = [], 0
        starts: dict[int, int] = {}
        ends: dict[int, int] = {}
        for at, character in enumerate(self._text):
            if piece := _fold(character):
                if unicodedata.combining(piece[0]):
                    ends.pop(size, None)
                else:
                    starts[size] = at
                size += len(piece)
                ends[size] = at + 1
                pieces.append(piece)
        return "".join(pieces), starts, ends


def _occurrences(text: str, mention: str) -> Iterator[Place]:
    matches = re.finditer(f"(?=({re.escape(mention)}))", text) if mention else ()
    return (match.span(1) for match in matches)


def _fold(text: str) -> str:
    """Without case, width, quote style, whitespace or invisible characters."""
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_ASCII_PUNCTUATION)
    return "".join(c for c in plain if c.isprintable() and not c.isspace())


def _is_latin(mention: str) -> bool:
    return all(unicodedata.name(c, "").startswith("LATIN") for c in mention if c.isalpha())
