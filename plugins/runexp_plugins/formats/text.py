"""Plain text, one record a line. Anything can pass for it, so it declines what may be more."""

import re
from collections.abc import Iterator

from runexp.api import Example
from runexp.api.formats import Source, setting

# One such line is enough to show another format: a field separator, JSON, a list of spans, XML.
_STRUCTURE = re.compile(
    r"""[\x00\x01]|^-DOCSTART-|^\s*<\?xml|^\s*[\[{(]+\s*["'][^"']*["']\s*[:,]|^\s*\[\s*\{"""
    r"""|["']\s*:\s*[\[{]|"\s*:\s*".{0,200}\}|\[\s*[\[(]\s*\d+\s*,\s*\d+\s*,|^\s*[\[{]\s*$"""
)
# Prose has these too ("U-turn"), so they count only when many lines do.
_TAGGED = re.compile(r"\S\t+\S|(^|[\s,;|/])(O|[BIESLUM][-_][^\W\d][\w.-]*)\"?\s*$|/O\s|^O\s\S+$")
_TAGGED_SHARE = 0.3


def detect(source: Source) -> float:
    lines = [line for line in source.head if line.strip()]
    tagged = sum(_TAGGED.search(line[-200:]) is not None for line in lines)
    return 0.0 if tagged >= _TAGGED_SHARE * len(lines) else 0.1


def read(source: Source) -> Iterator[Example]:
    """A blank line between texts is an empty text, so that each keeps its line in the output."""
    blanks: list[Example] = []
    for number, line in source.lines():
        if not source.options.format and _STRUCTURE.search(line):
            raise source.error(
                number,
                "this line looks like part of a damaged file of records, not like plain text. "
                f"Mend the file, or if each line is one text, set {setting('format', 'text')}.",
            )
        example = Example(str(number - 1), line, line=number)
        if not line.strip():
            blanks.append(example)
            continue
        for blank in blanks:
            source.note("blank lines read as texts with nothing in them", blank.line)
        yield from (*blanks, example)
        blanks.clear()
    for blank in blanks:
        source.note("blank lines after the last text, skipped", blank.line)
    if not source.options.format:
        source.note("read as plain text, one unlabelled record a line")
