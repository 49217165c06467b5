"""Prediction: asking a model's queries, in batches by length."""

import logging
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

from runexp.api.registry import PluginFile
from runexp.errors import InputError
from runexp.highlighting import Examples
from runexp.models.calibration import DIGITS, Calibration, at_threshold, check_threshold
from runexp.models.splitting import Splitter
from runexp.prediction.columns import Finds, Layout, predict_frame
from runexp.records import Example, Span, name_mentions
from runexp.text.decoders import Decoder
from runexp.text.merging import NEAR_MISS, in_reading_order, resolve_conflicts
from runexp.text.schemas import Schema, parse_schema
from runexp.text.windows import Query, Window, Windower

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("runexp")


# Windows to (logits, transitions).
Scorer = Callable[[Sequence[Window]], tuple[NDArray[Any], NDArray[Any] | None]]

# How much text is held and sorted by length at a time.
CHUNK_CHARACTERS = 100_000
CHUNK_RECORDS = 8192
BATCH_POSITIONS = 1024
TOKENS_IN_POSITION = 4

# Called before each batch of windows, in every member of a vote. The server sets it in the thread
# of a long text, to let other requests run.
before_batch: ContextVar[Callable[[], None]] = ContextVar("before_batch", default=lambda: None)

_T = TypeVar("_T")


class Model(ABC):
    """A trained extractor or classifier, alone or a vote, as `runexp.load` returns it."""

    labels: Sequence[str]
    # The folder that `runexp.load` opened.
    path: Path | None = None
    _finds: Finds = "entities"
    # Whether its spans may lie within one another.
    _nested = False
    # Spans that score less may be left out.
    _score_floor = NEAR_MISS
    # What `runexp.load` was given.
    _threshold: float | None = None
    _plugin_files: Sequence[PluginFile] = ()
    _max_length: int | None = None
    _schema: Any = None

    def predict(
        self, texts: Iterable[str], *, schema: Any = None, threshold: float | None = None
    ) -> list[Example]:
        """An example for each text, in order, whose spans have a `score` and a `text`.

        A model that reads prompts takes a `schema` in place of its own labels: a list of names,
        or for relations a dict such as {"person": ["birthplace"]}. `threshold` keeps the spans
        from that score up, in place of those that the model would choose.
        """
        if isinstance(texts, str):
            raise InputError("predict takes a list of texts. For one text, pass [text].")
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError(
                f"predict takes a list of texts, and would read only the keys of a "
                f"{type(texts).__name__}. Pass one column or its values, or use `predict_frame`."
            )
        examples = map(_example, enumerate(texts))
        return Examples(self.stream(examples, schema=schema, threshold=threshold))

    def predict_frame(
        self,
        frame: "pd.DataFrame",
        text_field: Any = None,
        *,
        long: bool = False,
        scores: bool = False,
        review: float | None = None,
        schema: Any = None,
        threshold: float | None = None,
    ) -> "pd.DataFrame":
        """A new frame with the same rows, columns and index, and a column for each label.

        Several mentions are joined by " | ". `scores` adds each label's lowest score. `review`
        adds a column that flags the rows with no span, or with a decision less sure than that.
        `long` gives a row for each span instead. A name that is taken gets "_predicted".
        """
        model = self if schema is None else self._asking(parse_schema(schema))
        layout = Layout(model.labels, model._finds, scores, review, long)
        threshold = self._threshold if threshold is None else threshold
        return predict_frame(model, frame, text_field, layout, threshold=threshold)

    def stream(
        self, examples: Iterable[Example], *, schema: Any = None, threshold: float | None = None
    ) -> Iterator[Example]:
        """Each example with predicted spans in place of its own, in order, in bounded memory."""
        check_threshold(threshold, self._score_floor)
        threshold = self._threshold if threshold is None else threshold
        model = self if schema is None else self._asking(parse_schema(schema))
        chunks = _chunks(examples, lambda example: len(example.text))
        labelled = (example for chunk in chunks for example in model._label(chunk))
        if threshold is not None:
            labelled = (at_threshold(example, threshold, model._nested) for example in labelled)
        return map(name_mentions, labelled)

    def _samples(self) -> list[Example]:
        """A record for each label, for a tool's config. A relation's ends are not known here."""
        text, labels = "a" if self._finds == "classes" else "a b", self.labels
        own = () if self._finds == "relations" else labels
        return [Example(label, text, (Span(0, 1, label),)) for label in own]

    def __reduce__(self) -> tuple[Any, ...]:
        # The files' modules must be imported before any of their classes is unpickled.
        return _new, (type(self), self._plugin_files), vars(self)

    @abstractmethod
    def _label(self, examples: Sequence[Example]) -> Sequence[Example]: ...

    def _asking(self, schema: Schema) -> "Model":
        raise InputError("a schema needs a model that reads prompts. Leave the schema out.")


def _new(kind: type[Model], plugin_files: Sequence[PluginFile]) -> Model:
    for file in plugin_files:
        file.load()
    return kind.__new__(kind)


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

    windower: Windower
    decoder: Decoder
    scorer: Scorer
    batch_positions: int = BATCH_POSITIONS
    calibration: Calibration | None = None
    most_padding: int = sys.maxsize

    def __post_init__(self) -> None:
        self.labels, self._nested = self.decoder.labels, self.decoder.nested
        if self.decoder.task == "classes":
            self._finds = "classes"
        elif any(getattr(self.decoder, "schema", {}).values()):
            self._finds = "relations"
        if self.calibration:
            self._score_floor = self.calibration.floor
        self._splitter = Splitter(None, self.batch_positions, self._size, self.most_padding)

    def _size(self, window: Window) -> int:
        """Memory follows the tokens, and a position such as a URL can have a hundred."""
        tokens = sum(map(self.windower.tokenizer.cost, window.pieces))
        return max(len(window.pieces), tokens // TOKENS_IN_POSITION)

    def _asking(self, schema: Schema) -> "Predictor":
        decoder = self.decoder.with_schema(schema)
        for clash in self.windower.check_prompts(decoder.label_prompts()):
            log.warning("%s, so they get the same answers", clash)
        return replace(self, decoder=decoder)

    def _label(self, examples: Sequence[Example]) -> list[Example]:
        """In rounds: each span that is found may be the subject of further queries."""
        spans: list[list[Span]] = [[] for _ in examples]
        near: list[list[Span]] = [[] for _ in examples]
        subjects: Sequence[tuple[int, Span | None]] = [(at, None) for at in range(len(examples))]
        while subjects:
            ask = self.decoder.queries
            asked = ((at, q) for at, s in subjects for q in ask(examples[at].text, s))
            found: dict[int, list[Span]] = defaultdict(list)
            windows: Counter[int] = Counter()
            for at, read, answers in self._answers(examples, asked):
                windows[at] += read
                for s, chosen in answers:
                    span = Span(s.start, s.end, s.label, round(s.score or 0, DIGITS), s.subject)
                    (found[at] if chosen else near[at]).append(span)
            for at in found:
                if windows[at] > 1 and not self.decoder.nested:
                    ranked = sorted(found[at], key=lambda s: (len(s.path), -(s.score or 0), s.key))
                    found[at], displaced = resolve_conflicts(ranked, nested=False)
                    near[at] += displaced
                spans[at] += found[at]
            subjects = [(at, span) for at in found for span in found[at]]
        labelled = [
            replace(
                example,
                spans=in_reading_order(chosen),
                candidates=in_reading_order(others),
                absent_labels=(),
            )
            for example, chosen, others in zip(examples, spans, near, strict=True)
        ]
        if self.calibration is None:
            return labelled
        return [self.calibration.apply(example, self.decoder.nested) for example in labelled]

    def _answers(
        self, examples: Sequence[Example], asked: Iterator[tuple[int, Query]]
    ) -> Iterator[tuple[int, int, Iterable[tuple[Span, bool]]]]:
        """For each query: its example's place, its number of windows, and what it found."""
        for part in _chunks(asked, lambda item: len(examples[item[0]].text)):
            # Subjects with one mention have one prompt, which is read once.
            distinct = {(at, query.prompt): query for at, query in part}
            cut = {
                key: self.windower.cut(examples[key[0]], query) for key, query in distinct.items()
            }
            readings = iter(self._read([window for windows in cut.values() for window in windows]))
            read = {key: [next(readings) for _ in windows] for key, windows in cut.items()}
            for at, query in part:
                key, text = (at, query.prompt), examples[at].text
                yield at, len(cut[key]), self.decoder.find_spans(text, query, cut[key], read[key])

    def _read(self, windows: Sequence[Window]) -> list[Any]:
        """What the decoder reads in each window's scores."""

        def read(places: list[int]) -> Iterator[Any]:
            before_batch.get()()
            batch = [windows[place] for place in places]
            logits, transitions = self.scorer(batch)
            for window, row in zip(batch, logits, strict=True):
                yield self.decoder.read_window(row[window.prompt : len(window.pieces)], transitions)

        return self._splitter.apply(read, windows)
