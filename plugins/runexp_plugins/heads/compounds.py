"""Grouping positions into words that contain punctuation, for published taggers.

Such a tagger was usually trained on only the first subword of each corpus token, such as `U.N.` or
`trans-Atlantic`, so its tags for the other subwords are noise. A token file gives the token
boundaries. In raw text, they are inferred from the spelling and the predicted tags.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import regex

Offsets = Sequence[tuple[int, int]]

# The dots and later letters of U.N. or J.R.R., but not those of a web address.
_IN_ACRONYM = regex.compile(
    r"(?<=(?<![\w.])(?:\p{LC}\.)*\p{LC})\.(?=\p{LC}\b)"
    r"|(?<=(?<![\w.])(?:\p{LC}\.)+)\p{LC}\b"
    r"|(?<=(?<![\w.])(?:\p{LC}\.)+\p{LC})\."
)
# A full stop after a usual abbreviation, or after a short word where the sentence goes on.
_ABBREVIATION_STOP = regex.compile(
    r"(?<=\b(?i:inc|corp|co|ltd|bros|jr|sr|st|mt|ft))\.(?!\.)"
    r"|(?<=\b\p{Lu}\p{Ll}{0,4})\.(?=\s?[,;]| \.(?! ?\.))"
)
_INITIAL_STOP = regex.compile(r"(?<=\b\p{Lu})\.")
_STOP = regex.compile(r"(?<=\p{LC})\.")
# Scripts without case are left out: Chinese has no hyphenated words.
_LINK = regex.compile(r"(?<=[\p{LC}\p{N}]\p{M}*\.?)(?:(?<hyphen>[-‐‑])|[&'’.])(?=[\p{LC}\p{N}])")


def inside_tokens(offsets: Offsets, tokens: Offsets) -> set[int]:
    """The positions that are in the same token of a token file as the previous position."""
    later = set()
    for at, ((_, previous_end), (start, _)) in enumerate(pairwise(offsets), 1):
        # The last token that starts before the previous position ends.
        token = bisect_left(tokens, (previous_end, 0)) - 1
        if token >= 0 and start < tokens[token][1]:
            later.add(at)
    return later


def later_parts(text: str, offsets: Offsets, tags: Sequence[str], is_conll: bool) -> set[int]:
    """The positions of raw text that continue the previous word, and so take its tag.

    `tags` has each position's likeliest tag. `is_conll` says that the tagger has CoNLL's labels.
    Only words in entities are extended, so `Texas` is still found in `then-Texas`.
    """
    later: set[int] = set()
    label = ""
    for at, ((start, _), tag) in enumerate(zip(offsets, tags, strict=True)):
        following = tags[at + 1] if at + 1 < len(tags) else "O"
        if label and at not in later:
            if _is_abbreviated(text, start, tag, following):
                later.add(at)
            if (link := _LINK.match(text, start)) and at + 1 < len(tags):
                is_compound = is_conll and link["hyphen"] and _is_conll_compound(label, following)
                if is_compound or _continues(following):
                    later.update((at, at + 1))
        if at not in later:
            label = tag[2:]
    return later


def _continues(tag: str) -> bool:
    return tag[0] in "IE"


def _is_abbreviated(text: str, start: int, tag: str, following: str) -> bool:
    """Whether the position at `start` is part of an abbreviation, and not a sentence's end."""
    return bool(
        _IN_ACRONYM.match(text, start)
        or _ABBREVIATION_STOP.match(text, start)
        or (_continues(following) and _INITIAL_STOP.match(text, start))
        or (tag != "O" and _STOP.match(text, start))
    )


def _is_conll_compound(label: str, following: str) -> bool:
    """CoNLL's corpora never split at a hyphen. They label all of `London-based` as MISC.

    Two names make one, as in `Jean-Paul`, unless they are places, as in `Paris-Berlin`.
    """
    return label == "MISC" or (label != "LOC" and following != "O")
