"""Decoders: a head's queries, its training targets, and how its scores become spans."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Self

from runexp.errors import InputError
from runexp.records import Example, Span, Task
from runexp.text.alignment import (
    Answers,
    Causes,
    Placed,
    answer_queries,
    place_classes,
    place_spans,
)
from runexp.text.merging import Guess
from runexp.text.schemas import Schema, labels_in
from runexp.text.windows import Query, Target, Window

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Decoder(ABC):
    """Turns a head's scores into spans, on NumPy arrays so that any runtime can share it.

    A subclass implements `reachable` and `decode`. The other methods' defaults suit a head that
    reads each window once, for all labels.
    """

    task: ClassVar[Task] = "spans"
    reads_prompts: ClassVar[bool] = False
    gives_relations: ClassVar[bool] = False
    # Set by runexp if `gives_relations`, from the training data or from the user.
    schema: Schema

    def __init__(self, options: Any, labels: Sequence[str], nested: bool) -> None:
        self.options = options
        self.labels = labels
        self.nested = nested

    @abstractmethod
    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        """The subset of one window's gold spans that this head could predict together."""

    @abstractmethod
    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        """The spans of one window. The first axis of `logits` is its positions, unpadded."""

    def explain_scores(self) -> str:
        """Describe the axes of `logits` and their order, in Markdown, for the model card."""
        return "The head's plugin says how `logits` is laid out."

    def queries(self, text: str, subject: Span | None = None) -> list[Query]:
        """A text's top-level queries or, given a `subject` span, the queries for its relations."""
        return [] if subject else [Query(tuple(self.labels))]

    def label_prompts(self, subject: str | None = None) -> list[str]:
        """The prompt for each label, if the head reads prompts."""
        return []

    def with_schema(self, schema: Schema) -> Self:
        """A copy that asks for the labels of `schema` in place of its own."""
        raise InputError(
            "a schema needs a head that reads prompts, such as `prompted`. This model can only "
            f"give its own labels ({', '.join(self.labels)}): leave the schema out."
        )

    def training_queries(self, example: Example, draw: str | None) -> list[tuple[Query, Answers]]:
        """The queries to train a record on, with their gold spans. `draw` seeds any sampling."""
        return answer_queries(example, self.queries)

    def place_targets(
        self, example: Example, windows: Sequence[Window], answers: Answers, causes: Causes
    ) -> list[Placed]:
        """Each window's targets. `causes` is updated with why each answer might be dropped."""
        return place_spans(windows, answers, causes)

    def window_weight(self, window: Window) -> int:
        """The window's contribution to the denominator of the step's loss."""
        return len(window.pieces)

    def read_window(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> Any:
        """Reduce one window's scores to the input of `merge_windows`."""
        return self.decode(logits, transitions)

    def read_batch(
        self, windows: Sequence[Window], logits: NDArray[Any], transitions: NDArray[Any] | None
    ) -> Sequence[Any]:
        """`read_window` for each row of a padded batch. Override it to decode them all at once.

        In place of a list of `Guess`, a reading may be an array with a row for each.
        """
        rows = zip(windows, logits, strict=True)
        return [self.read_window(row[w.prompt : len(w.pieces)], transitions) for w, row in rows]

    @property
    def merges_by_itself(self) -> bool:
        """Whether it overrides a method below. If not, a whole batch is merged at once."""
        kind = type(self)
        return (kind.merge_windows, kind.find_spans) != (Decoder.merge_windows, Decoder.find_spans)

    def merge_windows(
        self, text: str, windows: Sequence[Window], readings: Sequence[Any]
    ) -> Iterable[Guess]:
        """Combine the results of `read_window` into spans with character offsets."""
        # Imported here, so that listing plugins does not wait for NumPy.
        from runexp.text.span_table import merge_guesses

        return map(Guess, *(column.tolist() for column in merge_guesses([windows], readings)[1:]))

    def find_spans(
        self, text: str, query: Query, windows: Sequence[Window], readings: Sequence[Any]
    ) -> Iterable[tuple[Span, bool]]:
        """Yield (span, chosen) for a query. A span that is not chosen is a near-miss."""
        for start, end, label, score, chosen in self.merge_windows(text, windows, readings):
            yield Span(start, end, query.labels[label], score, query.subject), chosen


class PromptDecoder(Decoder):
    """For a head that reads a text once for each label, after a prompt that asks for it.

    Its targets and guesses all have the label 0. `reachable` and `decode` see the text's positions
    alone. The head's `forward` gets a third argument, which marks those of the prompt.
    """

    reads_prompts: ClassVar[bool] = True
    gives_relations: ClassVar[bool] = True

    @abstractmethod
    def prompt(self, label: str, subject: str | None) -> str:
        """The prompt for a label, or for a relation if `subject` gives the subject's text."""

    @abstractmethod
    def negatives(self, positives: int) -> int:
        """The maximum number of prompts without an answer to sample per text and epoch."""

    def queries(self, text: str, subject: Span | None = None) -> list[Query]:
        schema, mention = self.schema, None
        if subject:
            mention = text[subject.start : subject.end]
            subject = Span(subject.start, subject.end, subject.label, subject=subject.subject)
            for label in subject.path:
                schema = schema.get(label, {})
        return [Query((label,), self.prompt(label, mention), subject) for label in schema]

    def label_prompts(self, subject: str | None = None) -> list[str]:
        return [self.prompt(label, subject) for label in self.labels]

    def with_schema(self, schema: Schema) -> Self:
        decoder = copy(self)
        # The training data cannot say whether these labels overlap.
        decoder.schema, decoder.labels, decoder.nested = schema, sorted(labels_in(schema)), True
        return decoder

    def training_queries(self, example: Example, draw: str | None) -> list[tuple[Query, Answers]]:
        absent = [Query((), self.prompt(label, None)) for label in example.absent_labels]
        asked = answer_queries(example, self.queries, absent)
        positives = [(query, answers) for query, answers in asked if answers]
        if draw is None:
            return positives
        others = [(query, answers) for query, answers in asked if not answers]
        most = min(len(others), self.negatives(len(positives)))
        return positives + Random(draw).sample(others, most)


class ClassDecoder(Decoder):
    """For text classification, where a span covers the whole text. Each window gets all classes.

    `decode` gets the pooled logits, and the start and end of its guesses are not read. The head
    gives exactly one class unless `nested`, which its constructor may set.
    """

    task: ClassVar[Task] = "classes"

    @abstractmethod
    def pool(self, logits: Sequence[NDArray[Any]], lengths: Sequence[int]) -> NDArray[Any]:
        """One text's logits, from those of its windows and their numbers of positions."""

    def place_targets(
        self, example: Example, windows: Sequence[Window], answers: Answers, causes: Causes
    ) -> list[Placed]:
        return place_classes(example, windows, answers, causes)

    def window_weight(self, window: Window) -> int:
        return 1

    def read_window(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> Any:
        return logits

    def merge_windows(
        self, text: str, windows: Sequence[Window], readings: Sequence[Any]
    ) -> Iterable[Guess]:
        if not windows:
            return ()
        pooled = self.pool(readings, [len(window.pieces) for window in windows])
        return (guess._replace(start=0, end=len(text)) for guess in self.decode(pooled, None))
