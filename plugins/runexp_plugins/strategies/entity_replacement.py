"""Dai and Adel, "An Analysis of Simple Data Augmentation for Named Entity Recognition", COLING
2020, where it is called mention replacement."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

from runexp.api import Example, Span, has_classes, replace_mentions
from runexp.api.nn import Strategy

log = logging.getLogger("runexp")


def replaceable(example: Example) -> list[Span]:
    """The spans that contain no other and cross none. Enclosing spans can simply be resized."""
    spans = example.spans or ()
    return [
        span
        for span in spans
        if span.subject is None
        and all(o.start <= span.start and span.end <= o.end for o in spans if o.overlaps(span))
    ]


def mentions_of(sources: Iterable[tuple[Example, Sequence[Span]]]) -> dict[str, list[str]]:
    """The texts of these spans, by label."""
    mentions = defaultdict(list)
    for example, spans in sources:
        for span in spans:
            mentions[span.label].append(example.text[span.start : span.end])
    return mentions


class EntityReplacement(Strategy):
    """Augments texts by swapping an entity for another of its label."""

    def examples(self, examples: Sequence[Example], epoch: int) -> Sequence[Example]:
        if has_classes(examples):
            log.warning("entity_replacement changes nothing: the texts have classes, not entities")
            return examples
        candidates = list(map(replaceable, examples))
        mentions = mentions_of(zip(examples, candidates, strict=True))
        rng = random.Random(f"entities {self.training.seed} {epoch}")
        changed = list(examples)
        for index, spans in enumerate(candidates):
            if spans and rng.random() < self.options.rate:
                span = rng.choice(spans)
                mention = rng.choice(mentions[span.label])
                changed[index] = replace_mentions(examples[index], {span: mention})
        return changed
