"""Yu, Bohnet and Poesio, "Named Entity Recognition as Dependency Parsing", ACL 2020."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runexp.api import Target
from runexp.api.nn import Head, Scores, upload
from runexp_plugins.heads import BiaffineOptions
from runexp_plugins.heads.band import band, coordinates
from runexp_plugins.lstm import run_lstm

# The initial bias. Nearly every span is no entity, so starting there saves training steps.
NO_ENTITY_LOGIT = 6.0


class Biaffine(Head):
    """Scores class c of the span from i to j as [s_i; 1]' U_c [e_j; 1], plus a width's bias."""

    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {"bilinear": (0,), "width_bias": (1,)}

    def __init__(self, options: BiaffineOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.classes = ("", *labels)
        self.max_width = options.max_width
        self.dropout = nn.Dropout(options.dropout)
        self.lstm = None
        if options.lstm:
            self.lstm = nn.LSTM(size, options.lstm, batch_first=True, bidirectional=True)
        self.project = nn.Linear(2 * options.lstm or size, 2 * options.size)
        # The extra row and column multiply a constant 1, which gives the linear terms.
        shape = (len(self.classes), options.size + 1, options.size + 1)
        self.bilinear = nn.Parameter(torch.randn(shape) * 0.1 / options.size)
        bias = torch.zeros(options.max_width, len(self.classes))
        bias[:, 0] = NO_ENTITY_LOGIT
        self.width_bias = nn.Parameter(bias)

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        if self.lstm:
            vectors = run_lstm(self.lstm, self.dropout(vectors), mask)
        projected = nn.functional.gelu(self.project(self.dropout(vectors)))
        starts, ends = (nn.functional.pad(x, (0, 1), value=1.0) for x in projected.chunk(2, -1))
        starts = torch.einsum("bpi,cij->bpcj", starts, self.bilinear)
        logits, real = band(starts, ends, mask, self.max_width)
        return Scores("exclusive_spans", logits + self.width_bias[: logits.shape[2]], real)

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        gold = np.zeros(scores.mask.shape, np.int64)
        window, start, width, label = coordinates(spans)
        gold[window, start, width] = label + 1
        return upload(gold, scores.mask.device)
