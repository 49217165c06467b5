"""Parquet, with the label names that Hugging Face datasets store beside the rows."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from runexp.api import Example, InputError
from runexp.api.formats import Claim, Columns, Source, Table, cell_text, unused_names
from runexp_plugins.formats.records import Classes, Record, read_records
from runexp_plugins.formats.table.rows import text_column
from runexp_plugins.formats.tagging import name_of

BINARY = FOLDERS = True
EXTENSIONS = (".parquet",)

SIGNATURE = b"PAR1"
BATCH_ROWS = 256
GROUP_ROWS = 16_384
_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool", datetime: "timestamp[us]"}


def claim(source: Source) -> Claim | None:
    if source.path.is_dir():
        parts = _parts(source.path)
        return Claim.GRAMMAR if parts and all(p.suffix in EXTENSIONS for p in parts) else None
    with source.open() as file:
        start = file.read(len(SIGNATURE) + 1)
    # A text may start with those letters, but not with the control character after them.
    is_text = start[-1:] >= b" " or start[-1:].isspace()
    return Claim.GRAMMAR if start[:-1] == SIGNATURE and not is_text else None


def read(source: Source) -> Iterator[Example]:
    """Errors cite the row number, from 1, as the line."""
    if not source.path.is_dir():
        yield from read_records(source, _rows)
        return
    position = 0
    for path in _parts(source.path):
        for index, example in enumerate(read_records(source.member(path), _rows)):
            # Each part numbers its own rows from 0.
            yield replace(example, id=str(position)) if example.id == str(index) else example
            position += 1


@dataclass
class Arrow(Table):
    """A table backed by Arrow batches, so that its columns keep their types when written."""

    schema: Any
    batches: Callable[..., Iterator[Any]]

    def texts(self) -> Iterator[str]:
        batches = self.batches([self.names[self.text]])
        return (cell_text(value) for batch in batches for value in batch[0].to_pylist())


def read_table(source: Source) -> Table | None:
    parts = list(map(source.member, _parts(source.path))) if source.path.is_dir() else [source]
    schema, *others = (next(_batches(part, 1)) for part in parts)
    if any(not other.equals(schema) for other in others):
        raise source.error(None, "the parts have different columns. Give one part at a time.")

    def batches(columns: list[str] | None = None) -> Iterator[Any]:
        return (b for part in parts for b in islice(_batches(part, GROUP_ROWS, columns), 1, None))

    def rows() -> Iterator[Sequence[Any]]:
        columns = ([column.to_pylist() for column in batch.columns] for batch in batches())
        return (row for batch in columns for row in zip(*batch, strict=True))

    text = text_column(source, None, schema.names)
    if text is None or schema.types[text].num_fields:
        return None
    return Arrow(schema.names, text, rows, schema, batches)


def write_table(table: Table, columns: Columns, path: Path, suffix: str) -> None:
    import pyarrow
    from pyarrow import parquet

    table = table if isinstance(table, Arrow) else _to_arrow(table)
    schema, cells = table.schema, iter(columns.cells)
    for name, kind in columns.types.items():
        schema = schema.append(pyarrow.field(name, _TYPES[kind]))
    if columns.long:
        # pandas' record of the index would no longer fit the rows.
        schema = schema.remove_metadata()
    with parquet.ParquetWriter(path, schema) as out:
        for batch in table.batches():
            new = [(at, row) for at, rows in enumerate(islice(cells, len(batch))) for row in rows]
            if columns.long:
                batch = batch.take(pyarrow.array([at for at, _ in new], "int64"))
            added = [[row[at] for _, row in new] for at in range(len(columns.types))]
            out.write_batch(pyarrow.record_batch([*batch.columns, *added], schema=schema))
    # Exhaust the generator of cells, which logs its summary when it ends.
    next(cells, None)


def _to_arrow(table: Table) -> Arrow:
    """Convert a table to Arrow. A column of mixed types becomes a column of strings."""
    import pyarrow

    found: list[set[type]] = [set() for _ in table.names]
    for row in table.rows():
        for kinds, value in zip(found, row, strict=False):
            kinds.add(str if type(value) is int and abs(value) >= 2**53 else type(value))
    found = [kinds - {type(None)} - ({int} if float in kinds else set()) for kinds in found]
    chosen = [kinds.pop() if len(kinds) == 1 and kinds <= _TYPES.keys() else str for kinds in found]
    names = [name or str(at) for at, name in enumerate(table.names, 1)]
    names = names if len(set(names)) == len(names) else unused_names(names, ())
    schema = pyarrow.schema(zip(names, map(_TYPES.get, chosen), strict=True))

    def batches() -> Iterator[Any]:
        rows = (row or [None] * len(names) for row in table.rows())
        while batch := list(islice(rows, GROUP_ROWS)):
            cells = (
                [cell_text(cell) if kind is str and cell is not None else cell for cell in column]
                for kind, column in zip(chosen, zip(*batch, strict=True), strict=True)
            )
            yield pyarrow.record_batch(list(cells), schema=schema)

    return Arrow(names, table.text, table.rows, schema, batches)


def _parts(folder: Path) -> list[Path]:
    """The folder's files, without hidden ones and Spark's _SUCCESS."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_")))


def _batches(source: Source, size: int, columns: list[str] | None = None) -> Iterator[Any]:
    """The file's schema, and then its rows in batches."""
    import pyarrow
    from pyarrow import parquet

    unpacked = 0
    with source.open() as file:
        try:
            table = parquet.ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.metadata.num_row_groups))
            source.check_growth(sum(group.total_byte_size for group in groups))
            yield table.schema_arrow
            for batch in table.iter_batches(size, columns=columns, use_threads=False):
                source.check_growth(unpacked := unpacked + batch.nbytes)
                yield batch
        except InputError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise _damaged(source, error) from error


def _damaged(source: Source, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:200]
    return source.error(
        None, f"the Parquet file is damaged or cut short ({cause}). Fetch it again."
    )


def _rows(source: Source) -> Iterator[tuple[int, Record]]:
    batches = _batches(source, BATCH_ROWS)
    try:
        stored = json.loads((next(batches).metadata or {}).get(b"huggingface", "{}"))
        features = {} if source.options.label_names else _get(_get(stored, "info"), "features")
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield number, _record(source, number, row, features)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise _damaged(source, error) from error


def _record(source: Source, number: int, row: Record, features: Any) -> Record:
    record = {}
    for key, value in row.items():
        feature = _get(features, key)
        with source.error_context(number, f'under "{key}", '):
            record[key] = decoded = _decoded(value, feature)
        if _get(feature, "_type") == "ClassLabel" and decoded is not None:
            record[key] = Classes([decoded])
    # Drop the columns in which pandas stores a DataFrame's index.
    return {key: value for key, value in record.items() if not key.startswith("__index_level_")}


def _decoded(value: Any, feature: Any) -> Any:
    """Convert to JSON types, and replace the numbers of a ClassLabel with their names."""
    if isinstance(value, list | tuple):
        inner = feature[0] if isinstance(feature, list) and feature else _get(feature, "feature")
        items = [_decoded(item, inner or feature) for item in value]
        # A test split whose labels are withheld has -1 for each.
        return None if items and all(item is None for item in items) else items
    if isinstance(value, dict):
        # A Sequence of objects is stored as an object of lists.
        fields = _get(feature, "feature") if _get(feature, "_type") == "Sequence" else feature
        items = [(key, _decoded(item, _get(fields, key))) for key, item in value.items()]
        return {key: item for key, item in items if item is not None}
    if type(value) is int and isinstance(names := _get(feature, "names"), list):
        return None if value == -1 else name_of(value, list(map(str, names)))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
