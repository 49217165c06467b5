"""What a file-format plugin provides, and what it is given."""

from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

from runexp.data.records import Example
from runexp.data.source import Source


class Format(Protocol):
    """Reads one family of files. A module with these names will do."""

    def detect(self, source: Source) -> float:
        """From 0 to 1, how surely the content is in this format. The surest format reads it."""

    def read(self, source: Source) -> Iterator[Example]:
        """Stream the records, each with its `line`, or raise `source.error(...)`.

        A record whose id is empty is given its position.
        """


@runtime_checkable
class Writer(Protocol):
    """What a format adds if it can also be written.

    It is given spans that have a subject only if it sets `WRITES_RELATIONS = True`.
    """

    def write(self, examples: Iterable[Example], scheme: str) -> Iterator[str]:
        """Stream the file's text. A span that the format cannot hold raises InputError."""
