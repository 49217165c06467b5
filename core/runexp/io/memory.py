"""In-memory data, which is saved to files so that it gets the same readers and checks."""

import json
import logging
import math
import re
from bisect import bisect
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import date
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from runexp.atomic import write_text
from runexp.digests import digest
from runexp.errors import InputError, suggest
from runexp.io.native import span_record, to_record
from runexp.io.options import SETTING
from runexp.logs import log
from runexp.records import SPLITS, Example, Span

_KINDS = "a path, a DataFrame or a list of records"
_LINE_END = re.compile(r"\r\n|[\r\n]")
_CSV_ROW = re.compile(r'(?:"[^"]*+"|[^"\r]++)*+\r\n')


class Arguments(ExitStack):
    """Saves the in-memory arguments of one Python call to files.

    Within its `with` block, errors and notes about those files name the argument and the row.
    The files are temporary, unless `results` is given: a manifest's files must last.
    """

    def __init__(self, results: Path | None = None) -> None:
        super().__init__()
        self._folder = results and results.resolve() / ".data"
        # For each file: its argument, and the first line and the index of each row.
        self._saved: dict[Path, tuple[str, list[int], list[Any]]] = {}

    def __enter__(self) -> Self:
        log.addFilter(self._reword_note)
        self.callback(log.removeFilter, self._reword_note)
        self.push(self._reword_error)
        return self

    def file(self, value: Any, argument: str, stem: str = "records") -> Path:
        """Return a path as it is. Save records to a file, and return its path."""
        if isinstance(value, str | Path):
            return Path(value)
        suffix, header, rows = _serialise(value, argument)
        self._folder = self._folder or Path(self.enter_context(TemporaryDirectory()))
        # Result tables show the parent folder's name, "memory", as the corpus's name.
        path = self._folder / digest(header + "".join(rows)) / "memory" / f"{stem}{suffix}"
        write_text(path, [header, *rows])
        lines = accumulate((len(_LINE_END.findall(row)) for row in (header, *rows)), initial=1)
        index = value.index if _is_frame(value) else range(len(rows))
        self._saved[path] = argument, list(lines)[1:-1], list(index)
        return path

    def files(self, values: Any, argument: str) -> list[Path]:
        """Like `file`, for a list. A single path, DataFrame or list of records also works."""
        values = [values] if isinstance(values, str | Path) or _is_frame(values) else list(values)
        if any(isinstance(value, Mapping | Example) for value in values):
            values = [values]
        return [self.file(value, f"{argument}[{at}]") for at, value in enumerate(values)]

    def splits(self, data: Any) -> Any:
        """The files of each split. A single DataFrame or list is the train split."""
        if isinstance(data, str | Path | None):
            return data
        if not isinstance(data, Mapping):
            return {"train": [self.file(data, "data", "train")]}
        if not data:
            raise InputError(f"`data` is an empty dict. Give it a train split: {_KINDS}.")
        for name in data.keys() - set(SPLITS):
            raise InputError(
                f'`data` has the key "{name}", which is no split. {suggest(str(name), SPLITS)} '
                "If the keys are columns, give a DataFrame."
            )
        return {n: [self.file(part, f'data["{n}"]', n).resolve()] for n, part in data.items()}

    def _reword_error(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, InputError):
            error.args = (self._reword(str(error)),)

    def _reword_note(self, record: logging.LogRecord) -> bool:
        if self._saved:
            record.msg, record.args = self._reword(record.getMessage()), ()
        return True

    def _reword(self, message: str) -> str:
        for path, (argument, lines, index) in self._saved.items():
            if str(path) in message:
                message = _name_rows(message, str(path), argument, lines, index)
                message = SETTING.sub(_as_option, message)
        return message


def _name_rows(message: str, path: str, argument: str, lines: list[int], index: list[Any]) -> str:
    def row(match: re.Match[str]) -> str:
        at = bisect(lines, int(match[1])) - 1
        return f"row {index[at]!r}" if at >= 0 else "its columns"

    message = re.sub(rf"{re.escape(path)}:(\d+)", lambda m: f"{argument}, {row(m)}", message)
    return re.sub(r"\bline (\d+)", row, message).replace(path, argument)


def _as_option(setting: re.Match[str]) -> str:
    return f"the option {setting['key']}" + (f'="{setting["value"]}"' if setting["value"] else "")


def _is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_csv")


def _serialise(records: Any, argument: str) -> tuple[str, str, list[str]]:
    """Return the file suffix, the header, and the text of each record."""
    if _is_frame(records):
        rows = records.to_dict("records")
        if rows and all(_is_cell(value) for row in rows for value in row.values()):
            # Only the table readers understand one span or one token on each row.
            text = records.convert_dtypes().to_csv(index=False, lineterminator="\r\n")
            header, *lines = _CSV_ROW.findall(text)
            return ".csv", header, lines
        records = rows
    if not isinstance(records, Iterable) or isinstance(records, Mapping | bytes):
        raise InputError(f"{argument} is {type(records).__name__}. Give {_KINDS}.")
    lines = []
    for number, record in enumerate(records):
        try:
            lines.append(json.dumps(_to_json({"text": record} if type(record) is str else record)))
        except TypeError as error:
            raise InputError(f"{argument}, row {number}: {error}. Make it plain data.") from error
    if not lines:
        raise InputError(f"{argument} has no records. Give some, or leave it out.")
    return ".jsonl", "", [f"{line}\n" for line in lines]


def _is_cell(value: Any) -> bool:
    return not isinstance(_to_json(value), list | dict)


def _to_json(value: Any) -> Any:
    """Convert to JSON types. NumPy's and pandas' missing values become None."""
    if isinstance(value, Example):
        return to_record(value)
    if isinstance(value, Span):
        return _to_json(span_record(value) | {"text": value.text})
    if isinstance(value, Mapping):
        return {str(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_json, value))
    if hasattr(value, "tolist"):
        return _to_json(value.tolist())
    if type(value).__name__ in ("NAType", "NaTType") or (
        type(value) is float and math.isnan(value)
    ):
        return None
    return value.isoformat() if isinstance(value, date) else value
