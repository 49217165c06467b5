"""Reading token files."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from runexp.api import Example, InputError, Span
from runexp.api.formats import (
    Source,
    is_closed,
    is_tag,
    join_tokens,
    opens_astray,
    setting,
    tags_to_spans,
)
from runexp_plugins.formats.conll.layout import (
    DOCSTART,
    PLACEHOLDERS,
    Layout,
    is_break,
    split_row,
    survey,
)
from runexp_plugins.formats.tagging import tag_of

# "#" and "#tag" are also tokens, so a line that fits the layout is never a comment.
_COMMENT = re.compile(r"#\S*[ \t]+\S|#\S+=|##+$")
_HEADING = re.compile(r"(ner[ _-]?)?(tags?|labels?)|ner|标签", re.IGNORECASE)
_REPEATED = "spans that stand in two tag columns, read once"


def read(source: Source) -> Iterator[Example]:
    layout = survey(source)
    # Most lines of a token file have been seen before.
    parse = lru_cache(maxsize=1 << 15)(partial(_parse, layout))
    rows: list[tuple[str, ...]] = []
    position = documents = first = spans = 0
    document = None
    for number, line in _lines_then_break(source):
        opens_document = line.startswith(DOCSTART) and split_row(line)[0] == DOCSTART
        if opens_document or (is_break(line) and not _is_bare_space(line, layout)):
            if rows:
                example = _example(str(position), rows, document, first, layout, source)
                yield example
                rows, position, spans = [], position + 1, spans + len(example.spans or ())
            if opens_document:
                document, documents = str(documents), documents + 1
            continue
        try:
            row, repair = parse(line)
        except InputError as error:
            if not (rows or position) and _is_header(line, layout):
                source.note("header lines skipped", number)
                continue
            if rows or not _is_comment(line, layout):
                raise source.error(number, str(error)) from error
            source.note("comment lines skipped", number)
            continue
        if repair:
            source.note(repair, number)
        if not rows:
            first = number
        rows.append(row)
    if source.notes[_REPEATED] > spans / 4:
        source.note(
            "the tag columns largely agree, and their spans were merged. If they are gold and "
            f"predicted tags, choose one with {setting('tag_columns')}",
            warn=True,
        )


def _lines_then_break(source: Source) -> Iterator[tuple[int, str]]:
    yield from source.lines()
    yield 0, ""


def _is_bare_space(line: str, layout: Layout) -> bool:
    """Whether the line is a space token, in a file of characters that has no tags."""
    return line == " " and layout.width == 1 and not layout.joiner


def _is_header(line: str, layout: Layout) -> bool:
    fields = split_row(line)
    return any(c < len(fields) and _HEADING.fullmatch(fields[c]) for c in layout.tags)


def _is_comment(line: str, layout: Layout) -> bool:
    has_wrong_tag = "\t" in line and len(split_row(line)) == layout.width and not layout.indexed
    return _COMMENT.match(line) is not None and not has_wrong_tag


def _parse(layout: Layout, line: str) -> tuple[tuple[str, ...], str | None]:
    """The token and its tags, and the repair that they needed."""
    fields = split_row(line) or [line]
    if len(fields) == layout.width - 1 and line[0] == " " and not layout.token:
        fields = [" ", *fields]
    if len(fields) <= max((layout.token, *layout.tags)):
        raise InputError(
            f'"{line[:60]}" lacks a tag: the other lines have {layout.width} columns. '
            "Tag it, with O if it is in no entity."
        )
    surplus = fields[layout.width :]
    if surplus and (layout.tags[-1:] in ((), (layout.width - 1,)) or any(map(is_tag, surplus))):
        raise InputError(
            f'"{line[:60]}" has {len(fields)} columns, and the other lines have {layout.width}. '
            "If a token holds a space, separate the columns with tabs."
        )
    if layout.indexed and not fields[0].isdecimal():
        raise InputError(f'"{line[:60]}" lacks the index that the other lines start with. Add it.')
    for column in layout.vacant:
        if column < len(fields) and fields[column][1:2] == "-" and is_tag(fields[column]):
            raise InputError(
                f'column {column + 1} has the tag "{fields[column]}", but was empty for so long '
                "that it was skipped. Fill its empty cells with O."
            )
    row, repair = [fields[layout.token]], None
    if not row[0]:
        row, repair = [" "], "empty tokens read as a space"
    for column in layout.tags:
        tag = fields[column]
        if tag in PLACEHOLDERS:
            tag, repair = "O", "blank tags read as O"
        elif layout.names and tag.isdecimal():
            tag = tag_of(tag, layout.names)
        elif not is_tag(tag):
            raise InputError(
                f'"{tag[:60]}" in column {column + 1} is not a tag. '
                "Write O, or a prefix and a label, as in B-city."
            )
        row.append(tag)
    return tuple(row), repair


def _example(
    name: str,
    rows: Sequence[tuple[str, ...]],
    document: str | None,
    line: int,
    layout: Layout,
    source: Source,
) -> Example:
    tokens, *columns = zip(*rows, strict=True)
    text, offsets = join_tokens(tokens, layout.joiner)
    found: set[tuple[int, int, str]] = set()
    for tags in columns:
        for span in tags_to_spans(tags):
            if opens_astray(span, tags):
                source.note("spans opened by a tag other than B-, as in IOB1", line + span.start)
            if layout.closes and not is_closed(span, tags):
                source.note("spans closed without an end tag", line + span.end - 1)
            key = offsets[span.start][0], offsets[span.end - 1][1], span.label
            if key in found:
                source.note(_REPEATED, line + span.start)
            found.add(key)
    spans = tuple(Span(*key) for key in sorted(found)) if columns else None
    return Example(name, text, spans, tokens=offsets, document=document, line=line)
