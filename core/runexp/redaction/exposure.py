"""Fitting the threshold of redaction on held-out records, and measuring what it leaves exposed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from runexp.errors import count
from runexp.evaluation.results import RECORD, Damaged, read_json, read_result
from runexp.records import Example
from runexp.redaction.masks import CHOSEN, Mask, find_masks, removals
from runexp.text.merging import NEAR_MISS

# The file in which an export carries its model's fitted threshold and exposure.
FITTED = "redaction.json"
# In order of preference. The first is used when there is nothing to fit on.
THRESHOLDS = (NEAR_MISS, 0.1, 0.2, 0.3, CHOSEN)
# A threshold may remove this share of the other characters, beyond what the chosen spans take.
MOST_EXTRA = 0.015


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


class Fit(BaseModel):
    """A threshold, and its exposure on records that did not fit it, if there are any."""

    threshold: float
    exposure: Exposure | None = None
    # Those records, in words, or else the reason why there are none.
    basis: str

    def describe(self) -> str:
        if self.exposure is None:
            return f"It cannot know how much is left exposed: {self.basis}."
        return f"On {self.basis}, it would have left {self.exposure.describe()}."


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
                marked = _offsets((s.start, s.end) for s in (*spans, *gold.unknown))
                total.other += len(text) - len(marked)
                total.other_removed += len(removed - marked)
        total.documents += 1
        total.exposed_entities += exposed
        total.exposed_documents += bool(exposed)
    return total


def _offsets(stretches: Iterable[tuple[int, int]]) -> set[int]:
    return {at for start, end in stretches for at in range(start, end)}


def fit_threshold(documents: Sequence[Labelled]) -> float:
    """The threshold that exposes fewest entities, among those that remove little else."""
    results = {threshold: measure(documents, threshold) for threshold in THRESHOLDS}
    most = results[CHOSEN].other_removed + MOST_EXTRA * results[CHOSEN].other
    allowed = (threshold for threshold in THRESHOLDS if results[threshold].other_removed <= most)
    return min(allowed, key=lambda threshold: results[threshold].exposed_entities)


def fit_model(folder: Path, threshold: float | None = None) -> Fit:
    """Fit on the dev split of the model's step, unless `threshold` is given, and measure on test.

    Without a test split, half of dev fits and the other half measures.
    """
    if folder.name != "model" or not (folder.parent / RECORD).is_file():
        return _read_fit(folder / FITTED, threshold)
    try:
        dev, test = (_held_out(folder.parent, split) for split in ("dev", "test"))
        kind = "synthetic " * read_result(folder.parent).run.corpus.synthetic
    except Damaged as error:
        return unknown(threshold, str(error).rstrip("."))
    basis = f"the model's {kind}{'test' if test else 'dev'} split"
    if not test and threshold is None:
        dev, test, basis = dev[1::2], dev[::2], f"half of {basis}"
    threshold = fit_threshold(dev) if threshold is None else threshold
    exposure = measure(test or dev, threshold)
    if not exposure.entities:
        return unknown(threshold, "the model's results have no labelled held-out texts")
    return Fit(threshold=threshold, exposure=exposure, basis=basis)


def unknown(threshold: float | None, reason: str) -> Fit:
    return Fit(threshold=THRESHOLDS[0] if threshold is None else threshold, basis=reason)


def _held_out(step: Path, split: str) -> list[Labelled]:
    """The split's documents, without the records that the model was trained on."""
    result = read_result(step)
    if split not in result.scores:
        return []
    pairs = zip(*result.records(split), strict=True)
    return list(with_masks(p for p in pairs if p[0].id not in result.scores[split].seen_ids))


def _read_fit(file: Path, threshold: float | None) -> Fit:
    if not file.is_file():
        return unknown(threshold, "the model comes with no held-out results")
    try:
        fit = Fit.model_validate(read_json(file))
    except ValidationError as error:
        raise Damaged(f"{file} is damaged. Export the model again.") from error
    if threshold in (None, fit.threshold):
        return fit
    return unknown(threshold, f"the export was measured only at a threshold of {fit.threshold:g}")
