"""Finding the spans that a file gives as mentions, with no offsets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from runexp.api import InputError
from runexp.api.formats import place_mentions, split_cell
from runexp_plugins.formats.records.cells import unpack
from runexp_plugins.formats.records.dialects import EXACT, MENTIONS, Note, RawSpan


class Skipped(Exception):
    """The record is to be left out, as the user asked."""


def mentions_in(value: Any, text: str) -> list[str]:
    """A field's mentions: a list, one, or several with bars or the like between them."""
    if isinstance(value, str) and value.strip() not in text:
        # A cell that starts with a bracket and is no list may be mentions, as in `[1] | Elm`.
        with suppress(InputError):
            value = unpack(value)
    if isinstance(value, str):
        return split_cell(value, text)
    items = value if isinstance(value, list) else [value]
    return [str(item) for item in items if item is not None and str(item).strip()]


def locate(
    text: str, spans: Sequence[RawSpan], occurrences: str | None, note: Note
) -> Iterator[RawSpan]:
    """Give offsets to the spans that are only mentions. By default, an ambiguous one is unknown."""
    sought = {at: span for at, span in enumerate(spans) if span.dialect is MENTIONS and span.label}
    mentions = [(span.mention or "", span.label) for span in sought.values()]
    placed = place_mentions(text, mentions, occurrences or "all", partial(note, warn=True))
    if placed is None:
        raise Skipped
    places = dict(zip(sought, placed, strict=True))
    for at, span in enumerate(spans):
        found = [span._replace(dialect=EXACT, start=s, end=e) for s, e in places.get(at, ())]
        if len(found) > 1 and not occurrences:
            note(
                "mentions that stand more than once in their text, whose places are unknown for "
                "that label. To have one learnt, number it, as in Elm (2)"
            )
            yield span._replace(label="", unknown=tuple(found))
        else:
            yield from found or [span]
