"""A head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from runexp.api import Options, Target
from runexp.api.nn import Head, Scores


class IoTags(Head):
    def __init__(self, options: Options, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.emit = nn.Linear(size, 1 + len(labels))

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        return Scores("tags", self.emit(vectors), mask)

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        gold = torch.zeros_like(scores.mask, dtype=torch.long)
        for row, targets in enumerate(spans):
            for start, end, label in targets:
                gold[row, start:end] = 1 + label
        return gold
