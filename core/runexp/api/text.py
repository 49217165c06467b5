"""The two ends of a model that need no torch: text to arrays, and scores to spans."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The text of each position. One that opens a word has a space before it, as BPE expects.
Pieces = Sequence[str]
# A span that was not chosen is kept for votes from this probability up.
NEAR_MISS = 0.05


class Target(NamedTuple):
    """A span in a window's positions, with `end` exclusive and `label` an index."""

    start: int
    end: int
    label: int


class Guess(NamedTuple):
    """A decoded span with its probability. It is a near-miss unless `chosen`."""

    start: int
    end: int
    label: int
    score: float
    chosen: bool = True


@dataclass(frozen=True, slots=True)
class Window:
    """As much of one record as an encoder can read at once."""

    record: str
    pieces: Pieces
    # The (start, end) of each position in the record's text. Training does without.
    offsets: Sequence[tuple[int, int]]
    # None for unlabelled text.
    targets: Sequence[Target] | None = None


class Tokenizer(Protocol):
    @property
    def limit(self) -> int:
        """The greatest total `cost` of one window."""

    def cost(self, piece: str) -> int:
        """How many tokens a position takes, from 1 to a quarter of `limit`."""

    def knows(self, piece: str) -> bool:
        """Whether the vocabulary can tell this position from others."""

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        """The encoder's inputs, each shaped (batch, some length) and padded."""


class Decoder(ABC):
    """Turns a head's scores into spans, on NumPy arrays so that any runtime can share it."""

    def __init__(self, options: Any, labels: Sequence[str], nested: bool) -> None:
        self.options = options
        self.labels = labels
        self.nested = nested

    @abstractmethod
    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        """Those of one window's gold spans that this head could give, all at once."""

    @abstractmethod
    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        """The spans of one window. The first axis of `logits` is its positions, unpadded."""
