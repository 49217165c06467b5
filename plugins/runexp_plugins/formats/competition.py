"""The CCKS 2021 address competition's lines: id, text and optional tags, separated by U+0001."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from runexp.api import Example
from runexp.api.formats import NO_FIELD, Claim, Source, spans_to_tags
from runexp_plugins.formats.tagging import TagReader, unwritable

SEPARATOR = "\x01"

_BREAK = re.compile("[\x01\n\r]")
_refusal = partial(unwritable, "in the competition's format")


def claim(source: Source) -> Claim | None:
    lines = [line for line in source.head if line.strip()]
    marked = sum(SEPARATOR in line for line in lines)
    return Claim.GRAMMAR if 2 * marked >= len(lines) else Claim.SHAPE if marked else None


def read(source: Source) -> Iterator[Example]:
    tagger = TagReader(source)
    # The first line with tags, and the first without.
    first: dict[bool, int] = {}
    for number, line in source.lines():
        if not line.strip():
            continue
        fields = line.split(SEPARATOR)
        if len(fields) not in (2, 3):
            raise source.error(
                number,
                "the line must be an id, a text and perhaps tags, with one U+0001 between them, "
                f"but it has {len(fields) - 1} of that character. Mend the line.",
            )
        name, text, *rest = fields
        tagged = bool(rest and (rest[0].strip() or not text))
        if source.options.spans_field == NO_FIELD:
            tagged = False
        first.setdefault(tagged, number)
        if len(first) == 2:
            raise source.error(
                first[False],
                f"the line has no tags, but line {first[True]} has. Tag every line or none.",
            )
        spans = None
        if tagged:
            tags = [tag for tag in rest[0].rstrip("\t").split(" ") if tag]
            with source.error_context(number):
                spans = tuple(tagger.spans(tags, len(text), "characters", number))
        yield Example(name, text, spans, line=number)
    tagger.finish()


def write(examples: Iterable[Example], scheme: str) -> Iterator[str]:
    """The competition takes only BIOES, whatever `scheme` is."""
    labelled = None
    for example in examples:
        fields, spans = [example.id, example.text], example.spans
        if labelled is None:
            labelled = spans is not None
            if example.id.startswith("\ufeff"):
                # As the file's first character, it would be read as a byte-order mark.
                yield "\ufeff"
        if labelled != (spans is not None):
            raise _refusal(example, "labelled and unlabelled records cannot share a file")
        if any(map(_BREAK.search, fields)):
            raise _refusal(example, "its id or text has a line end or U+0001")
        if spans is not None:
            for span in spans:
                if re.search(r"[\s\x01]", span.label):
                    raise _refusal(example, f"the label {span.label!r} has a space in it")
            try:
                fields.append(" ".join(spans_to_tags(spans, len(example.text), "bioes")))
            except ValueError as error:
                raise _refusal(example, str(error)) from error
        yield SEPARATOR.join(fields) + "\n"
