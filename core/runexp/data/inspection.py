"""`runexp inspect`: statistics and likely problems of a file or a folder."""

import logging
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

from runexp.data.completeness import labelled_rows
from runexp.errors import InputError
from runexp.io.files import read_source
from runexp.io.folders import find_splits
from runexp.io.formats import Format, folder_formats
from runexp.io.options import ReadOptions, setting
from runexp.io.source import Source
from runexp.logs import quiet
from runexp.records import SPLITS, Example, count_overlapping, is_nested, labels_of
from runexp.text.normalising import normalise
from runexp.text.positions import is_unspaced

Report = dict[str, Any]

# A longer record is probably many records whose separators were lost. If a file has only one
# record, the limits are a tenth of these.
MAX_TOKENS = 2000
MAX_CHARACTERS = 50_000


@dataclass(frozen=True)
class _File:
    """A file's records, or those of all the shards of a split."""

    sources: list[Source]
    examples: list[Example]
    places: list[str]
    # How many rows with no labels training would take as "empty", and as "unlabelled".
    blank_rows: Counter[str]


def inspect(
    path: Path, formats: Mapping[str, Format], options: ReadOptions | None = None
) -> Report:
    """A JSON-serialisable report. For a folder, "splits" holds a report for each split."""
    parts = _files_in(path, formats) if path.is_dir() else {"": [path]}
    files = {name: _read(paths, formats, options) for name, paths in parts.items()}
    if list(parts.values()) == [[path]]:
        [file] = files.values()
        return {**_describe(file), **_label_problems([file])}
    splits = {name: _describe(file) for name, file in files.items()}
    return {
        "path": str(path),
        "records": sum(split["records"] for split in splits.values()),
        "spans": sum(split["spans"] for split in splits.values()),
        "splits": splits,
        **_label_problems(list(files.values())),
        "labels_absent_from_train": _absent_from_train(files),
        "shared_texts": _shared_texts(files),
    }


def _files_in(folder: Path, formats: Mapping[str, Format]) -> dict[str, list[Path]]:
    """The folder's splits, or all its files if none is named for a split."""
    files = find_splits(folder, SPLITS, formats) or {
        entry.name: [entry]
        for entry in sorted(folder.iterdir())
        if not entry.name.startswith(".")
        and (folder_formats(Source(entry), formats) if entry.is_dir() else entry.is_file())
    }
    if not files:
        raise InputError(f"{folder}: the folder has no files. Name a file, or a folder of them.")
    return files


def _read(paths: list[Path], formats: Mapping[str, Format], options: ReadOptions | None) -> _File:
    file = _File([Source(path, options) for path in paths], [], [], Counter())
    for source in file.sources:
        path, is_folder = source.path, source.path.is_dir()
        examples = list(read_source(source, formats))
        file.blank_rows.update(_decide_blank_rows(examples, source))
        for example in examples:
            file.places.append(str(path / example.id) if is_folder else f"{path}:{example.line}")
            # Each shard numbers its records from 0.
            name = f"{path}:{example.id}" if len(paths) > 1 else example.id
            file.examples.append(replace(example, id=name))
    return file


def _decide_blank_rows(examples: list[Example], source: Source) -> dict[str, int]:
    """Count what training would make of the rows with no labels, and add a note that says it."""
    is_in_doubt = "blank_rows" in source.findings or source.options.blank_rows
    if not (is_in_doubt and any(example.spans for example in examples)):
        return {}
    try:
        with quiet():
            kept = labelled_rows(examples, source)
    except InputError as error:
        cause = str(error).removeprefix(f"{source.path}:").removesuffix(".")
        source.note(f"training would refuse line {cause}", warn=True)
        return {}
    empty = sum(not (e.spans or e.unknown or e.partial) for e in kept)
    counts = {"empty": empty, "unlabelled": len(examples) - len(kept)}
    for verdict, other in permutations(counts):
        if number := counts[verdict]:
            advice = f"If they are not, set {setting('blank_rows', other)}"
            source.note(f"rows with no labels, taken as {verdict}: {number:,}. {advice}")
    return counts


def _describe(file: _File) -> Report:
    examples = file.examples
    spans = [span for example in examples for span in example.spans or ()]
    notes = list(dict.fromkeys(note for source in file.sources for note in source.report()))
    notes += [(logging.WARNING, note) for note in _length_warnings(file)]
    return {
        "path": ", ".join(str(source.path) for source in file.sources),
        "encoding": None,
        "scheme": None,
        **file.sources[0].findings,
        "records": len(examples),
        "unlabelled": sum(example.spans is None for example in examples),
        "blank_rows": {key: file.blank_rows[key] for key in ("empty", "unlabelled")},
        "unknown": sum(bool(example.unknown) for example in examples),
        "partial": sum(bool(example.partial) for example in examples),
        "repeated_ids": len(examples) - len({example.id for example in examples}),
        "spans": len(spans),
        "relations": sum(span.subject is not None for span in spans),
        "labels": dict(Counter(span.label for span in spans).most_common()),
        "text_lengths": _min_median_max(len(example.text) for example in examples),
        "span_lengths": _min_median_max(span.end - span.start for span in spans),
        "overlapping_spans": sum(count_overlapping(e.spans or ()) for e in examples),
        "nested": is_nested(examples),
        "notes": [note for _, note in notes],
        "warnings": [note for level, note in notes if level >= logging.WARNING],
    }


def _length_warnings(file: _File) -> Iterator[str]:
    """A warning about the longest text, if it is so long that breaks may have been missed."""
    longest, place = max(zip(file.examples, file.places, strict=True), key=lambda p: len(p[0].text))
    scale = 10 if len(file.examples) == 1 else 1
    if scale * len(longest.tokens or ()) > MAX_TOKENS or scale * len(longest.text) > MAX_CHARACTERS:
        yield (
            f"the text at {place} has {len(longest.text):,} characters. If it is many texts, "
            "separate them: a file of tokens needs a blank line after each sentence, or a column "
            "of sentence ids"
        )


def _min_median_max(lengths: Iterable[int]) -> dict[str, int] | None:
    ordered = sorted(lengths)
    if not ordered:
        return None
    return {"min": ordered[0], "median": statistics.median_high(ordered), "max": ordered[-1]}


def _label_problems(files: Sequence[_File]) -> Report:
    spellings = defaultdict(list)
    for label in labels_of(example for file in files for example in file.examples):
        spellings[unicodedata.normalize("NFKC", label).strip().rstrip(".").casefold()].append(label)
    # For each text, the location of the first record with each distinct set of spans.
    labellings: dict[str, dict[frozenset[Any], str]] = defaultdict(dict)
    for file in files:
        for example, place in zip(file.examples, file.places, strict=True):
            if example.spans is not None:
                spans = frozenset(span.key for span in example.spans)
                labellings[example.text].setdefault(spans, place)
    return {
        "labels_differing_in_case": [group for group in spellings.values() if len(group) > 1],
        "conflicting_texts": [
            {"text": text, "places": list(places.values())}
            for text, places in labellings.items()
            if len(places) > 1
        ],
    }


def _absent_from_train(files: Mapping[str, _File]) -> dict[str, list[str]]:
    if "train" not in files:
        return {}
    known = set(labels_of(files["train"].examples))
    absent = {name: sorted(set(labels_of(file.examples)) - known) for name, file in files.items()}
    return {name: labels for name, labels in absent.items() if labels}


def _shared_texts(files: Mapping[str, _File]) -> list[Report]:
    """For each pair of splits, how many records of the second have a text that is in the first."""
    exact = {name: [example.text for example in file.examples] for name, file in files.items()}
    masked = {name: [normalise(t, ("digits", "letters")) for t in exact[name]] for name in exact}
    # Masking letters leaves nothing of an English text but the lengths of its words.
    unspaced = is_unspaced(text for texts in exact.values() for text in texts[:1000])
    pairs = [
        {
            "splits": [first, second],
            "records": _count_among(exact[second], exact[first]),
            "when_masked": _count_among(masked[second], masked[first]) if unspaced else None,
        }
        for first, second in combinations(files, 2)
    ]
    return [pair for pair in pairs if pair["records"] or pair["when_masked"]]


def _count_among(texts: Iterable[str], others: Iterable[str]) -> int:
    return sum(map(set(others).__contains__, texts))
