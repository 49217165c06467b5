"""Dai and Adel, "An Analysis of Simple Data Augmentation for Named Entity Recognition", COLING
2020, where it is called mention replacement."""

import random
from collections import defaultdict
from collections.abc import Sequence

from runexp.api import Example, Span
from runexp.api.nn import Strategy


def _replaceable(example: Example) -> list[Span]:
    """The spans that hold no other and cross none. Those around them can simply stretch."""
    spans = example.spans or ()
    return [
        span
        for span in spans
        if all(o.start <= span.start and span.end <= o.end for o in spans if o.overlaps(span))
    ]


def _swap(example: Example, old: Span, mention: str) -> Example:
    growth = len(mention) - (old.end - old.start)

    def move(offset: int) -> int:
        return offset + growth if offset >= old.end else offset

    spans = tuple(Span(move(s.start), move(s.end), s.label) for s in example.spans or ())
    return Example(example.id, example.text[: old.start] + mention + example.text[old.end :], spans)


class EntityReplacement(Strategy):
    def examples(self, examples: Sequence[Example], epoch: int) -> Sequence[Example]:
        candidates = list(map(_replaceable, examples))
        mentions = defaultdict(list)
        for example, spans in zip(examples, candidates, strict=True):
            for span in spans:
                mentions[span.label].append(example.text[span.start : span.end])
        source = random.Random(f"entities {self.training.seed} {epoch}")
        changed = list(examples)
        for index, spans in enumerate(candidates):
            if spans and source.random() < self.options.rate:
                span = source.choice(spans)
                changed[index] = _swap(examples[index], span, source.choice(mentions[span.label]))
        return changed
