"""Reading lexicon entries, from a manifest or from files."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from runexp.errors import InputError, some
from runexp.io.files import read_source
from runexp.io.formats import Format
from runexp.io.options import NO_FIELD, InputFile, ReadOptions, setting
from runexp.io.source import Source
from runexp.io.tables import cell_text
from runexp.logs import log, quiet
from runexp.paths import locate
from runexp.records import Example

_UNREAD_FIELDS = ("spans_field", "class_field", "id_field")
_FIRST_COLUMN = "1"
# The rows that show which column holds the entries.
_SAMPLED_ROWS = 100
_PLAIN_TEXT = (".txt", ".lst", ".dic", "")
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".txt", ".gz")


def _parse_source(value: Any) -> str | InputFile:
    if isinstance(value, dict):
        return InputFile.model_validate(value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f'should be an entry in quotes, or {{ file = "..." }}; not {value!r}.')
    if value.lower().endswith(_TABLES) and locate(value).is_file():
        raise ValueError(f'in a list, "{value}" would be an entry. Write {{ file = "{value}" }}.')
    return str(value)


def _listed(value: Any) -> Any:
    one = {"file": value} if isinstance(value, str) else value
    return [one] if isinstance(one, dict) else one


def _as_json(source: str | InputFile) -> Any:
    return source if isinstance(source, str) else source.model_dump(mode="json", exclude_unset=True)


Lexicon = Annotated[
    tuple[
        Annotated[str | InputFile, PlainValidator(_parse_source), PlainSerializer(_as_json)], ...
    ],
    Field(min_length=1),
    BeforeValidator(_listed),
]


def read_lexicons(
    lexicon: Mapping[str, Sequence[str | InputFile]], formats: Mapping[str, Format]
) -> dict[str, list[str]]:
    """Each label's entries. Of a table whose `label` column has the label, only those rows."""
    read = cache(lambda source, options: _read_file(source, options, formats))
    entries: dict[str, list[str]] = {label: [] for label in lexicon}
    for label, sources in lexicon.items():
        for source in sources:
            if isinstance(source, str):
                entries[label].append(source)
            else:
                groups = read(source, _read_options(label, source, formats))
                entries[label] += _entries_of(label, groups, source.file)
    return entries


def _entries_of(label: str, groups: Mapping[str, list[str]], file: Path) -> list[str]:
    """The rows with that label, or else all."""
    own = [key for key in groups if _folded(key) == _folded(label)]
    if not own and len(groups) > 1:
        note = "%s: no row has the label %s, so all are its entries. Their own labels are %s."
        log.warning(note, file, label, some([*filter(None, groups)], 8))
    return [entry for key in own or groups for entry in groups[key]]


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def labels_in_table(file: Path, formats: Mapping[str, Format]) -> list[str]:
    """The labels in a table of names, in their order, each in its commonest spelling."""
    source = InputFile(file=file)
    with quiet():
        groups = _read_file(source, _read_options("name", source, formats), formats)
    if "" in groups:
        row = f'"{groups[""][0]}" has no label' if len(groups) > 1 else "it has no `label` column"
        raise InputError(
            f"{file}: {row}. Give a table with a `label` and a `name` in each row, or name one "
            f"label for the whole file, as in --lexicon {file.stem}={file}."
        )
    spellings = {_folded(key): key for key in sorted(groups, key=lambda key: len(groups[key]))}
    return [key for key in groups if key in spellings.values()]


def _read_file(
    given: InputFile, options: ReadOptions, formats: Mapping[str, Format]
) -> dict[str, list[str]]:
    """The entries, by the value of their `label` column. Those without one are under ""."""
    source, groups = Source(given.file, options), defaultdict(list)
    with given.advising():
        for example in read_source(source, formats):
            if "\t" in example.text.strip() and source.findings["format"] == "text":
                cause = "it has a tab, as a table has. Give the entries' column with"
                raise source.error(example.line, f"{cause} {setting('text_field', '1')}.")
            label = _label_cell(example)
            if not example.text.strip() and any(map(cell_text, example.extra.values())):
                source.note("rows with no name, which give no entry", example.line)
            # A field that holds a list is read as tokens.
            parts = example.tokens or [(0, len(example.text))]
            for entry in filter(str.strip, (example.text[start:end] for start, end in parts)):
                groups[label].append(entry)
        if not groups:
            raise source.error(None, "it holds no entries. Name their column as `text_field`.")
    is_guessed = source.findings["format"] == "text" or options.text_field == _FIRST_COLUMN
    if is_guessed and not (given.text_field or given.format or _is_plain_text(given.file)):
        first = groups[""][0]
        source.note(f'it has no known header, so its first line is an entry too ("{first}")')
    # A lexicon's other columns are ignored on purpose, so do not report them.
    source.notes = Counter({note: n for note, n in source.notes.items() if "not read" not in note})
    source.log_notes()
    return dict(groups)


def _label_cell(row: Example) -> str:
    cells = (value for key, value in row.extra.items() if key.strip().lower() == "label")
    return cell_text(next(cells, None)).strip()


def _is_plain_text(file: Path) -> bool:
    return Path(file.name.lower().removesuffix(".gz")).suffix in _PLAIN_TEXT


def _read_options(label: str, source: InputFile, formats: Mapping[str, Format]) -> ReadOptions:
    """Options for a lexicon file.

    A table of `label` and `name` has the entries in `name`, and plain text has one on each line.
    Any other table has them in the column named after the label, else in `name`, else in the usual
    text column, else in its only one.
    """
    options = source.model_copy(update=dict.fromkeys(_UNREAD_FIELDS, NO_FIELD))
    if source.text_field or source.format:
        return options

    def column(name: str | None) -> ReadOptions:
        return options.model_copy(update={"text_field": name})

    def rows(name: str | None, most: int | None = _SAMPLED_ROWS) -> list[Example]:
        """No rows, if the file is no table with that column."""
        trial = Source(source.file, column(name))
        # Any other fault shows again when the file is read.
        with suppress(InputError):
            found = list(islice(read_source(trial, formats), most))
            return [] if trial.findings["format"] == "text" else found
        return []

    if any(map(_label_cell, rows("name"))):
        return column("name")
    if _is_plain_text(source.file):
        return options.model_copy(update={"format": "text"})
    # Without a header, a column of labels would seem to be named after the first one.
    if (own := rows(label)) and all(row.text != label for row in own):
        return column(label)
    for name in ("name", None):
        if rows(name):
            return column(name)
    first = rows(_FIRST_COLUMN, most=None)
    if first and not any(cell_text(cell) for row in first for cell in row.extra.values()):
        return column(_FIRST_COLUMN)
    if len(first) > 1 and first[0].extra:
        raise InputError(
            f"{source.file}: it has several columns, and none is called `name`. Put that word "
            "above the names, or in a manifest give their column as `text_field`."
        )
    return options
