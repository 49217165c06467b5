"""What redaction leaves exposed of labelled records, and the threshold that suits them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pydantic import BaseModel

from runexp.errors import count
from runexp.records import Example
from runexp.redaction.masks import CHOSEN, LOWEST, Mask, find_masks, removals
from runexp.text.merging import NEAR_MISS

# The threshold when there is nothing to fit it on.
DEFAULT = NEAR_MISS
# In order of preference, where they remove the same.
THRESHOLDS = (DEFAULT, 0.02, 0.01, 0.007, 0.005, 0.003, LOWEST, 0.1, 0.2, 0.3, CHOSEN)
# A threshold may remove this share of the other characters, beyond what the chosen spans take.
MOST_EXTRA = 0.012


class Exposure(BaseModel):
    """What redaction left of labelled records. An entity shows if a letter or digit of it does."""

    entities: int = 0
    exposed_entities: int = 0
    documents: int = 0
    exposed_documents: int = 0
    # The characters outside entities.
    other: int = 0
    other_removed: int = 0

    def describe(self) -> str:
        def share(part: int, whole: int, noun: str) -> str:
            return f"{part:,} of {count(whole, noun)} ({part / (whole or 1):.1%})"

        entities = share(self.exposed_entities, self.entities, "entity").replace("tys", "ties")
        other = f", and removed {self.other_removed / (self.other or 1):.1%} of the other text"
        return (
            f"{entities} exposed, wholly or in part, in "
            f"{share(self.exposed_documents, self.documents, 'document')}{other * bool(self.other)}"
        )


class Labelled(NamedTuple):
    """A document's gold records, and the masks of each."""

    gold: list[Example]
    masks: list[list[Mask]]


def with_masks(pairs: Iterable[tuple[Example, Example]]) -> Iterator[Labelled]:
    """Group (gold, predicted) pairs by document, and find their masks."""
    for _, group in groupby(pairs, lambda pair: pair[0].document or object()):
        gold, predicted = zip(*group, strict=True)
        yield Labelled(list(gold), find_masks(predicted))


def measure(documents: Iterable[Labelled], threshold: float) -> Exposure:
    total = Exposure()
    for document in documents:
        exposed = 0
        for gold, masks in zip(*document, strict=True):
            text, spans = gold.text, gold.spans or ()
            removed = _offsets(removal[:2] for removal in removals(text, masks, threshold))
            for span in spans:
                left = (text[at] for at in range(span.start, span.end) if at not in removed)
                exposed += any(map(str.isalnum, left))
            total.entities += len(spans)
            # In a partial record, any other character may belong to an entity.
            if not gold.partial:
                marked = _offsets([*(s.key[:2] for s in spans), *(u[:2] for u in gold.unknown)])
                total.other += len(text) - len(marked)
                total.other_removed += len(removed - marked)
        total.documents += 1
        total.exposed_entities += exposed
        total.exposed_documents += bool(exposed)
    return total


def _offsets(stretches: Iterable[tuple[int, int]]) -> set[int]:
    return {at for start, end in stretches for at in range(start, end)}


def fit_threshold(documents: Sequence[Labelled]) -> float:
    """The threshold that removes most, among those that remove little of the other text."""
    results = {threshold: measure(documents, threshold) for threshold in THRESHOLDS}
    if not results[CHOSEN].other:
        return DEFAULT
    most = results[CHOSEN].other_removed + MOST_EXTRA * results[CHOSEN].other
    allowed = (threshold for threshold in THRESHOLDS if results[threshold].other_removed <= most)
    return min(allowed, key=lambda t: (results[t].exposed_entities, -results[t].other_removed))
