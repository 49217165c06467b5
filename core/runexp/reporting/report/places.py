"""A record's location in the user's files, such as "labelled.csv, row 11"."""

import csv
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from runexp.api.registry import installed
from runexp.errors import InputError
from runexp.evaluation.results import Run
from runexp.io.files import read_source
from runexp.io.folders import find_splits
from runexp.io.options import ReadOptions
from runexp.io.source import Source
from runexp.logs import log
from runexp.records import Example

# For each text in a file: the id and the place of each record that has it.
_Index = dict[str, list[tuple[str, str]]]


class Places:
    """Finds records by their text in the files as they are now, so a moved row is still found."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[Path, str], _Index] = {}

    def of(self, run: Run, split: str) -> Callable[[Example], str]:
        """A function that gives the location of a record of this split, or else its id."""
        try:
            indexes = [self._index(path, run) for path in _files(run, split)]
        except InputError as error:
            log.warning("the records of %s are named by id, not by row: %s", run.title, error)
            indexes = []

        def place(record: Example) -> str:
            # If ids collide across files, the corpus prefixes them with the file's number.
            found = {
                place: record.id in (name, f"{number}:{name}")
                for number, index in enumerate(indexes, 1)
                for name, place in index.get(record.text, ())
            }
            places = [place for place, has_id in found.items() if has_id] or list(found)
            return places[0] if len(places) == 1 else f"id {record.id}"

        return place

    def _index(self, path: Path, run: Run) -> _Index:
        options = ReadOptions(
            **{k: v for k, v in run.data.items() if k in ReadOptions.model_fields}
        )
        if (key := (path, options.model_dump_json())) not in self._indexes:
            index: _Index = defaultdict(list)
            for example, place in _with_places(Source(path, options)):
                index[example.text].append((example.id, f"{path.name}, {place}"))
            self._indexes[key] = index
        return self._indexes[key]


def _files(run: Run, split: str) -> list[Path]:
    """The split's files, or train's if it was held out of train. Empty if any is missing."""
    corpus = Path(run.data.get("corpus") or "")
    for name in ("train",) if split == "oof" else (split, "train"):
        files = [Path(file) for file in run.data.get(name) or ()]
        if not files and corpus.is_absolute() and corpus.is_dir():
            files = list(find_splits(corpus, [name], installed().formats()).get(name, ()))
        if files:
            # `.data` holds the records that were given in memory, whose ids are their positions.
            return files if all(f.is_file() and ".data" not in f.parts for f in files) else []
    return []


def _with_places(source: Source) -> Iterator[tuple[Example, str]]:
    examples = list(read_source(source, installed().formats()))
    rows, on_line = _rows(source, examples), Counter(example.line for example in examples)
    for position, example in enumerate(examples):
        if example.line in rows:
            place = f"row {rows[example.line]}"
        elif example.line and on_line[example.line] == 1:
            place = f"line {example.line}"
        else:
            place = f"record {position + 1}"
        yield example, place if example.id == str(position) else f"{place} (id {example.id})"


def _rows(source: Source, examples: list[Example]) -> dict[int, int]:
    """Map line numbers to spreadsheet rows. They differ if a CSV cell has several lines."""
    if "sheet" in source.findings:
        return {example.line: example.line for example in examples}
    if not (separator := source.findings.get("separator")):
        return {}
    lines = (line for _, line in source.lines(keep_ends=True))
    reader = csv.reader(lines, delimiter="\t" if separator == "tab" else separator[1])
    starts = [1, *(reader.line_num + 1 for _ in reader)]
    return {line: row for row, line in enumerate(starts, 1)}
