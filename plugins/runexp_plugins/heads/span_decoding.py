"""Decoding the scores of spans, laid out as (start, width - 1, class)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Decoder, Guess, Target, near_miss_floor
from runexp_plugins.heads.selection import Weighted, best_set, largest_compatible

_CELLS = (
    "`logits` is (batch, first position, width - 1, class). Ignore the spans that end past the "
    "text."
)


def inside_text(logits: NDArray[Any]) -> NDArray[np.bool_]:
    """(start, width - 1): which cells end within the text."""
    length, widths = logits.shape[:2]
    return np.arange(length)[:, None] + np.arange(widths) < length


def choose(
    cells: NDArray[Any], log_odds: NDArray[Any], probabilities: NDArray[Any], nested: bool
) -> list[Guess]:
    """Guesses from rows of (start, end, label): the likeliest compatible set, and near-misses."""
    rows = list(zip(cells.tolist(), log_odds.tolist(), probabilities.tolist(), strict=True))
    likely = [Weighted._make((*cell, odds)) for cell, odds, _ in rows if odds > 0]
    chosen = {span[:3] for span in best_set(likely, nested)}
    guesses = (Guess._make((*cell, score, tuple(cell) in chosen)) for cell, _, score in rows)
    floor = near_miss_floor.get()
    return [guess for guess in guesses if guess.chosen or guess.score >= floor]


class ExclusiveSpanDecoder(Decoder):
    """Maximises the joint probability of all cells' classes, over the sets that are allowed.

    Compared with "no entity" everywhere, a span adds its log odds against that class to the joint
    log probability. So the best set is the maximum-weight one, with those log odds as weights.
    """

    def explain_scores(self) -> str:
        return (
            f"{_CELLS} Along the last axis, 0 is no entity and k + 1 is label k. A softmax over it "
            "gives probabilities."
        )

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        cells = {t[:2]: t for t in targets if t.end - t.start <= self.options.max_width}
        return largest_compatible(list(cells.values()), self.nested)

    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        best, floor = logits[..., 1:].max(-1) - logits[..., 0], near_miss_floor.get()
        starts, widths = np.nonzero((best > np.log(floor)) & inside_text(logits))
        rows = logits[starts, widths].astype(np.float64)  # (cell, class)
        probabilities = np.exp(rows - rows.max(-1, keepdims=True))
        probabilities = (probabilities / probabilities.sum(-1, keepdims=True))[:, 1:]
        top = np.arange(len(self.labels)) == rows[:, 1:].argmax(-1)[:, None]
        cell, label = np.nonzero(top | (probabilities >= floor))
        # A cell has one class, so only its best label may be chosen.
        log_odds = np.where(top, rows[:, 1:] - rows[:, :1], -np.inf)[cell, label]
        found = np.stack([starts[cell], starts[cell] + widths[cell] + 1, label], -1)
        return choose(found, log_odds, probabilities[cell, label], self.nested)


class MultilabelSpanDecoder(Decoder):
    """Each logit is a span's independent log odds, which is its weight in the selection."""

    def explain_scores(self) -> str:
        return f"{_CELLS} Along the last axis, k is the log odds of label k."

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        narrow = [t for t in targets if t.end - t.start <= self.options.max_width]
        return largest_compatible(narrow, self.nested)

    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        floor = near_miss_floor.get()
        near = (logits >= np.log(floor / (1 - floor))) & inside_text(logits)[..., None]
        starts, widths, labels = np.nonzero(near)
        log_odds = logits[near].astype(np.float64)
        found = np.stack([starts, starts + widths + 1, labels], -1)
        return choose(found, log_odds, 1 / (1 + np.exp(-log_odds)), self.nested)
