"""A neural model: an encoder and a head, whose scores come from torch or from ONNX Runtime."""

import sys
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from runexp.api.components import EncoderChoice, HeadChoice
from runexp.api.specs import resolve
from runexp.logs import log
from runexp.models.base import Predictor, before_batch, chunks
from runexp.models.calibration import DIGITS, Calibration
from runexp.models.description import Description
from runexp.models.integrity import DESCRIPTION
from runexp.models.splitting import Splitter
from runexp.records import Example, Span, Task, name_mentions
from runexp.text.decoders import Decoder
from runexp.text.edges import tidy_spans
from runexp.text.lines import find_segments
from runexp.text.merging import in_reading_order, resolve_conflicts
from runexp.text.normalising import Normalisation
from runexp.text.positions import PositionRule
from runexp.text.schemas import Schema
from runexp.text.windows import Query, TextRule, Window, Windower

if TYPE_CHECKING:
    from numpy.typing import NDArray


# The forward pass: from a batch of windows to (logits, transitions).
Scorer = Callable[[Sequence[Window]], "tuple[NDArray[Any], NDArray[Any] | None]"]

BATCH_POSITIONS = 1024
TOKENS_IN_POSITION = 4
# The highest score in a text that is unlike the training text.
UNFAMILIAR_SCORE = 0.5


class SingleModel(Description):
    """An encoder, its head and their preprocessing. `loading` opens it on its runtime."""

    runtime: Literal["torch", "onnx"] = "torch"
    encoder: EncoderChoice
    # None after pretraining, which saves only an encoder.
    head: HeadChoice | None = None
    task: Task | None = None
    labels: tuple[str, ...] = ()
    # The `Schema` that a relation head looks for.
    asks: dict[str, Any] = Field(default_factory=dict)
    nested: bool = False
    positions: PositionRule
    normalise: tuple[Normalisation, ...] = ()
    # Whether it reads a text's plain form: see `text.folding`.
    fold_unicode: bool = False
    fold_case: bool = False
    max_length: int | None = None
    calibration: Calibration | None = None
    # Whether its weights are those of a Hugging Face token classifier.
    published: bool = False

    def is_published(self, folder: Path) -> bool:
        """Whether the folder has Hugging Face's layout, and not runexp's."""
        return self.published and not (folder / DESCRIPTION).exists()

    @property
    def rule(self) -> TextRule:
        return TextRule(self.positions, self.normalise, self.fold_unicode, self.fold_case)

    @property
    def single_label(self) -> bool:
        """Whether it gives each text exactly one class."""
        return self.task == "classes" and not self.nested

    def decoder(self) -> Decoder:
        assert self.head is not None
        decoder = resolve(self.head.spec.decoder)(self.head.options, self.labels, self.nested)
        if self.asks:
            decoder.schema = self.asks
        return decoder


@dataclass
class NeuralPredictor(Predictor):
    """Cuts texts into windows, scores them, decodes spans, and calibrates the spans' scores."""

    windower: Windower
    decoder: Decoder
    scorer: Scorer
    batch_positions: int = BATCH_POSITIONS
    calibration: Calibration | None = None
    most_padding: int = sys.maxsize

    def __post_init__(self) -> None:
        self.labels, self.nested = self.decoder.labels, self.decoder.nested
        if self.decoder.task == "classes":
            self.output_kind = "classes"
        elif any(getattr(self.decoder, "schema", {}).values()):
            self.output_kind = "relations"
        if self.calibration:
            self.score_floor = self.calibration.floor
        self._splitter = Splitter(None, self.batch_positions, self._size, self.most_padding)

    def _size(self, window: Window) -> int:
        """Memory use depends on subword tokens, and one position, such as a URL, can have 100."""
        tokens = sum(map(self.windower.tokenizer.cost, window.pieces))
        return max(len(window.pieces), tokens // TOKENS_IN_POSITION)

    def with_schema(self, schema: Schema) -> "NeuralPredictor":
        decoder = self.decoder.with_schema(schema)
        for clash in self.windower.check_prompts(decoder.label_prompts()):
            log.warning("%s, so they get the same answers", clash)
        return replace(self, decoder=decoder)

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        """Find entities, and then query each new span for its relations until none are left."""
        spans: list[list[Span]] = [[] for _ in examples]
        candidates: list[list[Span]] = [[] for _ in examples]
        subjects: Sequence[tuple[int, Span | None]] = [(at, None) for at in range(len(examples))]
        while subjects:
            queries = (
                (at, query)
                for at, subject in subjects
                for query in self.decoder.queries(examples[at].text, subject)
            )
            found: dict[int, list[Span]] = defaultdict(list)
            windows: Counter[int] = Counter()
            for at, window_count, answers in self._answer(examples, queries):
                windows[at] += window_count
                for s, chosen in answers:
                    span = Span(s.start, s.end, s.label, round(s.score or 0, DIGITS), s.subject)
                    (found[at] if chosen else candidates[at]).append(span)
            for at in found:
                if windows[at] > 1 and not self.nested:
                    ranked = sorted(found[at], key=lambda s: (len(s.path), -(s.score or 0), s.key))
                    found[at], displaced = resolve_conflicts(ranked, nested=False)
                    candidates[at] += displaced
                spans[at] += found[at]
            subjects = [(at, span) for at in found for span in found[at]]
        predicted = [
            example.with_spans(in_reading_order(chosen), in_reading_order(rejected))
            for example, chosen, rejected in zip(examples, spans, candidates, strict=True)
        ]
        if self.output_kind != "classes":
            stray = self.windower.statistics.stray if self.windower.statistics else ""
            predicted = [tidy_spans(example, stray) for example in predicted]
        if self.calibration is None:
            return predicted
        return [self.calibration.apply(example, self.nested) for example in predicted]

    def cap_unfamiliar(self, example: Example) -> Example:
        # A network's confidence means little in such text, and dev has none to calibrate it on.
        text, statistics = example.text, self.windower.statistics
        if statistics is None or not (example.spans or example.candidates):
            return example
        segments = find_segments(text, statistics)
        is_familiar = [statistics.is_familiar(text[start:end]) for start, end in segments]
        if all(is_familiar):
            return example

        def capped(span: Span) -> Span:
            if is_familiar[bisect(segments, span.start, key=itemgetter(0)) - 1]:
                return span
            return replace(span, score=min(span.score or 0, UNFAMILIAR_SCORE))

        spans, candidates = map(capped, example.spans or ()), map(capped, example.candidates)
        return name_mentions(replace(example, spans=tuple(spans), candidates=tuple(candidates)))

    def _answer(
        self, examples: Sequence[Example], queries: Iterator[tuple[int, Query]]
    ) -> Iterator[tuple[int, int, Iterable[tuple[Span, bool]]]]:
        """For each query: its example's index, its number of windows, and its (span, chosen)s."""
        for chunk in chunks(queries, lambda item: len(examples[item[0]].text)):
            # Subjects with the same text have the same prompt, which is scored only once.
            distinct = {(at, query.prompt): query for at, query in chunk}
            windows = {key: self.windower.cut(examples[key[0]], q) for key, q in distinct.items()}
            results = iter(self._decode([window for cut in windows.values() for window in cut]))
            decoded = {key: [next(results) for _ in cut] for key, cut in windows.items()}
            for at, query in chunk:
                key, text = (at, query.prompt), examples[at].text
                answers = self.decoder.find_spans(text, query, windows[key], decoded[key])
                yield at, len(windows[key]), answers

    def _decode(self, windows: Sequence[Window]) -> list[Any]:
        """Score the windows in batches of similar length, and decode each window's scores."""

        def decode_batch(indices: list[int]) -> Iterator[Any]:
            before_batch.get()()
            batch = [windows[index] for index in indices]
            logits, transitions = self.scorer(batch)
            for window, row in zip(batch, logits, strict=True):
                yield self.decoder.read_window(row[window.prompt : len(window.pieces)], transitions)

        return self._splitter.apply(decode_batch, windows)
