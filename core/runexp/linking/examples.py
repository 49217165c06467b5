"""Matching the links of the user's examples with the table's entries."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from runexp.errors import InputError, count
from runexp.io.json_text import show
from runexp.linking.catalogue import Names
from runexp.linking.ranking import Lookup
from runexp.linking.table import LinkTable
from runexp.linking.words import split_words
from runexp.logs import log
from runexp.records import Example, Span


class LinkedText(NamedTuple):
    """An example's lookups, and the right entry for each."""

    # The examples of one document are held out together in calibration.
    document: int
    lookups: Sequence[Lookup]
    # None if it is not known, and negative if it is not in the table.
    entries: Sequence[int | None]


class ExampleReader:
    """Numbers the documents of several files, and the ids that the table lacks."""

    def __init__(self, table: LinkTable, names: Names) -> None:
        self._table, self._names = table, names
        self._documents: dict[str, int] = {}
        self._absent: dict[str | None, int] = {}

    def read(
        self, file: Path, records: Iterable[tuple[Example, Sequence[int], Sequence[Lookup]]]
    ) -> list[LinkedText]:
        """A record comes with the indices of the spans that are looked up, and their lookups."""
        texts, links = [], []
        for example, places, lookups in records:
            spans = [(example.spans or ())[at] for at in places]
            if any(span.link for span in spans):
                entries = list(map(self._entry, spans, lookups))
                name = example.document or example.text
                document = self._documents.setdefault(name, len(self._documents))
                texts.append(LinkedText(document, lookups, entries))
                links += [span.link for span in spans if span.link]
        if not links:
            raise InputError(
                f"{file}: no span that would be looked up has a link. Give examples such as "
                '{"start": 0, "end": 3, "label": "city", "link": "33"}.'
            )
        lacking = [link for link in links if link in self._absent]
        sample = show(list(dict.fromkeys(lacking))[:3])
        if len(lacking) == len(links):
            raise InputError(
                f"{file}: none of its links, such as {sample}, is an id of the table, such as "
                f"{show(self._table.ids[:3])}. Check the table and --id-column."
            )
        if lacking:
            note = "%s: the table lacks the ids of %s, such as %s. They teach what gets no link."
            log.warning(note, file, count(len(lacking), "example"), sample)
        return texts

    def _entry(self, span: Span, lookup: Lookup) -> int | None:
        if span.link is None:
            # If the table has its very name, it was more likely passed over than found absent.
            if self._names.with_stem_of(split_words(lookup[1])):
                return None
        # PubTator and BRAT put the database before the id, as in MESH:D003920.
        elif found := self._table.find(span.link) or self._table.find(span.link.split(":")[-1]):
            return next((e for e in found if self._table.level(e) == span.label.lower()), found[0])
        return self._absent.setdefault(span.link, -1 - len(self._absent))
