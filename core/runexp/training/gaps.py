"""Training on incomplete gold, for any head and any loss.

A head scores what is true, and the gold shows what was marked. In a gap, a true span goes unmarked
with some probability. So the scores are turned into scores of what would be marked, and the loss
compares those with the gold as usual. Where that probability is 1, the loss has no gradient.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from runexp.api.nn import Head, Scores, on_host, upload
from runexp.text.windows import Window

# The log odds of a class that can never be marked. It is finite, so that no loss is NaN.
NEVER = -30.0


def marked_scores(
    scores: Scores, gold: Tensor, windows: Sequence[Window], head: Head, labels: int
) -> Scores:
    """The scores to give the loss. They are `scores` itself if no window has a gap."""
    # A single-label classifier trains only on texts whose class is known.
    if not any(w.gaps for w in windows) or (scores.kind == "classes" and scores.exclusive):
        return scores
    missing, marked = _missing(scores, windows, head, labels), on_host(gold)
    missing[marked > 0] = 0
    if scores.exclusive:
        missing[..., 0] = 1
    device = scores.logits.device
    if scores.kind == "chain":
        gold_tags = np.arange(missing.shape[-1]) == marked[..., None]
        agreement = np.where(marked[..., None] > 0, gold_tags, missing).astype(np.float32)
        return replace(scores, agreement=upload(agreement, device))
    mask = upload(on_host(scores.mask) & (missing < 1).any(-1), device)
    fold = _fold_softmax if scores.exclusive else _fold_sigmoid
    return replace(scores, logits=fold(scores.logits.float(), upload(missing, device)), mask=mask)


def _missing(scores: Scores, windows: Sequence[Window], head: Head, labels: int) -> NDArray[Any]:
    """Like the logits: the probability that a class, if it is true of a cell, is not marked."""
    missing = np.zeros(scores.logits.shape, np.float32)
    for row, window in zip(missing, windows, strict=True):
        for start, end, label, probability in window.gaps:
            cells = row if scores.kind == "classes" else row[start:end]
            chance = np.zeros(row.shape[-1], np.float32)
            classes = slice(None) if label is None else [*head.label_classes(label, labels, scores)]
            chance[classes] = probability
            if scores.kind.endswith("_spans"):
                # Only the spans that also end inside the gap.
                inside = np.add.outer(np.arange(start, end), np.arange(row.shape[1])) < end
                chance = inside[..., None] * chance
            np.maximum(cells, chance, out=cells)
    return missing


def _fold_softmax(logits: Tensor, missing: Tensor) -> Tensor:
    """Class 0, "no entity", gains the probability of each class that would go unmarked."""
    unmarked = (logits + missing.log()).logsumexp(-1, keepdim=True)
    marked = torch.where(missing < 1, logits + (-missing).log1p(), unmarked.detach() + NEVER)
    return torch.cat([unmarked, marked[..., 1:]], -1)


def _fold_sigmoid(logits: Tensor, missing: Tensor) -> Tensor:
    """The log odds of (1 - missing) * sigmoid(logits)."""
    marked = logits + (-missing).log1p() - nn.functional.softplus(logits + missing.log())
    return torch.where(missing < 1, marked, NEVER)
