"""A start and an end pointer for each label."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runexp.api import Target
from runexp.api.nn import Head, Scores, derive, upload
from runexp_plugins.heads import SpanOptions
from runexp_plugins.heads.band import coordinates

# The initial bias. Few positions start or end an entity of any one label.
START_LOGIT = -4.0


class Pointer(Head):
    """Two linear layers, which score each position as a start and as an end."""

    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {
        f"{side}.{part}": (0,) for side in ("starts", "ends") for part in ("weight", "bias")
    }

    def __init__(self, options: SpanOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.classes = tuple(labels)
        self.dropout = nn.Dropout(options.dropout)
        self.starts, self.ends = nn.Linear(size, len(labels)), nn.Linear(size, len(labels))
        for side in (self.starts, self.ends):
            nn.init.constant_(side.bias, START_LOGIT)

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        vectors = self.dropout(vectors)
        logits = torch.stack([self.starts(vectors), self.ends(vectors)], 2)
        return Scores("pointers", logits, derive(both_ends, mask))

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        return pointer_targets(spans, scores)


def both_ends(mask: Tensor) -> Tensor:
    return mask[..., None].expand(-1, -1, 2)


def pointer_targets(spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
    gold = np.zeros(scores.logits.shape, bool)
    window, start, width, label = coordinates(spans)
    gold[window, start, 0, label] = True
    gold[window, start + width, 1, label] = True
    return upload(gold, scores.mask.device)
