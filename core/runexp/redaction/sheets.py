"""Redacting a table, whose rows are documents. The result is a new table of values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from runexp.errors import InputError, suggest
from runexp.io.mentions import BETWEEN_MENTIONS
from runexp.io.tables import Row, Table, cell_text
from runexp.logs import log
from runexp.records import Example, Span

# The start of a list or an object, in JSON or as Python prints it, that holds more than numbers.
_NESTED = re.compile(r"""\s*[\[{]\s*["'\[{(]""")


class SheetRow(NamedTuple):
    """The values to write, and an example for each. The model reads those with no `spans`."""

    # Equal for neighbouring rows that are parts of one document.
    document: Any
    values: Row
    cells: list[Example]


class Sheet:
    """A table's columns, by how each is treated. Columns are given by their indices."""

    def __init__(self, table: Table, labels: dict[str, str], searched: Sequence[str]) -> None:
        """`labels` has the label of each column of mentions, by its name in lower case."""
        self._table, names = table, list(table.names)
        for name in (name for name in searched if name not in names):
            raise InputError(f'the table has no column "{name}". {suggest(name, names)}')
        # The model reads these.
        self.searched = sorted({table.text, *(at for at, n in enumerate(names) if n in searched)})
        others = [at for at in range(len(names)) if at not in self.searched]
        plain = [name.strip().lower().removesuffix("_predicted") for name in names]
        self._document = plain.index("document") if "document" in plain else None
        # All that these hold is removed.
        self.mentions = {
            at: labels[n] for at, n in enumerate(plain) if n in labels and at in others
        }
        nested, self.rows = set(), 0
        for row in table.values():
            self.rows += 1
            nested |= {at for at in others if row and _NESTED.match(cell_text(row[at]))}
        # These are not written, as they may hold the text's tokens or spans in any spelling.
        self.dropped = sorted(nested - self.mentions.keys())
        self.written = [at for at in range(len(names)) if at not in self.dropped]
        # Only repeats of what was found in the row are removed from these.
        self.kept = [at for at in others if at in self.written and at not in self.mentions]

    def read(self) -> Iterator[SheetRow]:
        table, shared = self._table, self._document
        for number, (row, text) in enumerate(zip(table.values(), table.texts(), strict=True)):
            columns = self.written if row else []
            texts = [text if at == table.text else cell_text(row[at]) for at in columns]
            cells = [self._cell(str(number), *cell) for cell in zip(columns, texts, strict=True)]
            document = cell_text(row[shared]) if row and shared is not None else ""
            yield SheetRow(document or object(), [row[at] for at in columns], cells)

    def log_columns(self) -> None:
        def names(columns: Iterable[int]) -> str:
            return ", ".join(self._table.names[at] or f"column {at + 1}" for at in columns)

        if self.mentions:
            log.info("Replaced whole, as they are named for labels: %s.", names(self.mentions))
        if self.dropped:
            log.info("Left out, as lists or objects may quote the text: %s.", names(self.dropped))
        if self.kept:
            log.warning(
                "these columns are left as they were, except for what was found elsewhere in the "
                "row: %s. To have the model read one, give --column NAME.",
                names(self.kept),
            )

    def _cell(self, row: str, column: int, text: str) -> Example:
        if column in self.searched:
            return Example(row, text)
        spans, start = [], 0
        for mention in text.split(BETWEEN_MENTIONS) if column in self.mentions else ():
            if mention.strip():
                spans.append(Span(start, start + len(mention), self.mentions[column], 1.0))
            start += len(mention) + len(BETWEEN_MENTIONS)
        return Example(row, text, tuple(spans))
