"""Working out what each column of a token file holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from runexp.api.formats import BARE_LABEL, Source, choose_joiner, is_tag, scheme_of, setting

DOCSTART = "-DOCSTART-"
PLACEHOLDERS = ("-", "_", "")
# The layout is settled on this many lines, and every later line is held to it.
SURVEY_LINES = 20_000

# Phrase types of the CoNLL-2000 and CoNLL-2003 chunk columns, English and German.
_CHUNKS = frozenset(
    {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
    | {"NC", "VC", "PC"}
)

Row = list[str]


@dataclass(frozen=True)
class Layout:
    width: int
    # Column numbers, from 0.
    token: int
    # Whether the token follows its index.
    indexed: bool
    tags: tuple[int, ...]
    # Columns that are skipped because the survey saw nothing in them.
    vacant: tuple[int, ...]
    # Whether the scheme marks where spans end.
    closes: bool
    joiner: str
    # What numbered tags stand for.
    names: tuple[str, ...]


def is_break(line: str) -> bool:
    return not line.strip(" \t")


def split_row(line: str) -> Row:
    """Split at tabs if there are any, else at spaces. `str.split` would eat a U+3000 token."""
    line = line.rstrip(" \t")
    if "\t" in line:
        return [field.strip(" ") or field[:1] for field in line.split("\t")]
    fields = [field for field in line.split(" ") if field]
    return [" ", *fields] if len(fields) == 1 and line[0] == " " else fields


def detect(source: Source) -> float:
    sentences = _sentences(source.head)
    rows = [row for sentence in sentences for row in sentence]
    # \x01 separates the fields of competition files, whose last field may be a row of tags.
    if not rows or "\x01" in source.head[0]:
        return 0.0
    # Prose can end in "I" or "O" too, but its lines do not agree in width.
    width = _usual_width(rows)
    if source.options.tag_columns and width > 1:
        return 0.65
    if 2 * sum(len(row) == width for row in rows) >= len(rows) and _tag_columns(rows, width):
        return 0.8
    # Short rows in groups are tokens, whose tags are numbers or are not understood.
    grouped = 1 < len(sentences) <= len(rows) / 2
    if width > 1 and grouped and all(len(row) == width for row in rows):
        return 0.2 if 2 * len(set(_values(rows, width - 1))) <= len(rows) + 2 else 0.0
    # Tokens with no tags differ from one text a line by being short and grouped.
    if width == 1 and grouped:
        longest = 10 if choose_joiner([_values(rows, 0)]) else 2
        return 0.3 if sum(len(row[0]) for row in rows) <= longest * len(rows) else 0.0
    return 0.0


def survey(source: Source) -> Layout:
    """The file's layout. Whatever it leaves out is noted on `source`."""
    sentences = _sentences(line for _, line in islice(source.lines(), SURVEY_LINES))
    rows = [row for sentence in sentences for row in sentence]
    width = _usual_width(rows)
    options = source.options
    indexed = not options.token_column and width > 2 and _is_indexed(rows)
    token = options.token_column - 1 if options.token_column else int(indexed)
    tags = [column - 1 for column in options.tag_columns] or _entity_columns(rows, width, token)
    if not tags and options.label_names:
        tags = [width - 1]
    # The test file of a corpus may have only its tokens.
    if width == 1:
        token, tags = 0, []
        source.note("read as tokens with no tags, and a blank line after each text")
    elif not tags or token in tags or max(token, *tags) >= width:
        raise source.error(
            next(n for n, text in source.lines() if len(split_row(text)) == width),
            f"the lines have {width} columns, so the token and the tags cannot be in those named."
            if tags
            else "no column holds tags. Put a tag such as O, B-city or I-city after each token. "
            f"Name numbered tags with {setting('label_names')}, or if these are not tokens, "
            f"set {setting('format')}.",
        )
    names = {str(number): name for number, name in enumerate(options.label_names)}
    sequences = [
        [tag if is_tag(tag := names.get(value, value)) else "O" for value in _values(sentence, c)]
        for sentence in sentences
        for c in tags
    ]
    seen = {tag for sequence in sequences for tag in sequence} - {"O"}
    if tags:
        source.findings["scheme"] = scheme_of(sequences)
    others = [column for column in range(indexed, width) if column not in (token, *tags)]
    reason = "" if options.tag_columns else ", as it holds no entity tags"
    for column in others:
        source.note(f"column {column + 1} was skipped{reason}")
    if len(tags) > 1:
        source.note(f"{len(tags)} tag columns were read as levels of nested entities")
    if any(len(tag) == 1 for tag in seen):
        source.note(f'tags with no label were given the label "{BARE_LABEL}"')
    return Layout(
        width=width,
        token=token,
        indexed=indexed,
        tags=tuple(tags),
        vacant=tuple(c for c in others if set(_values(rows, c)) <= set(PLACEHOLDERS)),
        closes=any(tag[0] in "ELSU" for tag in seen),
        joiner=choose_joiner((_values(sentence, token) for sentence in sentences), options.joiner),
        names=options.label_names,
    )


def _entity_columns(rows: Sequence[Row], width: int, token: int) -> list[int]:
    tags = [column for column in _tag_columns(rows, width) if column > token]
    labels = {
        column: {tag[2:] for tag in _values(rows, column) if _marks_span(tag)} for column in tags
    }
    # Chunks and word boundaries cover most tokens. They are read only if there is nothing else.
    dense = [c for c in tags if 2 * _values(rows, c).count("O") <= len(rows)]
    return [c for c in tags if not (c in dense and labels[c] <= _CHUNKS | {""})] or tags


def _sentences(lines: Iterable[str]) -> list[list[Row]]:
    """The rows of each sentence, without those that may be comments if there are others."""
    sentences: list[list[Row]] = [[]]
    doubtful: list[Row] = []
    for line in lines:
        if is_break(line) or line.startswith(DOCSTART):
            sentences.append([])
        elif line.startswith("#") and not sentences[-1]:
            doubtful.append(split_row(line))
        else:
            sentences[-1].append(split_row(line))
    return [sentence for sentence in sentences if sentence] or [doubtful]


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _values(rows: Iterable[Row], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row)]


def _marks_span(value: str) -> bool:
    return value != "O" and is_tag(value)


def _tag_columns(rows: Sequence[Row], width: int) -> list[int]:
    """The columns that are mostly tags. Their other values are faults, for the reader to cite."""
    columns = []
    for column in range(1, width):
        values = Counter(value for value in _values(rows, column) if value not in PLACEHOLDERS)
        tagged = sum(times for value, times in values.items() if is_tag(value))
        if tagged and 2 * tagged >= values.total():
            columns.append(column)
    return columns


def _is_indexed(rows: Sequence[Row]) -> bool:
    """Whether the first column counts the tokens in the second."""
    numbers = [int(row[0]) for row in rows if row[0].isdecimal() and len(row[0]) < 10]
    steps = sum(after in (before + 1, 0, 1) for before, after in pairwise([0, *numbers]))
    tokens_follow = not all(map(is_tag, _values(rows, 1)))
    return tokens_follow and steps > 0.9 * len(rows)
