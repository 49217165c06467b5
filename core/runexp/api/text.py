"""The two ends of a model that need no torch: text to arrays, and scores to spans."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The text of each position. One that opens a word has a space before it, as BPE expects.
Pieces = Sequence[str]
# A span that was not chosen is kept for votes from this probability up.
NEAR_MISS = 0.05
# The labels to ask a text for, each with the relations to ask of the spans that are found.
Schema = Mapping[str, "Schema"]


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
    # The (start, end) of each position after the prompt, in the text. Training does without.
    offsets: Sequence[tuple[int, int]]
    # None for unlabelled text.
    targets: Sequence[Target] | None = None
    # How many of the first pieces are a prompt, and not the record's text.
    prompt: int = 0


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


class PromptDecoder(Decoder):
    """For a head that reads a text once for each label, after a prompt that asks for it.

    Its targets and guesses all have the label 0. `reachable` and `decode` see the text's positions
    alone. The head's `forward` gets a third argument, which marks those of the prompt.
    """

    # runexp sets it, from the training data or from the user.
    schema: Schema

    @abstractmethod
    def prompt(self, label: str, subject: str | None) -> str:
        """The words that ask for a label, or for that relation of a subject's mention."""

    @abstractmethod
    def negatives(self, positives: int) -> int:
        """The most prompts without an answer to train a text on in one epoch."""


class ClassDecoder(Decoder):
    """For a head whose spans are classes of the whole text. Each window is taught all of them.

    `decode` gets the pooled logits, and the start and end of its guesses are not read. The head
    gives exactly one class unless `nested`, which its constructor may set.
    """

    @abstractmethod
    def pool(self, logits: Sequence[NDArray[Any]], lengths: Sequence[int]) -> NDArray[Any]:
        """One text's logits, from those of its windows and their numbers of positions."""
