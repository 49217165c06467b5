"""Reading token files."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain

from runexp.api import Example, InputError, Span
from runexp.api.formats import Source, setting, show
from runexp_plugins.formats.conll import conllu, webanno
from runexp_plugins.formats.conll.columns import (
    DOCSTART,
    PLACEHOLDERS,
    Columns,
    infer_columns,
    strip_affix,
)
from runexp_plugins.formats.conll.lines import DOUBLED, MARKER, fit, is_break, split_row
from runexp_plugins.formats.tagging import (
    BARE,
    REUSED_SENTENCE_ID,
    USUAL,
    looks_like_tag,
    spans_of,
    tag_of,
)

# "#" and "#tag" are also tokens, so a line that fits the columns is never a comment.
_COMMENT = re.compile(r"#\S*[ \t]+\S|#\S+=|##+$")
# A line with an invalid tag is a comment only if it has "#", a space and more words.
_SURE_COMMENT = re.compile(r"#+ +\S[^\t]*\t|##+ \S")
_SETTING = re.compile(r"#+ ?[\w:.-]+( = |=\S*$)")
_REPEATED = "spans that stand in two tag columns, read once"
_RELABELLED = "stretches that two tag columns label differently, read as a span of each"

# A line's token, its sentence id or token index, and its tags.
Cells = tuple[str, ...]


def read(source: Source) -> Iterator[Example]:
    if source.head and source.head[0].startswith(webanno.SIGNATURE):
        yield from webanno.read(source)
        return
    columns = infer_columns(source)
    if columns is None:
        yield from conllu.read(source)
        return
    spans = 0
    for position, (line, document, rows) in enumerate(_sentences(source, columns)):
        example = _example(str(position), rows, document, line, columns, source)
        spans += len(example.spans or ())
        yield example
    if source.notes[_REPEATED] + source.notes[_RELABELLED] > spans / 4:
        source.note(
            "the tag columns largely mark the same stretches, and their spans were merged. If they "
            "are gold and predicted tags, or coarse and fine ones, choose one with "
            f"{setting('tag_columns')}",
            warn=True,
        )


def _sentences(source: Source, columns: Columns) -> Iterator[tuple[int, str | None, list[Cells]]]:
    """The first line, the document and the rows of each sentence."""
    # Most lines of a token file are repeats, so parsing is cached.
    parse = lru_cache(maxsize=1 << 15)(partial(_parse, columns, source.options.label_names))
    rows: list[Cells] = []
    documents = first = 0
    document = None
    named: set[str] = set()
    for number, line in chain(source.lines(), [(0, "")]):
        try:
            row, repair = ((), "header lines skipped") if line == columns.header else parse(line)
        except InputError as error:
            if not _is_comment(line, columns, bool(rows)):
                raise source.error(number, str(error)) from error
            row, repair = (), "comment lines skipped"
        if repair:
            source.note(repair, number)
        # HIPE's segments are printed lines, which an entity may cross.
        if not row and line.startswith("# segment"):
            continue
        if rows and (not row or _starts_sentence(row, rows[-1], columns)):
            if rows[0][1] in named:
                source.note(REUSED_SENTENCE_ID, first, warn=True)
            if columns.sentence is not None:
                named.add(rows[0][1])
            yield first, document, rows
            rows = []
        if row:
            first = first if rows else number
            rows.append(row)
        elif line.startswith(DOCSTART):
            document, documents = str(documents), documents + 1


def _is_comment(line: str, columns: Columns, is_in_sentence: bool) -> bool:
    """Whether an unparsable line is a comment. In a sentence, it must not look like a token."""
    fields = split_row(line)
    fits = len(fields) == columns.width and not columns.indexed
    if MARKER.fullmatch(line) or _SETTING.match(line):
        return True
    if is_in_sentence and (fits or looks_like_tag(fields[-1])):
        return False
    return bool(_SURE_COMMENT.match(line) or (_COMMENT.match(line) and not (fits and "\t" in line)))


def _starts_sentence(row: Cells, previous: Cells, columns: Columns) -> bool:
    return float(row[1]) <= float(previous[1]) if columns.breaks_at_index else row[1] != previous[1]


def _parse(columns: Columns, names: Sequence[str], line: str) -> tuple[Cells, str | None]:
    """The line's cells (empty at a sentence break), and a note if the line was repaired."""
    # In a file of characters that has no tags, a space on its own line is a token.
    is_space = line == " " and columns.width == 1 and columns.spacing.unspaced
    fields = split_row(line, columns.separator) or [line]
    if fields[0] == DOCSTART or (is_break(line, columns.separator) and not is_space):
        return (), None
    if len(fields) == columns.width - 1 and line[0] == " " and not columns.token:
        fields = [" ", *fields]
    if len(fields) == columns.token == columns.width - 1 and line[-1] == " ":
        fields = [*fields, " "]
    fitted, repair = fit(fields, columns.width, line)
    # Repairing a short line is unsafe if it may lack its token or one of two tags.
    is_short = len(fields) < columns.width and (columns.token or columns.width - 2 in columns.tags)
    if repair == DOUBLED or (columns.width - 1 in columns.tags and not is_short):
        fields = fitted
    else:
        repair = None
    _check_shape(columns, line, fields)
    named_by = 0 if columns.breaks_at_index else columns.sentence
    sentence = "" if named_by is None else fields[named_by]
    row = [strip_affix(columns.affix, fields[columns.token]), sentence]
    if row[0] in columns.breaks and fields[max(columns.tags, default=0)] == "O":
        return (), "rows with an empty token, read as the ends of sentences"
    if not row[0]:
        row[0], repair = " ", "empty tokens read as a space"
    for column, spelling in columns.tags.items():
        tag = fields[column]
        if tag in PLACEHOLDERS:
            tag, repair = "O", "blank tags read as O"
        elif spelling is BARE and tag != "O" and (_SURE_COMMENT.match(line) or tag[:2] == "B-"):
            raise InputError(
                f"{show(tag)} in column {column + 1} is not a label with no prefix, as those "
                "before it are. Spell all the tags one way."
            )
        try:
            row.append(tag_of(tag, names, spelling))
        except InputError as error:
            raise InputError(f"in column {column + 1}, {error}") from error
    return tuple(row), repair


def _check_shape(columns: Columns, line: str, fields: Sequence[str]) -> None:
    if len(fields) <= max((columns.token, *columns.tags)):
        raise InputError(
            f'"{line[:60]}" lacks a {"token" if len(fields) <= columns.token else "tag"}: the '
            f"other lines have {columns.width} columns. Add it. A token in no entity has the tag O."
        )
    surplus = fields[columns.width :]
    ends_unread = max((columns.token, *columns.tags)) < columns.width - 1
    if any(surplus) and (not ends_unread or any(map(USUAL.read, surplus))):
        raise InputError(
            f'"{line[:60]}" has {len(fields)} columns, and the other lines have {columns.width}. '
            f"If a token holds {show(columns.separator or ' ')}, separate the columns with tabs."
        )
    if columns.indexed and not fields[0].isdecimal():
        raise InputError(f'"{line[:60]}" lacks the index that the other lines start with. Add it.')
    for column in columns.empty_columns:
        if column < len(fields) and len(USUAL.read(fields[column]) or "") > 1:
            raise InputError(
                f'column {column + 1} has the tag "{fields[column]}", but was empty for so long '
                "that it was skipped. Fill its empty cells with O."
            )


def _example(
    name: str,
    rows: Sequence[Cells],
    document: str | None,
    line: int,
    columns: Columns,
    source: Source,
) -> Example:
    def note(kind: str, token: int) -> None:
        source.note(kind, line + token)

    tokens, _, *levels = zip(*rows, strict=True)
    text, offsets = columns.spacing.join(tokens)
    found: set[tuple[int, int, str]] = set()
    for tags, spelling in zip(levels, columns.tags.values(), strict=True):
        outer = {key[:2] for key in found}
        for span in spans_of(tags, spelling, note, columns.closes):
            key = offsets[span.start][0], offsets[span.end - 1][1], span.label
            if key[:2] in outer:
                note(_REPEATED if key in found else _RELABELLED, span.start)
            found.add(key)
    spans = tuple(Span(*key) for key in sorted(found)) if levels else None
    return Example(name, text, spans, tokens=offsets, document=document, line=line)
