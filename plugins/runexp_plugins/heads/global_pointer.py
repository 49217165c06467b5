"""Su et al., "Global Pointer: Novel Efficient Span-based Approach for Named Entity Recognition",
2022."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runexp.api import Target
from runexp.api.nn import Head, Scores, linear, upload
from runexp_plugins.heads import GlobalPointerOptions
from runexp_plugins.heads.band import band, coordinates, following

# The initial bias. Nearly every span is no entity, so starting there saves training steps.
START_LOGIT = -4.0


def rotate(vectors: Tensor) -> Tensor:
    """Apply rotary position embeddings to (batch, position, any, channel)."""
    length, half = vectors.shape[1], vectors.shape[-1] // 2
    frequencies = 10_000 ** -(torch.arange(half, device=vectors.device) / half)
    angles = torch.arange(length, device=vectors.device)[:, None, None] * frequencies
    cos, sin = angles.cos().to(vectors.dtype), angles.sin().to(vectors.dtype)
    first, second = vectors[..., :half], vectors[..., half:]
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class GlobalPointer(Head):
    """Scores each label of a span by the dot product of its start's query and its end's key."""

    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {
        "weight": (0,),
        "bias": (0,),
        "label_bias": (0,),
    }

    def __init__(self, options: GlobalPointerOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.options, self.classes = options, tuple(labels)
        self.dropout = nn.Dropout(options.dropout)
        pair = 2 * options.size
        # For each label: a query and a key, or in the efficient form a start and an end score.
        rows, columns = (2, pair) if options.efficient else (pair, size)
        self.shared = nn.Linear(size, pair) if options.efficient else None
        self.weight = nn.Parameter(torch.randn(len(labels), rows, columns) * 0.5 / columns**0.5)
        self.bias = nn.Parameter(torch.zeros(len(labels), rows))
        self.label_bias = nn.Parameter(torch.full((len(labels),), START_LOGIT))

    def _by_label(self, vectors: Tensor) -> Tensor:
        found = linear(vectors, self.weight.flatten(0, 1), self.bias.flatten())
        return found.unflatten(-1, self.bias.shape)

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        vectors, width = self.dropout(vectors), self.options.max_width
        pairs = self.shared(vectors)[:, :, None] if self.shared else self._by_label(vectors)
        queries, keys = (rotate(x) if self.options.rotary else x for x in pairs.chunk(2, -1))
        logits, real = band(queries * self.options.size**-0.5, keys, mask, width)
        if self.shared:
            starts, ends = (self._by_label(pairs[:, :, 0]) / 2).unbind(-1)
            logits = logits + starts[:, :, None] + following(ends, width)
        return Scores("multilabel_spans", logits + self.label_bias, real)

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        gold = np.zeros(scores.logits.shape, bool)
        gold[tuple(coordinates(spans))] = True
        return upload(gold, scores.mask.device)
