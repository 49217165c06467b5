"""Indexed names, of a table or of linked examples, and the cache that keeps a table's on disk."""

import json
import os
import sys
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from runexp.atomic import replacing
from runexp.digests import digest, digest_path
from runexp.errors import InputError
from runexp.io.options import ReadOptions
from runexp.linking.index import NameIndex
from runexp.linking.table import ColumnNames, LinkTable, read_link_table
from runexp.linking.vocabulary import Vocabulary
from runexp.linking.words import Words, is_unspaced, join_words, split_words
from runexp.logs import log
from runexp.paths import cache_folder

# Raise this when the same table would be indexed differently.
VERSION = 2
KEPT_INDEXES = 10

_cached_words = lru_cache(1 << 16)(split_words)


class Query(NamedTuple):
    """A mention's words, and the number of the label whose names it may match."""

    words: Words
    label: int


@dataclass
class Names:
    """Names in the order of their index, with the entry of each."""

    names: list[str]
    entries: list[int]
    index: NameIndex
    vocabulary: Vocabulary

    @classmethod
    def build(
        cls,
        names: Sequence[str],
        entries: Sequence[int],
        queries: Sequence[Query],
        vocabulary: Vocabulary,
    ) -> Self:
        keys = [join_words(vocabulary.stem(query.words)) for query in queries]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        texts = [" ".join(vocabulary.stem(queries[at].words)) for at in order]
        labels = [queries[at].label for at in order]
        index = NameIndex.build([keys[at] for at in order], texts, labels)
        return cls([names[at] for at in order], [entries[at] for at in order], index, vocabulary)

    @cached_property
    def counts(self) -> Counter[int]:
        """Each entry's number of names."""
        return Counter(self.entries)

    def words(self, at: int) -> Words:
        return _cached_words(self.names[at])

    def with_stem_of(self, words: Words) -> list[int]:
        """The names, of any label, that equal the words if suffixes are ignored."""
        keys = dict.fromkeys([join_words(words), join_words(self.vocabulary.stem(words))])
        return [at for key in keys for at in self.index.exact(key)]

    def search(self, queries: Sequence[Query]) -> list[list[int]]:
        """For each query, the names with its stem and, unless those settle it, the nearest."""
        labels = self.index.arrays["labels"]
        found = [
            [at for at in self.with_stem_of(q.words) if labels[at] == q.label] for q in queries
        ]
        unsettled = [at for at, query in enumerate(queries) if not self._settles(query, found[at])]
        texts = [" ".join(self.vocabulary.stem(queries[at].words)) for at in unsettled]
        nearest = self.index.nearest(texts, [queries[at].label for at in unsettled])
        for at, names in zip(unsettled, nearest, strict=True):
            found[at] = list(dict.fromkeys([*found[at], *names]))
        return found

    def _settles(self, query: Query, found: Sequence[int]) -> bool:
        if not query.words or (found and is_unspaced(query.words[-1])):
            return True
        return any(self.words(at) == query.words for at in found)


def label_numbers(table: LinkTable) -> dict[str, int]:
    """A number for each label, in lower case. A table with no labels has only ""."""
    labels = dict.fromkeys(label.lower() for label in dict.fromkeys(table.labels))
    return {label: number for number, label in enumerate(labels)}


def open_table(path: Path, columns: ColumnNames, options: ReadOptions) -> tuple[LinkTable, Names]:
    """Read and index a table, or load what an earlier call cached for the same content."""
    key = digest([VERSION, digest_path(path), columns, options.model_dump()])
    file = cache_folder() / "links" / f"{key}.npz"
    try:
        table, names, notes = _load(file)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        table, notes = read_link_table(path, columns, options)
        names = _index(path, table)
        _save(file, table, names, notes)
    for level, note in notes:
        log.log(level, "%s: %s.", path, note)
    return table, names


def _index(path: Path, table: LinkTable) -> Names:
    numbers = label_numbers(table)
    words = [tuple(map(sys.intern, split_words(name))) for name in table.names]
    order = sorted(filter(words.__getitem__, range(len(words))), key=table.entries.__getitem__)
    if not order:
        raise InputError(f"{path}: no name has a letter or a digit. Check --name-column.")
    entries = [table.entries[at] for at in order]
    queries = [Query(words[at], numbers[table.labels[table.entries[at]].lower()]) for at in order]
    vocabulary = Vocabulary.learn([query.words for query in queries], entries, table.labels)
    names = Names.build([table.names[at] for at in order], entries, queries, vocabulary)
    table.names, table.entries = names.names, names.entries
    return names


def _save(file: Path, table: LinkTable, names: Names, notes: list[tuple[int, str]]) -> None:
    """Strings are stored as JSON, so that loading needs no pickle."""
    parts = {field.name: getattr(table, field.name) for field in fields(table)}
    parts |= {"keys": names.index.keys, "vocabulary": vars(names.vocabulary), "notes": notes}
    arrays: dict[str, Any] = {f"index.{name}": array for name, array in names.index.arrays.items()}
    for name, part in parts.items():
        arrays[name] = np.frombuffer(json.dumps(part, ensure_ascii=False).encode(), np.uint8)
    try:
        with replacing(file) as draft, draft.open("wb") as out:
            np.savez(out, **arrays)
        for old in sorted(file.parent.glob("*.npz"), key=os.path.getatime)[:-KEPT_INDEXES]:
            old.unlink(missing_ok=True)
    except OSError as error:
        note = "%s cannot be written (%s), so the table will be indexed again next time."
        log.info(note, file.parent, error.strerror)


def _load(file: Path) -> tuple[LinkTable, Names, list[tuple[int, str]]]:
    with file.open("rb") as opened, np.load(opened, allow_pickle=False) as stored:
        arrays = {n.removeprefix("index."): stored[n] for n in stored if n.startswith("index.")}
        parts = {n: json.loads(stored[n].tobytes()) for n in stored if not n.startswith("index.")}
    index, vocabulary = NameIndex(parts.pop("keys"), arrays), Vocabulary(**parts.pop("vocabulary"))
    notes, table = parts.pop("notes"), LinkTable(**parts)
    return table, Names(table.names, table.entries, index, vocabulary), notes
