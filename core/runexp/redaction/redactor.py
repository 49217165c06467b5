"""`Redactor`: a model, a threshold and stand-ins, applied to a stream of documents."""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import TypeVar

from runexp.errors import InputError, suggest
from runexp.models.calibration import check_score
from runexp.prediction.model import Model
from runexp.records import Example
from runexp.redaction.fitting import find_fit, predict_widely
from runexp.redaction.masks import LOWEST, Mask, StandIns, find_masks, removals

STYLES = ("label", "number")

_T = TypeVar("_T")


class Redactor:
    def __init__(self, model: Model, style: str, threshold: float | None) -> None:
        if style not in STYLES:
            raise InputError(f'spans cannot be replaced with "{style}". {suggest(style, STYLES)}')
        if model.predictor.output_kind == "classes":
            raise InputError("this model classifies whole texts. Give one that finds spans.")
        threshold = model.overrides.get("threshold") if threshold is None else threshold
        check_score("the threshold", threshold)
        if threshold is not None and threshold < LOWEST:
            raise InputError(
                f"the threshold is {threshold:g}, but models leave out the spans that score under "
                f"{LOWEST}. Give that or more."
            )
        self.model, self.stand_ins = model, StandIns(numbered=style == "number")
        self.fit = find_fit(model, threshold)

    def find(
        self, documents: Iterable[tuple[_T, list[Example]]]
    ) -> Iterator[tuple[_T, list[list[Mask]]]]:
        """For each (item, texts of one document), yield the item and each text's masks.

        The model reads the texts that have no `spans`. The others lose those spans, and repeats.
        """
        ahead, behind = tee(documents)
        unread = (example for _, texts in ahead for example in texts if example.spans is None)
        predicted = predict_widely(self.model.predictor, unread)
        for item, texts in behind:
            texts = [next(predicted) if example.spans is None else example for example in texts]
            least = self.fit.threshold
            yield item, [[m for m in masks if m.score >= least] for masks in find_masks(texts)]
        # A model may log a summary when its stream ends.
        next(predicted, None)

    def replace(self, text: str, masks: Iterable[Mask]) -> str:
        return self.stand_ins.replace(text, removals(text, masks, self.fit.threshold))
