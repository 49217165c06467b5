"""Tidying the edges of predicted spans: whitespace, stray punctuation and split emoji."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import regex

from runexp.records import Example, Span, SpanKey
from runexp.text.merging import in_reading_order

if TYPE_CHECKING:
    from runexp.text.span_table import Array, SpanTable

# What continues the character before it: accents, variation selectors, keycaps, skin tones, the
# tags of regional flags, and a joiner with the next emoji.
_CONTINUATION = (
    r"[\u0300-\u036f\u3099\u309a\ufe0e\ufe0f\u20e3\p{Emoji_Modifier}\U000e0020-\U000e007f]"
    r"|\u200d\p{Extended_Pictographic}"
)
_SEQUENCE_PART = regex.compile(rf"{_CONTINUATION}|\p{{Regional_Indicator}}")
_SEQUENCE = regex.compile(rf"\p{{Regional_Indicator}}{{2}}|\S(?:{_CONTINUATION})+")


def tidy_spans(example: Example, stray: str = "") -> Example:
    """Trim whitespace from each span, and the characters in `stray` from its end.

    An emoji sequence or an accented letter goes whole to the span that has its first character.
    A span with nothing left is dropped, and of two that become equal the likelier stays.
    """
    text, spans = example.text, example.spans or ()
    # For each offset inside a sequence, the sequence's end.
    ends: dict[int, int] = {}
    if not text.isascii() and _SEQUENCE_PART.search(text):
        sequences = (match.span() for match in _SEQUENCE.finditer(text))
        ends = {at: end for start, end in sequences for at in range(start + 1, end)}

    def tidied(span: Span) -> Span | None:
        start, end = ends.get(span.start, span.start), ends.get(span.end, span.end)
        while start < end and text[start].isspace():
            start += 1
        while start < end and (text[end - 1].isspace() or text[end - 1] in stray):
            end -= 1
        subject = span.subject and tidied(span.subject)
        if start == span.start and end == span.end and subject is span.subject:
            return span
        if start == end or (span.subject and not subject):
            return None
        return replace(span, start=start, end=end, subject=subject)

    if all(tidied(span) is span for span in (*spans, *example.candidates)):
        return example
    chosen, near = _likeliest(map(tidied, spans)), _likeliest(map(tidied, example.candidates))
    candidates = in_reading_order(span for key, span in near.items() if key not in chosen)
    return replace(example, spans=in_reading_order(chosen.values()), candidates=candidates)


def find_untidy(texts: Sequence[str], table: "SpanTable", stray: str) -> "Array":
    """The indices of the texts that `tidy_spans` might change."""
    import numpy as np

    joined, origins = "".join(texts), np.cumsum([0, *map(len, texts)])
    characters = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<U1")
    first, last = (characters[origins[table.text] + at] for at in (table.start, table.end - 1))
    is_untidy = np.strings.isspace(first) | np.strings.isspace(last) | np.isin(last, list(stray))
    parts = [] if joined.isascii() else [m.start() for m in _SEQUENCE_PART.finditer(joined)]
    return np.union1d(table.text[is_untidy], origins.searchsorted(parts, "right") - 1)


def _likeliest(spans: Iterable[Span | None]) -> dict[SpanKey, Span]:
    return {span.key: span for span in sorted(filter(None, spans), key=lambda s: s.score or 0)}
