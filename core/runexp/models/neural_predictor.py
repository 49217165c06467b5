"""Predicting with a neural model, whose scores come from torch or from ONNX Runtime."""

import sys
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from runexp.logs import log
from runexp.models.base import Predictor, before_batch, chunks
from runexp.models.calibration import DIGITS, Calibration
from runexp.models.splitting import Splitter
from runexp.records import Example, Span, name_mentions
from runexp.text.decoders import Decoder
from runexp.text.edges import find_untidy, tidy_spans
from runexp.text.lines import find_segments
from runexp.text.merging import resolve_conflicts
from runexp.text.schemas import Schema
from runexp.text.span_table import Array, SpanTable, merge_guesses
from runexp.text.windows import Query, Window, Windower

# The forward pass: from a batch of windows to (logits, transitions).
Scorer = Callable[[Sequence[Window]], tuple[Array, Array | None]]
# A query, with the index of its text.
Asked = tuple[int, Query]

BATCH_POSITIONS = 1024
# The highest score in a text that is unlike the training text.
UNFAMILIAR_SCORE = 0.5


@dataclass
class NeuralPredictor(Predictor):
    """Cuts texts into windows, scores them, decodes spans, and calibrates the spans' scores."""

    windower: Windower
    decoder: Decoder
    scorer: Scorer
    batch_positions: int = BATCH_POSITIONS
    calibration: Calibration | None = None
    most_padding: int = sys.maxsize
    is_light: bool = False

    def __post_init__(self) -> None:
        self.labels, self.nested = self.decoder.labels, self.decoder.nested
        if self.decoder.task == "classes":
            self.output_kind = "classes"
        elif any(getattr(self.decoder, "schema", {}).values()):
            self.output_kind = "relations"
        if self.calibration:
            self.score_floor = self.calibration.floor
        self._splitter = Splitter(None, self.batch_positions, attrgetter("size"), self.most_padding)

    def with_schema(self, schema: Schema) -> "NeuralPredictor":
        decoder = self.decoder.with_schema(schema)
        for clash in self.windower.check_prompts(decoder.label_prompts()):
            log.warning("%s, so they get the same answers", clash)
        return replace(self, decoder=decoder)

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        table = self._find(examples)
        if self.output_kind != "classes":
            stray = self.windower.statistics.stray if self.windower.statistics else ""
            untidy = find_untidy([example.text for example in examples], table, stray)
            table = table.revise(examples, untidy, partial(tidy_spans, stray=stray))
        if self.calibration:
            table = self.calibration.apply_to_table(table, examples, self.nested)
        return table.attach(examples)

    def _find(self, examples: Sequence[Example]) -> SpanTable:
        """Find entities, and then query each new span for its relations until none are left."""
        tables, ask = [], self.decoder.queries
        asked = [(at, query) for at, example in enumerate(examples) for query in ask(example.text)]
        while asked:
            parts = chunks(asked, lambda pair: len(examples[pair[0]].text))
            answers, counts = zip(*(self._answer(examples, part) for part in parts), strict=True)
            table, windows = SpanTable.join(answers), np.sum(counts, 0)
            table = replace(table, score=table.score.round(DIGITS))
            if not self.nested and windows.max() > 1:
                conflicting = table.conflicting_texts()
                table = table.revise(examples, conflicting[windows[conflicting] > 1], _flattened)
            tables.append(table)
            found = table[table.chosen & self.decoder.gives_relations]
            subjects = zip(found.text.tolist(), found.spans(), strict=True)
            asked = [(at, query) for at, span in subjects for query in ask(examples[at].text, span)]
        return SpanTable.join(tables)

    def _answer(self, examples: Sequence[Example], asked: Sequence[Asked]) -> tuple[SpanTable, Any]:
        """The queries' spans, and the number of windows that each text took."""
        # Subjects with the same text have the same prompt, which is scored only once.
        keys = [(at, query.prompt) for at, query in asked]
        distinct = dict(zip(keys, asked, strict=True))
        windows = {key: self.windower.cut(examples[at], q) for key, (at, q) in distinct.items()}
        results = iter(self._read([*chain.from_iterable(windows.values())]))
        read = {key: [*islice(results, len(cut))] for key, cut in windows.items()}
        cuts, readings = [windows[key] for key in keys], [read[key] for key in keys]
        texts = np.array([at for at, _ in asked])
        counts = np.bincount(texts, list(map(len, cuts)), len(examples))
        if self.decoder.merges_by_itself:
            find, each = self.decoder.find_spans, zip(asked, cuts, readings, strict=True)
            found = ((at, *f) for (at, q), *rest in each for f in find(examples[at].text, q, *rest))
            return SpanTable.of(found), counts
        query, start, end, label, score, chosen = merge_guesses(cuts, [*chain(*readings)])
        labels, _, subjects = zip(*(query for _, query in asked), strict=True)
        first_label = np.cumsum([0, *map(len, labels)])[query]
        label = np.fromiter(chain.from_iterable(labels), object)[first_label + label]
        subject = np.fromiter(subjects, object)[query]
        return SpanTable(texts[query], start, end, score, chosen, label, subject), counts

    def _read(self, windows: Sequence[Window]) -> list[Any]:
        """Score the windows in batches of similar length, and decode each batch's scores."""

        def read_batch(indices: list[int]) -> Iterable[Any]:
            before_batch.get()()
            batch = [windows[index] for index in indices]
            return self.decoder.read_batch(batch, *self.scorer(batch))

        return self._splitter.apply(read_batch, windows)

    def cap_unfamiliar(self, examples: Sequence[Example]) -> Sequence[Example]:
        # A network's confidence means little in such text, and dev has none to calibrate it on.
        if (statistics := self.windower.statistics) is None:
            return examples
        capped = list(examples)
        for at, example in enumerate(examples):
            text = example.text if example.spans or example.candidates else ""
            segments = find_segments(text, statistics) if text else ()
            if unfamiliar := [(a, b) for a, b in segments if not statistics.is_familiar(text[a:b])]:
                capped[at] = _capped(example, unfamiliar)
        return capped


def _flattened(example: Example) -> Example:
    """Settle the overlaps between the spans of different windows."""
    ranked = sorted(example.spans or (), key=lambda s: (len(s.path), -(s.score or 0), s.key))
    kept, displaced = resolve_conflicts(ranked, nested=False)
    return example.with_spans(tuple(kept), (*example.candidates, *displaced))


def _capped(example: Example, segments: Sequence[tuple[int, int]]) -> Example:
    def capped(span: Span) -> Span:
        start, end = segments[bisect(segments, span.start, key=itemgetter(0)) - 1]
        if not start <= span.start < end:
            return span
        return replace(span, score=min(span.score or 0, UNFAMILIAR_SCORE))

    spans, candidates = map(capped, example.spans or ()), map(capped, example.candidates)
    return name_mentions(replace(example, spans=tuple(spans), candidates=tuple(candidates)))
