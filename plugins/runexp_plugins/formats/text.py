"""Plain text, one record a line. As the fallback format, it refuses files that look labelled."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from runexp.api import Example
from runexp.api.formats import Claim, Source, setting
from runexp_plugins.formats import markup
from runexp_plugins.formats.records import read_records

# One such line is enough to show another format: a field separator, JSON, a list of spans, XML.
_STRUCTURE = re.compile(
    r"""[\x00\x01]|^-DOCSTART-|^\s*<\?xml|^\s*[\[{(]+\s*["'][^"']*["']\s*[:,]|^\s*\[\s*\{"""
    r"""|["']\s*:\s*[\[{]|"\s*:\s*".{0,200}\}|\[\s*[\[(]\s*\d+\s*,\s*\d+\s*,|^\s*[\[{]\s*$"""
)
# Prose has each of these now and then, so they count only when this share of the lines do.
MARKED_SHARE = 0.3
_TAG = r"[BI][-_][^\W\d][\w.-]*"
_SIGNS = {
    "tags, but not the regular columns of a token file": re.compile(
        rf"(^|[\s,;|/]){_TAG}\"?([\s,;|]|$)|(^|\s)O\s+O(\s|$)"
    ),
    "tags in brackets, as OntoNotes has them, which are not read": re.compile(
        r"\s\(?\w*\*\)*(\s|$)"
    ),
    "fastText's __label__, which is not read": re.compile(r"__label__\S"),
    "columns, but not the same ones on each line": re.compile(r"\S\t+\S|\|\|\|"),
}
# Rasa lists its examples under such headings, in Markdown and in YAML.
_RASA = re.compile(r"\s*(?:##|-)\s*(intent|synonym|regex|lookup)\s*:\s*(.*)")


def claim(source: Source) -> Claim:
    return Claim.REST


def read(source: Source) -> Iterator[Example]:
    """A blank line between texts is an empty text, so that each keeps its line in the output."""
    if source.options.markup:
        yield from read_records(source, _marked_lines)
        return
    is_detected = not source.options.format
    if is_detected and (sign := _sign_of_labels(source)):
        line, cause = sign
        raise source.error(
            next(number for number, text in source.lines() if text.startswith(line)),
            f"the lines have {cause}. If each line is one text as it stands, set "
            f"{setting('format', 'text')}.",
        )
    blanks: list[Example] = []
    for number, line in source.lines():
        if is_detected:
            _check_line(source, number, line)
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
    labels = source.path.with_suffix(".ann")
    if is_detected and labels.is_file() and labels != source.path:
        source.note(
            f"{labels.name} has BRAT's labels for it. Give that file, or its folder", warn=True
        )
    if is_detected:
        source.note("read as plain text, one unlabelled record a line")


def _check_line(source: Source, number: int, line: str) -> None:
    style = markup.style_of(line)
    # Rasa's markup has JSON in it.
    if style != "links" and _STRUCTURE.search(line):
        raise source.error(
            number,
            "this line looks like part of a damaged file of records, not like plain text. "
            f"Mend the file, or if each line is one text, set {setting('format', 'text')}.",
        )
    if style:
        source.note(f"lines with {markup.advice(style)}", number, warn=True)


def _sign_of_labels(source: Source) -> tuple[str, str] | None:
    """If many lines look labelled, the first line with the most common sign, and that sign."""
    lines = [line for line in source.head if line.strip()]
    times: Counter[str] = Counter()
    first: dict[str, str] = {}
    for line in lines:
        style = markup.style_of(line)
        signs = (sign for sign, pattern in _SIGNS.items() if pattern.search(line[-200:]))
        if sign := markup.advice(style) if style else next(signs, None):
            times[sign] += 1
            first.setdefault(sign, line)
    if times.total() < MARKED_SHARE * len(lines) or not times:
        return None
    [(sign, _)] = times.most_common(1)
    return first[sign], sign


def _marked_lines(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    is_rasa = any(map(_RASA.fullmatch, source.head))
    heading = None
    for number, line in source.lines():
        if not is_rasa and line.strip():
            yield number, {"text": line}
        elif match := _RASA.fullmatch(line):
            heading = match
        elif heading and heading[1] == "intent" and line.lstrip().startswith(("- ", "* ")):
            yield number, {"text": line.strip()[2:], "intent": heading[2].strip()}
        elif line.strip():
            source.note("lines that are not examples of an intent, skipped", number)
