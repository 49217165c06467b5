"""A plain text file as one document, with its own line ends."""

from collections.abc import Iterator

from runexp.api import Example
from runexp.api.formats import Claim, Source

DOCUMENTS = True
EXTENSIONS = (".txt",)


def claim(source: Source) -> Claim | None:
    """Nothing in a file says whether its lines are one text or many."""
    return None


def read(source: Source) -> Iterator[Example]:
    yield Example(source.path.name, source.text(), line=1)
