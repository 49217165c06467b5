"""Finding the offsets of mentions given as strings, as in the cell `Acme | Elm (2 of 3)`."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from runexp.errors import InputError
from runexp.io.json_text import show
from runexp.io.options import setting

Place = tuple[int, int]

BETWEEN_MENTIONS = " | "
# Separators between mentions, in the order tried. Later ones occur more often inside names.
_SEPARATORS = (r"\|", r"\n", "[;；]", "、", "[,，]")
_NUMBERED = re.compile(r"(.*\S)\s*[(（]([1-9]\d{0,5})(?: of (\d{1,6}))?[)）]", re.DOTALL)
_ASCII_PUNCTUATION = str.maketrans("‘’“”‐–—", "''\"\"---")
# Scripts from this code point up (CJK) have no spaces between words.
_UNSPACED = "\u2e80"


def join_cell(names: Sequence[str]) -> str:
    """Join mentions or classes with ` | `, or as a JSON list if one of them contains that."""
    is_plain = BETWEEN_MENTIONS not in f" {'  '.join(names)} "
    return BETWEEN_MENTIONS.join(names) if is_plain else json.dumps(names, ensure_ascii=False)


def split_cell(cell: str, text: str) -> list[str]:
    """Split a cell into mentions.

    ` | ` always separates. Commas and the like do only if the unsplit string is not in the text.
    """
    if cell.startswith('["') and cell not in text:
        with suppress(ValueError, RecursionError):
            return list(map(str, json.loads(cell)))
    return [name for part in cell.split(BETWEEN_MENTIONS) for name in _split(part, text)]


def _split(cell: str, text: str, separators: Sequence[str] = _SEPARATORS) -> list[str]:
    cell = cell.strip()
    words = _parse_number(cell, text)[0]
    if not separators or words in text:
        return [cell] if cell else []
    parts = re.split(separators[0], cell)
    names = [name for part in parts for name in _split(part, text, separators[1:])]
    is_retyped = not all(name in text for name in names) and _find(text, words)
    return [cell] if is_retyped else names


def name_place(text: str, place: Place) -> str:
    """The mention at these offsets, numbered as in `Elm (2 of 3)` if the text repeats it."""
    mention = text[slice(*place)]
    places = _find(text, mention)
    usual = _whole_words(text, places)
    counted = usual if place in usual else places
    if usual == [place] or place not in counted:
        return mention
    return f"{mention} ({counted.index(place) + 1} of {len(counted)})"


def place_mentions(
    text: str,
    mentions: Sequence[tuple[str, str]],
    occurrences: str | None,
    warn: Callable[[str], None],
) -> list[list[Place]] | None:
    """The offsets of each (mention, label), or None if the record should be skipped.

    `occurrences` handles an unnumbered mention that occurs more often than it is listed. It is the
    reading option of that name, or "review": mark every occurrence, unless the mention has two
    labels.
    """
    parsed = [(*_parse_number(mention.strip(), text), label) for mention, label in mentions]
    numbered = {entry: _numbered_place(text, *entry) for entry in parsed if entry[1]}
    listed = Counter((mention, label) for mention, number, _, label in parsed if not number)
    labels = Counter(mention for mention, _ in listed)
    found = _occurrences(text, labels, numbered.values())
    taken: Counter[tuple[str, str]] = Counter()
    placed = []
    for entry in parsed:
        if entry in numbered:
            placed.append([numbered[entry]])
            continue
        key = mention, label = entry[0], entry[3]
        places = found[mention]
        if not places:
            raise InputError(
                f"the mention {show(mention)} ({label}) is not in its text. Spell it as the text "
                "does."
            )
        if len(places) == listed[key] and labels[mention] == 1:
            places = [places[taken[key]]]
        elif len(places) > 1 and occurrences == "skip":
            return None
        elif len(places) > 1 and occurrences == "review" and labels[mention] == 1:
            warn("repeated mentions with no number, as in Elm (2), marked wherever they stand")
        elif len(places) > 1 and occurrences in (None, "review"):
            option = f", or set {setting('occurrences', 'all|first|skip')}" * (not occurrences)
            raise InputError(
                f"the mention {show(mention)} ({label}) stands {len(places):,} times in its text. "
                f"Say which is meant, as in {show(name_place(text, places[1]))}{option}."
            )
        taken[key] += 1
        if mention.isascii() and cuts_word(text, places[0]):
            warn("mentions found only inside a word, as 2809 is in 02809")
        placed.append(places[:1] if occurrences == "first" else places)
    return placed


def cuts_word(text: str, place: Place) -> bool:
    """Whether the place starts or ends inside a word of a script that has spaces."""
    pairs = (text[at - 1 : at + 1] for at in place if 0 < at < len(text))
    return any(pair.isalnum() and max(pair) < _UNSPACED for pair in pairs)


def _parse_number(mention: str, text: str) -> tuple[str, int, int]:
    """Parse `Elm (2 of 3)` as ("Elm", 2, 3), unless the text has it verbatim. No number is 0."""
    match = _NUMBERED.fullmatch(mention)
    if not match or _find(text, mention) or not _find(text, match[1]):
        return mention, 0, 0
    return match[1], int(match[2]), int(match[3] or 0)


def _numbered_place(text: str, mention: str, number: int, total: int, label: str) -> Place:
    """The nth occurrence. Only whole words count, unless `total` includes partial ones."""
    places = _find(text, mention)
    places = places if total == len(places) else _whole_words(text, places)
    if number > len(places) or total not in (0, len(places)):
        raise InputError(
            f"the number after the mention {show(mention)} ({label}) does not fit its text, where "
            f"the last is {show(name_place(text, places[-1]))}. Mend the number."
        )
    return places[number - 1]


def _occurrences(
    text: str, mentions: Iterable[str], numbered: Iterable[Place]
) -> dict[str, list[Place]]:
    """Each mention's occurrences, preferring whole words outside longer or numbered mentions."""
    found: dict[str, list[Place]] = {}
    # For each character, the farthest end of another mention that covers it.
    reach: dict[int, int] = defaultdict(int)

    def cover(places: Iterable[Place]) -> None:
        for start, end in places:
            reach.update((at, max(reach[at], end)) for at in range(start, end))

    cover(numbered)
    for mention in sorted(mentions, key=len, reverse=True):
        places = _whole_words(text, _find(text, mention))
        found[mention] = [(start, end) for start, end in places if reach[start] < end] or places
        cover(found[mention])
    return found


def _whole_words(text: str, places: list[Place]) -> list[Place]:
    """The non-overlapping whole-word matches, or the partial ones if there are no others."""
    kept: list[Place] = []
    for place in [place for place in places if not cuts_word(text, place)] or places:
        if not kept or kept[-1][1] <= place[0]:
            kept.append(place)
    return kept


def _find(text: str, mention: str) -> list[Place]:
    """Every occurrence of the mention. If there is none, ignore case, width and quote style."""
    if places := _matches(text, mention):
        return places
    pieces = list(map(_folded, text))
    # Maps each character boundary of the folded text to its offset in the original.
    edges, size = {}, 0
    for at, piece in enumerate([*pieces, " "]):
        if not unicodedata.combining(piece[0]):
            edges[size] = at
        size += len(piece)
    matches = _matches("".join(pieces), "".join(map(_folded, mention)))
    return [(edges[start], edges[end]) for start, end in matches if start in edges and end in edges]


def _matches(text: str, mention: str) -> list[Place]:
    pattern = r"\s+".join(map(re.escape, mention.split()))
    return [match.span(1) for match in re.finditer(f"(?=({pattern}))", text)] if pattern else []


def _folded(character: str) -> str:
    return unicodedata.normalize("NFKD", character).casefold().translate(_ASCII_PUNCTUATION)
