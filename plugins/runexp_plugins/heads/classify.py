"""Text classification from mean-pooled and max-pooled vectors."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runexp.api import Target
from runexp.api.nn import Head, Scores, derive, upload
from runexp_plugins.heads import ClassifyOptions
from runexp_plugins.heads.band import coordinates


class Classify(Head):
    """A linear layer over a window's pooled vectors."""

    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {"emit.weight": (0,), "emit.bias": (0,)}

    def __init__(self, options: ClassifyOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.classes, self._multi_label = tuple(labels), bool(options.multi_label)
        self.dropout = nn.Dropout(options.dropout)
        self.emit = nn.Linear(2 * size, len(labels))

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        vectors, padding = vectors.float(), ~mask[..., None]
        mean = vectors.masked_fill(padding, 0).sum(1) / mask.sum(1, keepdim=True)
        peak = vectors.masked_fill(padding, -torch.inf).amax(1)
        logits = self.emit(self.dropout(torch.cat([mean, peak], -1)))[:, None]
        first = derive(lambda valid: valid[:, :1], mask)
        return Scores("classes", logits, first, multi_label=self._multi_label)

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        gold = np.zeros(scores.logits.shape, np.int64)
        window, _, _, label = coordinates(spans)
        gold[window, 0, label] = 1
        return upload(gold.argmax(-1) if scores.exclusive else gold, scores.mask.device)
