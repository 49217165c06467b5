"""Prediction: asking a model's queries, in batches by length."""

import logging
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from numpy.typing import NDArray

from runexp.api.text import ClassDecoder, Decoder, Guess, PromptDecoder, Schema, Window
from runexp.data.records import Example, Span
from runexp.errors import InputError
from runexp.exhaustion import is_out_of_memory
from runexp.inference.batching import Splitter
from runexp.inference.joining import disjoint, in_text
from runexp.inference.queries import Query, ask, labels_in, parse_schema
from runexp.inference.windows import Cutter

log = logging.getLogger("runexp")

# Windows to (logits, transitions).
Scorer = Callable[[Sequence[Window]], tuple[NDArray[Any], NDArray[Any] | None]]

# How much text is held and sorted by length at a time.
CHUNK_CHARACTERS = 100_000
CHUNK_RECORDS = 8192
BATCH_POSITIONS = 1024

_T = TypeVar("_T")


class Model(ABC):
    """What `runexp.load` returns."""

    labels: Sequence[str]

    def predict(self, texts: Iterable[str], *, schema: Any = None) -> list[Example]:
        """An example for each text, in order, whose spans have scores.

        A model that reads prompts takes a `schema` in place of its own labels: a list of names,
        or for relations a dict such as {"person": ["birthplace"]}.
        """
        if isinstance(texts, str):
            raise InputError("predict takes a list of texts. For one text, pass [text].")
        return list(self.stream(map(_example, enumerate(texts)), schema=schema))

    def stream(self, examples: Iterable[Example], *, schema: Any = None) -> Iterator[Example]:
        """Each example with predicted spans in place of its own, in order, in bounded memory."""
        model = self if schema is None else self._asking(parse_schema(schema))
        chunks = _chunks(examples, lambda example: len(example.text))
        return (example for chunk in chunks for example in model._label(chunk))

    @abstractmethod
    def _label(self, examples: Sequence[Example]) -> Sequence[Example]: ...

    @abstractmethod
    def _asking(self, schema: Schema) -> "Model": ...


def _chunks(items: Iterable[_T], characters: Callable[[_T], int]) -> Iterator[list[_T]]:
    chunk: list[_T] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += characters(item)
        if size >= CHUNK_CHARACTERS or len(chunk) >= CHUNK_RECORDS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _example(numbered: tuple[int, str]) -> Example:
    index, text = numbered
    if not isinstance(text, str):
        raise InputError(f"texts[{index}] is {text!r}, not a string. Remove or replace it.")
    return Example(str(index), text)


@dataclass
class Predictor(Model):
    """One encoder and head, on any runtime."""

    cutter: Cutter
    decoder: Decoder
    scorer: Scorer
    batch_positions: int = BATCH_POSITIONS

    def __post_init__(self) -> None:
        self.labels = self.decoder.labels
        self._splitter = Splitter(positions=self.batch_positions)

    def _asking(self, schema: Schema) -> "Predictor":
        if not isinstance(self.decoder, PromptDecoder):
            raise InputError(
                "a schema needs a head that reads prompts, such as `prompted`. This model can only "
                f"give its own labels ({', '.join(self.labels)}): leave the schema out."
            )
        decoder = copy(self.decoder)
        # The training data cannot say whether these labels overlap.
        decoder.schema, decoder.labels, decoder.nested = schema, sorted(labels_in(schema)), True
        for clash in self.cutter.check_prompts(decoder):
            log.warning("%s, so they get the same answers", clash)
        return replace(self, decoder=decoder)

    def _label(self, examples: Sequence[Example]) -> list[Example]:
        """In rounds: each span that is found may be the subject of further queries."""
        spans: list[list[Span]] = [[] for _ in examples]
        near: list[list[Span]] = [[] for _ in examples]
        subjects: Sequence[tuple[int, Span | None]] = [(at, None) for at in range(len(examples))]
        while subjects:
            asked = ((at, q) for at, s in subjects for q in ask(self.decoder, examples[at].text, s))
            found: dict[int, list[Span]] = defaultdict(list)
            windows: Counter[int] = Counter()
            for at, query, read, guesses in self._answers(examples, asked):
                windows[at] += read
                for start, end, label, score, chosen in guesses:
                    span = Span(start, end, query.labels[label], round(score, 5), query.subject)
                    (found[at] if chosen else near[at]).append(span)
            for at in found:
                if windows[at] > 1 and not self.decoder.nested:
                    found[at], displaced = disjoint(found[at])
                    near[at] += displaced
                spans[at] += found[at]
            prompted = isinstance(self.decoder, PromptDecoder)
            subjects = [(at, span) for at in found for span in found[at]] if prompted else ()
        return [
            replace(example, spans=_in_order(own), candidates=_in_order(others), absent_labels=())
            for example, own, others in zip(examples, spans, near, strict=True)
        ]

    def _answers(
        self, examples: Sequence[Example], asked: Iterator[tuple[int, Query]]
    ) -> Iterator[tuple[int, Query, int, Iterable[Guess]]]:
        """Each query, with its number of windows and its guesses in characters."""
        for part in _chunks(asked, lambda item: len(examples[item[0]].text)):
            # Subjects with one mention have one prompt, which is read once.
            distinct = {(at, query.prompt): query for at, query in part}
            cut = {key: self.cutter.cut(examples[key[0]], query) for key, query in distinct.items()}
            outputs = iter(self._read([window for own in cut.values() for window in own]))
            guesses = {
                key: list(self._join(examples[key[0]], own, [next(outputs) for _ in own]))
                for key, own in cut.items()
            }
            for at, query in part:
                yield at, query, len(cut[at, query.prompt]), guesses[at, query.prompt]

    def _join(
        self, example: Example, windows: Sequence[Window], read: list[Any]
    ) -> Iterable[Guess]:
        if not (windows and isinstance(self.decoder, ClassDecoder)):
            return in_text(windows, read)
        pooled = self.decoder.pool(read, [len(window.pieces) for window in windows])
        guesses = self.decoder.decode(pooled, None)
        return (guess._replace(start=0, end=len(example.text)) for guess in guesses)

    def _read(self, windows: Sequence[Window]) -> list[Any]:
        """Each window's guesses, or its logits where a text's windows are decoded together."""
        read: dict[int, Any] = {}
        pooled = isinstance(self.decoder, ClassDecoder)
        while waiting := [index for index in range(len(windows)) if index not in read]:
            for part in self._splitter.split(windows, waiting):
                batch = [windows[index] for index in part]
                try:
                    logits, transitions = self.scorer(batch)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self._splitter.shrink(batch)
                    log.warning("prediction ran out of memory, and goes on in smaller batches")
                    break
                for index, window, row in zip(part, batch, logits, strict=True):
                    own = row[window.prompt : len(window.pieces)]
                    read[index] = own if pooled else self.decoder.decode(own, transitions)
        return [read[index] for index in range(len(windows))]


def _in_order(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple(sorted(spans, key=lambda span: span.key))
