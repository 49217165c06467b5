"""Reading lexicon entries, from a manifest or from files."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from runexp.errors import InputError
from runexp.io.files import read_source
from runexp.io.formats import Format
from runexp.io.options import NO_FIELD, InputFile, ReadOptions, setting
from runexp.io.source import Source
from runexp.io.tables import cell_text
from runexp.logs import quiet
from runexp.paths import locate

_UNREAD_FIELDS = ("spans_field", "class_field", "id_field")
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
                entries[label] += groups.get(label) or chain(*groups.values())
    return entries


def labels_in_table(file: Path, formats: Mapping[str, Format]) -> list[str]:
    """The values in the `label` column of a table of names, in their order."""
    source = InputFile(file=file)
    with quiet():
        groups = _read_file(source, _read_options("name", source, formats), formats)
    if "" in groups:
        row = f'"{groups[""][0]}" has no label' if len(groups) > 1 else "it has no `label` column"
        raise InputError(
            f"{file}: {row}. Give a table with a `label` and a `name` in each row, or name one "
            f"label for the whole file, as in --lexicon {file.stem}={file}."
        )
    return list(groups)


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
            cells = (v for key, v in example.extra.items() if key.strip().lower() == "label")
            label = cell_text(next(cells, None)).strip()
            # A field that holds a list is read as tokens.
            parts = example.tokens or [(0, len(example.text))]
            for entry in filter(str.strip, (example.text[start:end] for start, end in parts)):
                groups[label].append(entry)
        if not groups:
            raise source.error(None, "it holds no entries. Name their column as `text_field`.")
    if source.findings["format"] == "text" and not source.options.format:
        first = groups[""][0]
        source.note(f'it has no known header, so its first line is an entry too ("{first}")')
    # A lexicon's other columns are ignored on purpose, so do not report them.
    source.notes = Counter({note: n for note, n in source.notes.items() if "not read" not in note})
    source.log_notes()
    return dict(groups)


def _read_options(label: str, source: InputFile, formats: Mapping[str, Format]) -> ReadOptions:
    """Options for a lexicon file.

    Plain text has one entry on each line. In a table, the entries are in the column named after the
    label, else in `name`, else in the usual text column.
    """
    options = source.model_copy(update=dict.fromkeys(_UNREAD_FIELDS, NO_FIELD))
    if source.text_field or source.format:
        return options
    if Path(source.file.name.lower().removesuffix(".gz")).suffix in _PLAIN_TEXT:
        return options.model_copy(update={"format": "text"})
    for column in (label, "name"):
        trial = Source(source.file, options.model_copy(update={"text_field": column}))
        try:
            next(read_source(trial, formats))
        except InputError:
            continue  # Any other fault shows again when the file is read.
        if trial.findings["format"] != "text":
            return trial.options
    return options
