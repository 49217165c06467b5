"""What to remove from a document: a model's spans and near-misses, and their repeats."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import regex

from runexp.records import Example
from runexp.text.positions import UNSPACED_SCRIPTS

# A span that the model chose counts as scoring at least this.
CHOSEN = 0.5
# Near-misses are kept from this score, so no threshold is lower.
LOWEST = 0.002
# The label of a stretch that the model failed to answer for.
UNREAD = "unread"
# A word of a name is looked for in lower case only from this length: "lovelace", but not "los".
RARE_WORD = 5
# A mention is looked for with other spacing only from this length: "600 123 456" for "600123456".
RARE_MENTION = 6

# Invisible characters, such as a soft hyphen, do not end a word.
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{Cf}}]--[{UNSPACED_SCRIPTS}]]"
_ALPHANUMERIC = rf"[{_LETTER}\p{{N}}]"
# A number, a run of letters that ends where camel case does, or a letter of an unspaced script.
_TOKEN = regex.compile(
    rf"(?V1)\p{{N}}+|{_LETTER}+?(?:(?<=\p{{Ll}})(?=\p{{Lu}})|(?!{_LETTER}))|[\p{{L}}\p{{M}}]"
)
# A word or a number with its inner punctuation, such as an email address or a date.
_WORD = regex.compile(rf"(?V1){_ALPHANUMERIC}+(?:(?:[-./@_]|(?<=\d)[,:](?=\d)){_ALPHANUMERIC}+)*")
# Accents, the optional vowels of Hebrew and Arabic, and invisible characters.
_IGNORED = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\p{Cf}]")
# Unicode does not decompose these. Turkish has "I" as the capital of the first.
_BASE_LETTERS = str.maketrans("\u0131łøđ", "ilod")


class Mask(NamedTuple):
    """A stretch that is removed if its score reaches the threshold."""

    start: int
    end: int
    label: str
    score: float
    # The mention, folded so that it is the same however it is typed.
    key: str
    # Whether it repeats only one word of a mention.
    is_part: bool = False


class Removal(NamedTuple):
    """A stretch that is removed, and the masks whose stand-ins replace it."""

    start: int
    end: int
    masks: list[Mask]


class _Name(NamedTuple):
    """A mention to look for elsewhere, or one word of it."""

    tokens: int
    is_part: bool
    is_lower: bool
    label: str


@lru_cache(20_000)
def _fold(token: str) -> str:
    """Without case, accents or full-width forms."""
    letters = unicodedata.normalize("NFKD", token.casefold()).casefold()
    return _IGNORED.sub("", letters).translate(_BASE_LETTERS)


def mention_key(text: str) -> str:
    """The text as `Mask.key` has it."""
    return "".join(_Tokens(text).folded)


class _Tokens:
    """A text's letters and digits, folded and joined, with the way back to its offsets."""

    def __init__(self, text: str) -> None:
        found = [match for match in _TOKEN.finditer(text) if _fold(match[0])]
        self.text, self._has_capitals = text, not text.islower()
        self.starts, self.ends = [m.start() for m in found], [m.end() for m in found]
        self.folded = [_fold(match[0]) for match in found]

    def within(self, start: int, end: int) -> range:
        """The tokens that this stretch overlaps."""
        return range(bisect_right(self.ends, start), bisect_left(self.starts, end))

    def key(self, tokens: range) -> str:
        return "".join(self.folded[tokens.start : tokens.stop])

    def typed(self, tokens: range) -> str:
        return self.text[self.starts[tokens[0]] : self.ends[tokens[-1]]]

    def is_lower(self, tokens: range) -> bool:
        """Whether it looks like a common word. Without capitals, only one such as "of" does."""
        return (typed := self.typed(tokens)).islower() and (self._has_capitals or len(typed) < 3)


def find_masks(document: Sequence[Example]) -> list[list[Mask]]:
    """The masks of each of a document's predicted texts, such as its lines or a row's cells."""
    texts = [_Tokens(example.text) for example in document]
    masks: list[list[Mask]] = [[] for _ in document]
    names: dict[str, dict[_Name, float]] = defaultdict(dict)
    for example, tokens, found in zip(document, texts, masks, strict=True):
        chosen = [(span, max(span.score or 0, CHOSEN)) for span in example.spans or ()]
        scored = [*chosen, *((span, span.score or 0) for span in example.candidates)]
        for span, score in scored:
            if span.subject:
                # The loop comes to it later, and so to its own subject too.
                scored.append((span.subject, score))
            inside = tokens.within(span.start, span.end)
            key = tokens.key(inside) or example.text[span.start : span.end]
            found.append(Mask(span.start, span.end, span.label, score, key))
            parts = [range(at, at + 1) for at in inside] if len(inside) > 1 else []
            for piece in filter(None, [inside, *(p for p in parts if len(tokens.typed(p)) > 1)]):
                name = _Name(len(piece), piece is not inside, tokens.is_lower(piece), span.label)
                scores = names[tokens.key(piece)]
                scores[name] = max(scores.get(name, 0), score)
        found += [Mask(start, end, UNREAD, 1.0, "") for start, end, _ in example.unknown]
    if names:
        for found, repeats in zip(masks, _repeats(texts, names), strict=True):
            found += repeats
    return masks


def _repeats(
    texts: Sequence[_Tokens], names: dict[str, dict[_Name, float]]
) -> Iterator[list[Mask]]:
    import ahocorasick

    automaton = ahocorasick.Automaton()
    for key in names:
        automaton.add_word(key, key)
    automaton.make_automaton()
    for tokens in texts:
        offsets = accumulate(map(len, tokens.folded), initial=0)
        index, masks = {offset: at for at, offset in enumerate(offsets)}, []
        for last, key in automaton.iter("".join(tokens.folded)):
            if last + 1 in index and last + 1 - len(key) in index:
                found = range(index[last + 1 - len(key)], index[last + 1])
                start, end = tokens.starts[found[0]], tokens.ends[found[-1]]
                masks += [
                    Mask(start, end, name.label, score, key, name.is_part)
                    for name, score in names[key].items()
                    if _is_repeat(key, name, tokens, found)
                ]
        yield masks


def _is_repeat(key: str, name: _Name, tokens: _Tokens, found: range) -> bool:
    """Whether the same letters and digits are that name again, and not a common word or number."""
    is_lower = tokens.is_lower(found)
    is_hyphenated = not key.isdecimal() and "-" in tokens.typed(found)
    is_respaced = len(found) != name.tokens and not is_hyphenated
    if len(key) < 2 or (is_respaced and len(key) < RARE_MENTION):
        return False
    if key.isdecimal():
        return len(key) > (3 if name.is_part else 2)
    if not name.is_part:
        return len(key) > 2 or name.is_lower or not is_lower
    if len(key) >= RARE_WORD:
        return not (name.is_lower and is_lower)
    return not (name.is_lower or is_lower)


def removals(text: str, masks: Iterable[Mask], threshold: float) -> list[Removal]:
    """The masks that reach the threshold, widened to whole words and merged where they overlap."""
    kept = [mask for mask in masks if mask.score >= threshold]
    words = [match.span() for match in _WORD.finditer(text)] if kept else []
    starts, ends = [start for start, _ in words], [end for _, end in words]

    def widened(mask: Mask) -> Removal:
        inside = words[bisect_right(ends, mask.start) : bisect_left(starts, mask.end)]
        edges = [mask.start, mask.end, *(edge for word in inside for edge in word)]
        return Removal(min(edges), max(edges), [mask])

    merged: list[Removal] = []
    for removal in sorted(map(widened, kept), key=lambda removal: removal.start):
        if merged and removal.start < merged[-1].end:
            merged[-1].masks.extend(removal.masks)
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, removal.end))
        else:
            merged.append(removal)
    return [removal._replace(masks=_leaders(removal.masks)) for removal in merged]


def _leaders(masks: Sequence[Mask]) -> list[Mask]:
    """The masks that get a stand-in: the chosen ones that lie apart, or else the likeliest."""
    ranked = sorted(masks, key=lambda m: (m.score < CHOSEN, m.start - m.end, -m.score))
    if ranked[0].score < CHOSEN:
        return [max(ranked, key=lambda mask: mask.score)]
    leaders: list[Mask] = []
    for mask in (mask for mask in ranked if mask.score >= CHOSEN):
        if all(mask.end <= other.start or other.end <= mask.start for other in leaders):
            leaders.append(mask)
    return sorted(leaders)


class StandIns:
    """Writes `[PER]`, or if `numbered` `[PER 1]`, which is the same for the same mention."""

    def __init__(self, numbered: bool) -> None:
        self._numbered = numbered
        self._given: dict[str, str] = {}
        self._distinct: Counter[str] = Counter()
        # How many stand-ins were written for each label.
        self.written: Counter[str] = Counter()

    def replace(self, text: str, removed: Iterable[Removal]) -> str:
        pieces, at = [], 0
        for start, end, masks in removed:
            pieces += [text[at:start], " ".join(self._stand_in(text, mask) for mask in masks)]
            at = end
        return "".join([*pieces, text[at:]])

    def _stand_in(self, text: str, mask: Mask) -> str:
        self.written[mask.label] += 1
        if not (self._numbered and mask.key):
            return f"[{mask.label}]"
        # 1/12/2020 and 11/2/2020 have the same digits.
        groups = regex.findall(r"\d+", text[mask.start : mask.end])
        key = " ".join(groups) if mask.key.isdecimal() and 1 in map(len, groups) else mask.key
        if key not in self._given:
            self._distinct[mask.label] += 1
            self._given[key] = f"[{mask.label} {self._distinct[mask.label]}]"
        return self._given[key]
