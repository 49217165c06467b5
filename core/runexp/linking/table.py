"""Reading a link table: its ids, names, labels and parents."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from runexp.api.registry import installed
from runexp.errors import InputError, suggest
from runexp.io.formats import detect_format
from runexp.io.json_text import json_values, show
from runexp.io.options import NO_FIELD, SETTING, ReadOptions
from runexp.io.source import Source

# The keys of a JSON table are taken from this many records.
SAMPLE_RECORDS = 10_000

_NUMBER = re.compile(r"(\d+)(\.0+)?")


class ColumnNames(NamedTuple):
    """The user's names for the columns. None means the usual name, and "none" no such column."""

    id: str | None = None
    name: str | None = None
    label: str | None = None
    parent: str | None = None


@dataclass
class LinkTable:
    """The table's entries, and all their names. An entry is one id, and is known by its index."""

    # For each entry: its id, its first name, its label and its parent entry.
    ids: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    parents: list[int | None] = field(default_factory=list)
    # For each name, its entry.
    names: list[str] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)

    def ancestors(self, entry: int) -> Iterator[int]:
        """The entry's parent, then that one's parent, and so on."""
        parent = self.parents[entry]
        while parent is not None:
            yield parent
            parent = self.parents[parent]

    def level(self, entry: int) -> str | int:
        """The entry's label in lower case or, in a table with no labels, its depth."""
        return self.labels[entry].lower() or len(list(self.ancestors(entry)))

    def find(self, identity: str) -> Sequence[int]:
        """The entries with this id or, if there are none, with the same number: 7.0 finds 007."""
        return self._by_id.get(identity) or self._by_number.get(_number(identity), ())

    @cached_property
    def _by_id(self) -> dict[str, tuple[int, ...]]:
        return _positions(self.ids)

    @cached_property
    def _by_number(self) -> dict[str, tuple[int, ...]]:
        return _positions(list(map(_number, self.ids)))


def _positions(keys: Sequence[str]) -> dict[str, tuple[int, ...]]:
    positions: dict[str, tuple[int, ...]] = {}
    for at, key in enumerate(keys):
        positions[key] = (*positions.get(key, ()), at)
    return positions


def _number(identity: str) -> str:
    return match[1].lstrip("0") if (match := _NUMBER.fullmatch(identity)) else identity


def read_link_table(
    path: Path, columns: ColumnNames, options: ReadOptions
) -> tuple[LinkTable, list[tuple[int, str]]]:
    """The table, and the level and text of each note that reading it gave."""
    fields = {"text_field": columns.name or "name", "id_field": columns.id or "id"}
    source = Source(path, options.model_copy(update=fields))
    try:
        table = _build(source, _rows(source, columns))
    except InputError as error:
        raise InputError(_reworded(str(error))) from error
    return table, [(level, _reworded(note)) for level, note in source.report()]


def _reworded(message: str) -> str:
    """Name the flags of the link table, where a reader named those of the texts."""

    def flag(setting: re.Match[str]) -> str:
        if setting["key"] == "text_field":
            return "--name-column"
        return f"--table-option {setting['key']}={setting['value'] or '...'}"

    return SETTING.sub(flag, message).replace("column of the text", "column of the names")


def _rows(source: Source, columns: ColumnNames) -> Iterator[tuple[int, list[str]]]:
    """Each row's number, from 1, and its id, name, label and parent."""
    formats = installed().formats()
    name = source.options.format or detect_format(source, formats)
    if name in ("json", "jsonl"):
        sample = islice(_objects(source), SAMPLE_RECORDS)
        header: Sequence[str] = list(dict.fromkeys(key for record in sample for key in record))
        rows: Iterator[Sequence[Any]] = (list(map(r.get, header)) for r in _objects(source))
    else:
        reader = formats[name if hasattr(formats.get(name), "read_table") else "csv"]
        if not (table := reader.read_table(source)):  # type: ignore[attr-defined]
            raise source.error(None, "the names are not plain text. Give each name its own row.")
        header, rows = table.names, table.rows()
    places = [_column(source, header, *pair) for pair in columns._asdict().items()]
    for number, row in enumerate(rows, 1):
        cells = ["" if at is None or not row else _cell(source, number, row[at]) for at in places]
        if any(cells):
            yield number, cells


def _objects(source: Source) -> Iterator[Mapping[str, Any]]:
    for line, value in json_values(source):
        if not isinstance(value, dict):
            raise source.error(line, 'write each row as in {"id": "33", "name": "Port Elm"}.')
        yield value


def _column(source: Source, header: Sequence[str], role: str, given: str | None) -> int | None:
    is_optional, wanted = role in ("label", "parent"), given or role
    found = [at for at, name in enumerate(header) if name.strip().lower() == wanted.lower()]
    if is_optional and (given == NO_FIELD or not (given or found)):
        return None
    if len(found) != 1:
        raise source.error(
            None,
            f'the table has {"several columns" if found else "no column"} "{wanted}". Name the '
            f"column of the {role}s with --{role}-column. {suggest(wanted, filter(None, header))}",
        )
    return found[0]


def _cell(source: Source, number: int, value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict):
        raise source.error(None, f"row {number} holds {show(value)}. Give each value its own row.")
    # pandas makes floats of a column of whole numbers that has a gap, and NaN of the gap.
    if isinstance(value, float) and (value.is_integer() or value != value):
        return str(int(value)) if value == value else ""
    return "" if value is None else str(value)


def _build(source: Source, rows: Iterator[tuple[int, list[str]]]) -> LinkTable:
    """A row with no label or parent takes those of its id's other rows."""
    table = LinkTable()
    first_entries: dict[str, int] = {}
    # Each label may number its rows from 1, so an id with another label is another entry.
    later_entries: dict[tuple[str, str], int] = {}
    parents: dict[int, str] = {}
    spellings: dict[str, str] = {}
    nameless = []
    for number, (identity, name, label, parent) in rows:
        if not identity:
            raise source.error(None, f"row {number} ({show(name)}) has no id. Give it one.")
        label = spellings.setdefault(label.lower(), label)
        entry = first_entries.setdefault(identity, len(table.ids))
        if label and entry < len(table.ids) and table.labels[entry] not in ("", label):
            entry = later_entries.setdefault((identity, label), len(table.ids))
        if entry == len(table.ids):
            table.ids.append(identity)
            table.titles.append(name)
            table.labels.append(label)
        table.titles[entry] = table.titles[entry] or name
        table.labels[entry] = table.labels[entry] or label
        if parent and parents.setdefault(entry, parent) != parent:
            raise source.error(
                None,
                f'row {number} gives the id "{identity}" the parent "{parent}", and an earlier row '
                f'"{parents[entry]}". Keep one, or ignore parents with --parent-column none.',
            )
        if name:
            table.names.append(name)
            table.entries.append(entry)
        else:
            nameless.append(identity)
    if not table.names:
        raise source.error(None, "the table has no row with an id and a name. Give one that has.")
    if nameless:
        note = f"rows with no name: {len(nameless):,}, such as those of {show(nameless[:3])}"
        source.note(f"{note}. No mention can match them", warn=True)
    if any(table.labels) and not all(table.labels):
        raise source.error(
            None,
            f'the id "{table.ids[table.labels.index("")]}" has no label, though others have. '
            "Give it one, or ignore labels with --label-column none.",
        )
    _set_parents(source, table, parents)
    return table


def _set_parents(source: Source, table: LinkTable, parents: Mapping[int, str]) -> None:
    table.parents = [None] * len(table.ids)
    missing: dict[str, None] = {}
    for entry, identity in parents.items():
        found = table.find(identity)
        # Some tables mark a root by making it its own parent.
        others = [other for other in found if other != entry]
        if len(others) > 1:
            raise source.error(
                None,
                f'the parent "{identity}" of the id "{table.ids[entry]}" fits several rows. '
                "Give each of those its own id.",
            )
        if others and entry in table.ancestors(others[0]):
            raise source.error(
                None,
                f'the parents are circular: the id "{table.ids[entry]}" has the parent '
                f'"{identity}", which lies under it. Correct one of them.',
            )
        table.parents[entry] = others[0] if others else None
        if not found:
            missing[identity] = None
    if missing:
        source.note(
            f"parents that are no id of the table: {len(missing):,}, such as "
            f"{show(list(missing)[:3])}. Their rows are taken to have no parent",
            warn=True,
        )
