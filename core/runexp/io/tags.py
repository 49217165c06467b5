"""Converting between tag sequences and spans. Offsets here count tokens, not characters."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from runexp.errors import InputError, suggest
from runexp.records import Span

# The prefixes of a span's first, middle and last tokens, and of a span of one token.
_PREFIXES = {"iob1": "IIII", "iob2": "BIIB", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES"}
_ALIASES = {"bio": "iob2", "iobes": "bioes", "biluo": "bilou"}
SCHEMES = tuple(_PREFIXES)

# The label of tags that have only a prefix, as in corpora with one kind of entity.
BARE_LABEL = "entity"

_TAG = re.compile(r"O|[BIESLUM](-.+)?")


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None


def scheme_named(name: str) -> str:
    """Normalise a scheme's name, such as "BIO", to one of SCHEMES."""
    scheme = _ALIASES.get(name.lower(), name.lower())
    if scheme not in SCHEMES:
        raise InputError(f'there is no tag scheme named "{name}". {suggest(name, SCHEMES)}')
    return scheme


def tags_to_spans(tags: Sequence[str]) -> list[Span]:
    """Decode tags of any scheme as conlleval does: a stray I- tag starts a new span."""
    spans = []
    start = 0
    open_label = None
    for index, tag in enumerate(tags):
        if tag == "O" and open_label is None:
            continue
        label, opens, closes = _parse_tag(tag)
        if opens or label != open_label:
            if open_label:
                spans.append(Span(start, index, open_label))
            start, open_label = index, label
        if closes and label:
            spans.append(Span(start, index + 1, label))
            open_label = None
    if open_label:
        spans.append(Span(start, len(tags), open_label))
    return spans


@lru_cache(4096)
def _parse_tag(tag: str) -> tuple[str | None, bool, bool]:
    """The tag's label, whether it always starts a span, and whether it ends one."""
    if not is_tag(tag):
        raise ValueError(f'"{tag}" is not a tag')
    return None if tag == "O" else tag[2:] or BARE_LABEL, tag[0] in "BSU", tag[0] in "ELSU"


def spans_to_tags(spans: Iterable[Span], length: int, scheme: str = "iob2") -> list[str]:
    """A tag for each of `length` tokens. Spans that overlap or overrun raise ValueError."""
    first, middle, last, single = tuple(_PREFIXES[scheme_named(scheme)])
    tags = ["O"] * length
    previous = None
    for span in sorted(spans, key=lambda span: span.key):
        if span.end > length:
            raise ValueError(f"the span {span.key} ends past the last of {length} tokens")
        if previous and previous.overlaps(span):
            raise ValueError(f"the spans {previous.key} and {span.key} overlap")
        size = span.end - span.start
        prefixes = single if size == 1 else first + middle * (size - 2) + last
        # IOB1 uses B only to separate two adjacent spans with the same label.
        if first == "I" and previous and (previous.end, previous.label) == (span.start, span.label):
            prefixes = "B" + prefixes[1:]
        tags[span.start : span.end] = [f"{prefix}-{span.label}" for prefix in prefixes]
        previous = span
    return tags
