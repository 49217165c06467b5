"""Span scores in a banded layout, (start, width - 1), which covers spans up to a maximum width."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from runexp.api import Target
from runexp.api.nn import derive


def _last_positions(values: Tensor, max_width: int) -> Tensor:
    """(start, width - 1): each span's last position. Some lie past the end of the text."""
    steps = torch.arange(values.shape[1], device=values.device)
    return steps[:, None] + steps[:max_width]


def following(values: Tensor, max_width: int) -> Tensor:
    """From (batch, position, ...) to (batch, start, width - 1, ...): each span's last value."""
    last = _last_positions(values, max_width).clamp(max=values.shape[1] - 1)
    return values.index_select(1, last.flatten()).unflatten(1, last.shape)


def band(starts: Tensor, ends: Tensor, mask: Tensor, max_width: int) -> tuple[Tensor, Tensor]:
    """The dot product of each span's start and end vectors, and the mask of the valid spans.

    starts  (batch, position, class, channel)
    ends    (batch, position, channel), or with a class axis like `starts`
    result  (batch, start, width - 1, class)
    """
    real = derive(lambda m: _last_positions(m, max_width) < m.sum(1)[:, None, None], mask)
    if ends.dim() == 3:
        return following(ends, max_width) @ starts.transpose(2, 3), real
    # With per-class end vectors, scoring all pairs is cheaper than copying the ends for each start.
    pairs = starts.transpose(1, 2) @ ends.permute(0, 2, 3, 1)  # (batch, class, start, end)
    last = _last_positions(mask, max_width).clamp(max=mask.shape[1] - 1)
    wanted = last.expand(*pairs.shape[:2], -1, -1)
    return pairs.gather(3, wanted).permute(0, 2, 3, 1), real


def coordinates(spans: Sequence[Sequence[Target]]) -> NDArray[np.int64]:
    """(4, span): the window index, start, width - 1 and label of every span."""
    rows = [
        (window, span.start, span.end - span.start - 1, span.label)
        for window, targets in enumerate(spans)
        for span in targets
    ]
    return np.array(rows, np.int64).reshape(-1, 4).T
