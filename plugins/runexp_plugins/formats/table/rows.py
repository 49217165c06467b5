"""Finding a table's header, and reading the rows below it as records."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest
from operator import itemgetter
from typing import NamedTuple

from runexp.api import Example
from runexp.api.formats import Claim, ReadOptions, Source, setting, show, suggest
from runexp_plugins.formats import tagging
from runexp_plugins.formats.records import read_records
from runexp_plugins.formats.records.dialects import OBJECTS
from runexp_plugins.formats.records.fields import (
    IDS,
    SPANS,
    SYNTAX,
    TEXT,
    TOKENS,
    Record,
    find,
    plain,
)
from runexp_plugins.formats.tagging import REUSED_SENTENCE_ID, looks_like_tag

# The header must be within TITLE_ROWS rows, and is checked against SAMPLE_ROWS rows.
TITLE_ROWS = 20
SAMPLE_ROWS = 200
# The sentence boundaries of a token table are inferred from this many rows.
SAMPLE_TOKENS = 20_000
# Excel's own limit. A damaged sheet may claim a row far past it.
MAX_ROWS = 1_048_576

OFFSETS = [key for dialect in OBJECTS if len(dialect.keys) == 2 for key in dialect.keys]
USUAL = frozenset({*TEXT, *TOKENS, *SPANS, *IDS, *OFFSETS})

Cells = list[str]
# The line and the cells of each row.
Rows = Iterator[tuple[int, Cells]]
Records = Iterator[tuple[int, Record]]


class Header(NamedTuple):
    """The names of a table's columns."""

    # How many of its names are usual ones, or were given as options.
    known: int
    # The number of rows above it.
    above: int
    # None where the columns go by number.
    names: Cells | None

    @property
    def claim(self) -> Claim:
        return Claim.HEADER if self.known and len(self.names or "..") > 1 else Claim.SHAPE


def named_header(rows: Sequence[Cells], options: ReadOptions, width: int) -> Header | None:
    """The row that names the text's column. `width` is that of nearly all rows, or 0."""
    if options.text_field and options.text_field.isdecimal():
        return Header(int(width > 1), 0, None) if width >= int(options.text_field) else None
    fields = (options.text_field, options.spans_field, options.class_field, options.id_field)
    named = {plain(name) for name in (*fields, *options.mention_fields) if name}
    texts = {*TEXT, *TOKENS, plain(options.text_field or "text")}
    headers = []
    for index, cells in enumerate(rows[:TITLE_ROWS]):
        row = [name.strip().strip('"') for name in cells]
        names = {plain(name) for name in row if name}
        if not names & texts or any(looks_like_tag(name) and name != "S" for name in row):
            continue
        known = len(names & (USUAL | named))
        # One usual name may be a word of the data, unless only a title is above it.
        is_top = all(sum(map(bool, above)) < max(len(names), 2) for above in rows[:index])
        is_alone = len(row) == 1 and index == 0 and names <= {*TEXT, *named}
        is_regular = len(row) > 1 and usual_width(rows[index:]) == len(row)
        if known > 1 or is_alone or (is_top and is_regular):
            headers.append(Header(min(known, 2), index, row))
    return max(headers, key=lambda header: (header.known, -header.above), default=None)


def usual_width(rows: Iterable[Cells]) -> int:
    """The number of cells that nearly all rows have, or 0."""
    widths = Counter(len(row) for row in islice(rows, SAMPLE_ROWS) if any(row))
    [(width, times)] = widths.most_common(1) or [(0, 0)]
    return width if times >= 0.8 * widths.total() else 0


def sentence_column(names: Iterable[str]) -> str | None:
    return next((name for name in names if plain(name).startswith(("sent", "句"))), None)


def text_column(source: Source, line: int | None, names: Sequence[str]) -> int | None:
    """The index of the text column, or None if the table has tokens in place of texts."""
    named = source.options.text_field
    key = named if named in names else find(names, [plain(named)] if named else TEXT)
    if key is None and not named and find(names, TOKENS):
        return None
    if key is None:
        raise source.error(
            line,
            f'the table has no column "{named or "text"}". Name the column of the text with '
            f"{setting('text_field')}. {suggest(named or 'text', filter(None, names))}",
        )
    if names.count(key) > 1:
        raise source.error(line, f'the header has the column "{key}" twice. Rename one.')
    return names.index(key)


def read_rows(
    source: Source, header: Header, rows: Callable[[Source], Rows], advice: str = ""
) -> Iterator[Example]:
    """Read the rows, which start at the header. `advice` ends the error for a ragged row."""
    options, names = source.options, header.names
    if names and not options.text_field and not find(names, [*TEXT, *TOKENS]):
        as_text = f" If each line is a text, set {setting('format', 'text')}." if advice else ""
        raise source.error(
            next(rows(source))[0],
            f'the row {show(names)} has no column such as "text". Name the column of the text, or '
            f"give its number if there is no header, with {setting('text_field')}.{as_text}",
        )
    return read_records(
        source, lambda reading: _records(reading, _by_name(reading, names, rows(reading), advice))
    )


def _records(source: Source, rows: Records) -> Records:
    for line, first in rows:
        if not first:
            source.note("empty rows skipped", line)
            continue
        head = [(line, first), *islice(rows, SAMPLE_ROWS)]
        if columns := _token_columns([row for _, row in head if row], source.options):
            yield from _sentences(source, chain(head, rows), *columns)
            return
        for number, record in chain(head, rows):
            if record:
                # An empty cell here would make one document of all such rows.
                yield number, {k: v for k, v in record.items() if v or k != "document"}
            else:
                source.note("empty rows skipped", number)


def _token_columns(
    rows: Sequence[Record], options: ReadOptions
) -> tuple[str, str, str | None] | None:
    """The columns of the token, its tag and its sentence, in a table with a token on each row."""
    names = rows[0]
    word = find(names, ["token", "word", "tokens", "words", plain(options.text_field or "")])
    tag = find(names, [plain(options.spans_field or ""), *SPANS, "ner_tag"])
    if not tag and not options.spans_field:
        tagged = [n for n in names if all(looks_like_tag(row.get(n, "")) for row in rows)]
        tag = min(tagged, key=lambda name: bool(SYNTAX.search(plain(name))), default=None)
    if not (word and tag) or options.class_field:
        return None
    tags = [row.get(tag, "").strip() for row in rows]
    # A label may have spaces, as in B-Town Name, but a cell must not be a row of tags.
    if any("[" in value or (" " in value and not tagging.USUAL.read(value)) for value in tags):
        return None
    numbered = plain(word) in TOKENS and all(map(str.isdecimal, tags))
    if not (numbered or "O" in tags or sum(map(looks_like_tag, tags)) > len(tags) / 2):
        return None
    if 2 * sum(" " in row.get(word, "").strip() for row in rows) > len(rows):
        return None
    others = [name for name in names if name not in (word, tag)]
    ids = (
        name
        for name in others
        if plain(name).endswith("id") and len({row.get(name) for row in rows}) < len(rows)
    )
    return word, tag, sentence_column(others) or next(ids, None)


def _sentences(source: Source, rows: Records, word: str, tag: str, sentence: str | None) -> Records:
    """Group token rows into sentences, by their sentence id or else at empty rows."""
    head = list(islice(rows, SAMPLE_TOKENS))
    for other in sorted(head[0][1].keys() - {word, tag, sentence}):
        source.note(f'the column "{other}" was skipped')
    if not any(row.get(word) for _, row in head):
        raise source.error(head[0][0], f'the column "{word}" is empty. Give each row its token.')
    document = find(head[0][1], ["doc_id", "document_id", "doc", "document"])
    if not all(row.get(document or "") for _, row in head if row):
        document = None

    def name_of(row: Record) -> str:
        """Each document may number its sentences from the start."""
        return (name := row.get(sentence or "", "")) and f"{row.get(document or '')}:{name}"

    rows = chain(head, rows)
    if _are_interleaved([(name_of(row), row[word], row[tag]) for _, row in head if row]):
        source.note("the rows of some sentences lie apart, and were gathered by their ids")
        order: dict[str, int] = {}
        rows = iter(sorted(rows, key=lambda r: order.setdefault(name_of(r[1]), len(order))))
    breaks_at_empty = not sentence and all(row for _, row in head[:-1])
    tokens: list[str] = []
    tags: list[str] = []
    first, current, named = 0, None, set[str | None]()
    # Under the names that the options give, if they do.
    keys = source.options.text_field or "tokens", source.options.spans_field or "tags"
    for line, row in rows:
        if breaks_at_empty and row and not row[word] and row[tag].strip() == "O":
            source.note("rows with an empty token, read as the ends of sentences", line)
            row = {}
        name = name_of(row) or current
        if tokens and (name != current if sentence else not row):
            yield first, dict(zip(keys, (tokens, tags), strict=True))
            tokens, tags = [], []
            if sentence and name in named:
                source.note(REUSED_SENTENCE_ID, line, warn=True)
        if row:
            first, current = first if tokens else line, name
            named.add(name)
            tokens.append(row[word])
            tags.append(row[tag].strip())
    if tokens:
        yield first, dict(zip(keys, (tokens, tags), strict=True))


def _are_interleaved(rows: Sequence[tuple[str, str, str]]) -> bool:
    """Whether sentences' rows are interleaved: an id returns mid-entity or mid-sentence."""
    runs: dict[str, list[tuple[str, str, str]]] = {}
    for name, group in groupby(rows, key=itemgetter(0)):
        run = list(group)
        if not name:
            return False
        if before := runs.get(name):
            _, token, tag = run[0]
            continues = tag[:2] == "I-" and before[-1][2] == f"B{tag[1:]}"
            if continues or (token.islower() and before[0][1].istitle()):
                return True
        runs[name] = run
    return False


def _by_name(source: Source, names: Cells | None, rows: Rows, advice: str) -> Records:
    """Each row below the header as a dict by column name. An empty row gives an empty dict."""
    top = None
    if names is not None:
        line, top = next(rows, (0, None))
        # Labels may differ only in case, and each may have a column.
        spellings = Counter(plain(n) if plain(n) in USUAL else n for n in names if n)
        for name, times in spellings.items():
            if times > 1:
                raise source.error(line, f'the header has the column "{name}" twice. Rename one.')
    for line, row in rows:
        if not any(cell.strip(" \t") for cell in row):
            yield line, {}
            continue
        if row == top:
            source.note("repeats of the header skipped", line)
            continue
        if names is None and top is None and len(USUAL.intersection(map(plain, row))) > 1:
            source.note("a header skipped, since the columns go by number")
            top = row
            continue
        names = names or [str(column) for column in range(1, len(row) + 1)]
        # Spreadsheets pad rows with empty cells, and headers with empty names.
        if advice and (
            any(names[len(row) :])
            or any(row[len(names) :])
            or (any(row[-1:]) and not any(names[len(row) - 1 :]))
        ):
            raise source.error(
                line,
                f"the row's cells number {len(row)}, and the table's columns "
                f"{sum(map(bool, names))}. {advice}",
            )
        cells = enumerate(zip_longest(names, row, fillvalue=""), 1)
        yield line, {name or str(at): _value(cell) for at, (name, cell) in cells if name or cell}


def _value(cell: str) -> str | list[str]:
    """PaddleNLP has U+0002 between a cell's tokens, and between its tags."""
    return cell.split("\x02") if "\x02" in cell else cell
