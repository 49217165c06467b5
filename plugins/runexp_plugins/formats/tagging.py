"""Parsing tags in their various spellings (B-LOC, LOC-B, b_loc), and decoding them to spans."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from runexp.api import Example, InputError, Span
from runexp.api.formats import BARE_LABEL, Source, is_tag, setting, show, tags_to_spans

# The tagging scheme is inferred from this many records.
SAMPLE_RECORDS = 1000

REUSED_SENTENCE_ID = (
    "sentences whose id was used before, read as new ones. If they are parts of the earlier ones, "
    "sort the rows by sentence"
)

# A row of tags in one cell, which must not pass for one tag whose label has spaces.
_ROW = re.compile(r" (O|[BIES][-_]\S+)( |$)")
# Nested entities in one cell, as in B-ORG|B-LOC.
_LEVEL = re.compile(r"\|(?=O$|O\||[BIESLUM]-)")


@dataclass(frozen=True, eq=False)
class Spelling:
    """One way to write a column's tags."""

    # Has the groups `prefix` and `label`.
    pattern: re.Pattern[str]
    outside: tuple[str, ...] = ("O",)
    note: str | None = None

    def read(self, value: str) -> str | None:
        """The tag in its usual form, as in B-city, or None if the value is not one."""
        if value in self.outside:
            return "O"
        match = self.pattern.fullmatch(value)
        if match is None or _ROW.search(value):
            return None
        prefix = match["prefix"].upper() or "I"
        return f"{prefix}-{match['label']}" if match["label"] else prefix


USUAL = Spelling(re.compile(r"(?P<prefix>[BIESLUM])([-_](?P<label>.+))?"))
BARE = Spelling(
    re.compile(r"(?P<prefix>)(?P<label>[^\W\d][\w.:/&+ -]*)"),
    ("O", "o", "0"),
    note="the labels have no prefix such as B-, so neighbours with one label were read as one span",
)
_OTHERS = (
    Spelling(re.compile(r"(?i)(?P<prefix>[bieslum])[-_.:/–] ?(?P<label>.+)"), ("O", "o", "0")),
    Spelling(re.compile(r"(?i)(?P<label>[^\W_].*)[-_.:/](?P<prefix>[bieslum])"), ("O", "o", "0")),
)
_GLUED = Spelling(re.compile(r"(?P<prefix>[BIESLUM])(?P<label>\w+)"))


def spelling_of(values: Counter[str], *, is_named: bool = False) -> Spelling | None:
    """How a column spells its tags, if at least half of its values are tags.

    Labels with no prefix count as tags beside O, or in a column that the user named.
    """
    glued = any(value[:1] == "B" and value[1:] and f"I{value[1:]}" in values for value in values)
    prefixed = [
        spelling
        for spelling in (USUAL, *_OTHERS, *[_GLUED] * glued)
        if any((spelling.read(value) or "")[:2] in ("B-", "I-") for value in values)
    ]
    best = max(prefixed, key=lambda spelling: share(spelling, values), default=USUAL)
    if share(best, values) < 1 and not prefixed and (is_named or "O" in values):
        # One letter is more likely a grade or a wing of a building than a label.
        words = [value for value in values if not USUAL.read(value) and BARE.read(value)]
        if is_named or any(len(word) > 1 or not word.isascii() for word in words):
            best = BARE
    return best if share(best, values) >= 0.5 else None


def share(spelling: Spelling, values: Counter[str]) -> float:
    """The fraction of the values that are tags in this spelling."""
    tags = sum(times for value, times in values.items() if spelling.read(value))
    return tags / max(values.total(), 1)


def name_of(label: Any, names: Sequence[str]) -> Any:
    """The name of a numbered tag or label. Anything else passes through."""
    if type(label) is not int:
        return label
    if not 0 <= label < len(names):
        given = f"only {len(names)} label names were given" if names else "the file has no names"
        raise InputError(
            f"the label {label} is a number, and {given}. List the label names in order, from "
            f"0, with {setting('label_names', 'O,B-city,I-city')}."
        )
    return names[label]


def named_tag(value: str, names: Sequence[str]) -> str:
    """The name of a numbered tag, or the value itself if it has none."""
    is_named = value.isdecimal() and len(value) < 10 and int(value) < len(names)
    return names[int(value)] if is_named else value


def tag_of(value: Any, names: Sequence[str], spelling: Spelling = USUAL) -> str:
    numbered = isinstance(value, str) and value.isdecimal() and len(value) < 10
    if numbered and (names or value not in spelling.outside):
        value = int(value)
    value = name_of(value, names)
    tag = spelling.read(value) if isinstance(value, str) else None
    if tag is None:
        raise InputError(
            f"{show(value)} is not a tag. Write O, or a prefix and a label, as in B-city."
        )
    return tag


def spans_of(
    tags: Sequence[str], spelling: Spelling, note: Callable[[str, int], None], closes: bool = False
) -> Iterator[Span]:
    """The spans, counted in tokens, of tags in their usual form.

    `note` takes a repair and its token's index. `closes` says that the scheme marks spans' ends.
    """
    kinds = set(tags)
    if any("|" in tag and _LEVEL.search(tag) for tag in kinds):
        note("records with several tags in one cell, read as nested entities", 0)
        for level in _levels(tags):
            yield from spans_of(level, spelling, note, closes)
        return
    if not kinds.isdisjoint("IMEL"):
        tags = list(_with_labels(tags))
    for span in tags_to_spans(tags):
        if spelling is not BARE and tags[span.start][0] in "IMEL":
            note("spans opened by a tag other than B-, as in IOB1", span.start)
        if closes and tags[span.end - 1][0] not in "ELSU":
            note("spans closed without an end tag", span.end - 1)
        if span.label == BARE_LABEL and len(tags[span.start]) == 1:
            note(f'spans whose tags have no label, given the label "{BARE_LABEL}"', span.start)
        yield span


def _levels(cells: Sequence[str]) -> list[list[str]]:
    """A row of tags for each level. A tag that continues a span joins it, wherever it is listed."""
    tokens: list[dict[int, str]] = [{}]
    for cell in cells:
        levels: dict[int, str] = {}
        tags = sorted(enumerate(_LEVEL.split(cell)), key=lambda item: item[1][0] not in "IMEL")
        for place, tag in tags:
            continued = [
                level
                for level, before in sorted(tokens[-1].items(), key=lambda item: item[0] != place)
                if tag[0] in "IMEL" and before[0] in "BIM" and before[1:] == tag[1:]
            ]
            levels[next(n for n in chain(continued, count(place)) if n not in levels)] = tag
        tokens.append(levels)
    return [[token.get(n, "O") for token in tokens[1:]] for n in sorted(set().union(*tokens))]


def _with_labels(tags: Sequence[str]) -> Iterator[str]:
    """Some corpora label only a span's first tag, as in B-LOC I I."""
    previous = "O"
    for tag in tags:
        previous = tag + previous[1:] if tag in "IMEL" and previous[0] in "BIM" else tag
        yield previous


class TagReader:
    """Turns one file's rows of tags into spans, and notes their repairs and their scheme."""

    def __init__(self, source: Source, spelling: Spelling = USUAL) -> None:
        self._source, self._spelling = source, spelling
        self._sample: list[list[str]] = []

    def spans(self, values: Sequence[Any], length: int, unit: str, line: int) -> list[Span]:
        """Spans that count the `length` units, characters or tokens, that were tagged."""
        if len(values) != length:
            raise InputError(
                f"the {unit} number {length:,}, but the tags {len(values):,}. Give each one tag."
            )
        names = self._source.options.label_names
        tags = [tag_of(value, names, self._spelling) for value in values]
        if len(self._sample) < SAMPLE_RECORDS:
            self._sample.append(tags)
        return list(spans_of(tags, self._spelling, lambda kind, _: self._source.note(kind, line)))

    def finish(self) -> None:
        if self._sample:
            report_scheme(self._source, self._sample, self._spelling)


def report_scheme(source: Source, sequences: Sequence[Sequence[str]], spelling: Spelling) -> None:
    source.findings["scheme"] = "io" if spelling is BARE else _scheme_of(sequences)
    if spelling.note:
        source.note(spelling.note)


def _scheme_of(sequences: Sequence[Sequence[str]]) -> str:
    """The name of the tagging scheme, for reports. Reading does not depend on it."""
    prefixes = {tag[0] for tags in sequences for tag in tags}
    for scheme, marks in (("bilou", "LU"), ("bmes", "M"), ("bioes", "ES")):
        if prefixes.intersection(marks):
            return scheme
    starts = Counter(tags[span.start][0] for tags in sequences for span in tags_to_spans(tags))
    return "iob1" if starts["I"] > starts["B"] else "iob2"


def looks_like_tag(value: str) -> bool:
    """Whether the value, taken alone, is a prefixed tag in any common spelling."""
    return is_tag(value) or value[:2] in ("B_", "I_") or value[-2:] in ("-B", "-I", "_B", "_I")


def unwritable(format: str, example: Example, cause: str) -> InputError:
    """The error for a record that a format of tags cannot hold."""
    place = f" (line {example.line})" if example.line else ""
    return InputError(
        f"record {example.id}{place} cannot be written {format}: {cause}. "
        "Write JSON lines instead, which can hold it."
    )
