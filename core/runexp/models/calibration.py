"""Calibrating span scores into probabilities, and applying thresholds to them.

The method is beta calibration: Kull, Silva Filho and Flach, AISTATS 2017.
"""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from runexp.api.specs import Options
from runexp.errors import InputError
from runexp.evaluation.scoring import judged, score
from runexp.logs import log
from runexp.records import Example, Span, SpanKey
from runexp.text.merging import NEAR_MISS, in_reading_order, near_miss_floor, resolve_conflicts

if TYPE_CHECKING:
    from runexp.text.span_table import SpanTable

# (a, b, c): a score p becomes the sigmoid of a ln p - b ln(1 - p) + c.
Curve = tuple[float, float, float]
IDENTITY: Curve = (1.0, 1.0, 0.0)
# L2 regularisation towards the identity, so that a few spans cannot move the curve far.
RIDGE = 0.2
DIGITS = 5
_EDGE = 10.0**-DIGITS / 2


class Calibration(Options):
    """A monotonic curve for the scores of entities or classes, and one for relations."""

    spans: Curve = IDENTITY
    relations: Curve = IDENTITY
    # Spans are kept if their calibrated score reaches this. None keeps the decoder's choice.
    threshold: float | None = None

    @property
    def floor(self) -> float:
        """The calibrated score of the least likely span that a decoder reports."""
        span = Span(0, 1, "any", NEAR_MISS)
        return max(self._rescored(s).score or 0 for s in (span, replace(span, subject=span)))

    def apply(self, example: Example, nested: bool) -> Example:
        spans = list(map(self._rescored, example.spans or ()))
        near = list(map(self._rescored, example.candidates))
        if self.threshold is not None:
            spans, near = _choose([*spans, *near], self.threshold, nested)
        near = [span for span in near if (span.score or 0) >= near_miss_floor.get()]
        return replace(example, spans=in_reading_order(spans), candidates=in_reading_order(near))

    def apply_to_table(
        self, table: "SpanTable", examples: Sequence[Example], nested: bool
    ) -> "SpanTable":
        """`apply`, for the spans of a whole batch."""
        import numpy as np

        p = table.score.clip(_EDGE, 1 - _EDGE)
        mapped = (_map(curve, p, np) for curve in (self.relations, self.spans))
        table = replace(table, score=np.where(table.is_relation, *mapped).round(DIGITS))
        if self.threshold is not None:
            table = replace(table, chosen=table.score >= self.threshold)
            choose = partial(at_threshold, threshold=self.threshold, nested=nested)
            table = table.revise(examples, table.conflicting_texts(), choose)
        return table[table.chosen | (table.score >= near_miss_floor.get())]

    def _rescored(self, span: Span) -> Span:
        mapped = _map(self.relations if span.subject else self.spans, _clipped(span))
        score, link, details = round(mapped, DIGITS), span.link, span.link_details
        return Span(span.start, span.end, span.label, score, span.subject, link, details)


def _clipped(span: Span) -> float:
    return min(max(span.score or 0, _EDGE), 1 - _EDGE)


def _map(curve: Curve, p: Any, maths: Any = math) -> Any:
    """With NumPy as `maths`, `p` may be an array."""
    a, b, c = curve
    return (1 + maths.tanh((a * maths.log(p) - b * maths.log1p(-p) + c) / 2)) / 2


def check_score(name: str, value: Any) -> None:
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    if value is not None and not (is_number and 0 <= value <= 1):
        raise InputError(f"{name} is {value!r}. Give a score from 0 to 1, such as 0.8.")


def check_threshold(threshold: float | None, floor: float = NEAR_MISS) -> None:
    """`floor` is the score under which this model may have left spans out."""
    check_score("the threshold", threshold)
    if threshold is not None and threshold < NEAR_MISS:
        raise InputError(
            f"the threshold is {threshold:g}, but models leave out the spans that score under "
            f"{NEAR_MISS}, so it would find no more than {NEAR_MISS} does. Give that or more."
        )
    if threshold is not None and threshold < floor:
        note = "this model leaves out spans that score under %.3g, so a threshold of %g adds none"
        log.warning(note, floor, threshold)


def at_threshold(example: Example, threshold: float, nested: bool) -> Example:
    """Keep the spans that reach `threshold`. A candidate never displaces a chosen span."""
    every = [*(example.spans or ()), *example.candidates]
    spans, near = _choose(every, threshold, nested, {span.key for span in example.candidates})
    return replace(example, spans=in_reading_order(spans), candidates=in_reading_order(near))


def _choose(
    spans: Sequence[Span], threshold: float, nested: bool, last: Container[SpanKey] = ()
) -> tuple[list[Span], list[Span]]:
    """The kept and the rejected spans. In a conflict, those in `last` rank below all others."""
    likely = (span for span in spans if (span.score or 0) >= threshold)
    ranked = sorted(likely, key=lambda s: (len(s.path), s.key in last, -(s.score or 0), s.key))
    kept: dict[SpanKey, Span] = {}
    for span in resolve_conflicts(ranked, nested)[0]:
        if span.subject is None or span.subject.key in kept:
            kept[span.key] = span
    return list(kept.values()), [span for span in spans if span.key not in kept]


def fit_curves(gold: Sequence[Example], predicted: Sequence[Example]) -> Calibration | None:
    """A calibration that changes only scores. None without gold or predicted spans."""
    outcomes = []
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key for span in truth.spans or ()}
        spans = (*(guess.spans or ()), *guess.candidates)
        # In a partial record, a span that is not marked may be right or wrong.
        known = () if truth.partial else judged(truth, spans)
        outcomes += [(span, span.key in true) for span in spans if span.key in known]
    if not outcomes or not any(example.spans for example in gold):
        return None
    return Calibration(
        spans=_fit(pair for pair in outcomes if pair[0].subject is None),
        relations=_fit(pair for pair in outcomes if pair[0].subject),
    )


def calibrate(
    gold: Sequence[Example], predicted: Sequence[Example], nested: bool, single_label: bool
) -> Calibration | None:
    """Fit curves and a threshold on held-out records. None without gold or predicted spans."""
    if (best := fit_curves(gold, predicted)) is None:
        return None
    # For calibrated scores, the optimal threshold is half the optimal F1: Lipton, Elkan and
    # Naryanaswamy, ECML 2014. Using that rule overfits less than a search would.
    best_f1 = f1 = score(gold, predicted).f1
    for _ in range(0 if single_label else 2):
        trial = best.model_copy(update={"threshold": round(max(f1 / 2, NEAR_MISS), 3)})
        f1 = score(gold, [trial.apply(example, nested) for example in predicted]).f1
        if f1 > best_f1:
            best, best_f1 = trial, f1
    return best


def _fit(outcomes: Iterable[tuple[Span, bool]]) -> Curve:
    # Imported here, since predicting needs neither.
    import numpy as np
    from scipy.optimize import minimize

    p, right = np.array([(_clipped(span), right) for span, right in outcomes]).reshape(-1, 2).T
    features = np.stack([np.log(p), -np.log1p(-p), np.ones_like(p)], 1)

    def loss(curve: np.ndarray) -> tuple[float, np.ndarray]:
        logits, offset = features @ curve, curve - IDENTITY
        value = (np.logaddexp(0, logits) - right * logits).sum() + RIDGE * offset @ offset
        return value, ((1 + np.tanh(logits / 2)) / 2 - right) @ features + 2 * RIDGE * offset

    bounds = [(0.01, None), (0.01, None), (None, None)]
    a, b, c = minimize(loss, IDENTITY, jac=True, bounds=bounds).x.round(4).tolist()
    return a, b, c
