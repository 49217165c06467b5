"""Scores for the spans up to some width, and gold to match them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from runexp.api import Target


def _last_positions(values: Tensor, max_width: int) -> Tensor:
    """(start, width - 1). Some lie past the end."""
    steps = torch.arange(values.shape[1], device=values.device)
    return steps[:, None] + steps[:max_width]


def following(values: Tensor, max_width: int) -> Tensor:
    """From (batch, position, ...) to (batch, start, width - 1, ...): each span's last value."""
    last = _last_positions(values, max_width).clamp(max=values.shape[1] - 1)
    return values.index_select(1, last.flatten()).unflatten(1, last.shape)


def band(starts: Tensor, ends: Tensor, mask: Tensor, max_width: int) -> tuple[Tensor, Tensor]:
    """The product of each start's vectors with those of the ends that follow it, and its mask.

    starts  (batch, position, class, channel)
    ends    (batch, position, channel), or with a class axis like `starts`
    result  (batch, start, width - 1, class)
    """
    last = _last_positions(mask, max_width)
    real = last < mask.sum(1)[:, None, None]
    if ends.dim() == 3:
        return following(ends, max_width) @ starts.transpose(2, 3), real
    # With a vector for each class, copying the ends for each start would cost more than all pairs.
    pairs = starts.transpose(1, 2) @ ends.permute(0, 2, 3, 1)  # (batch, class, start, end)
    wanted = last.clamp(max=mask.shape[1] - 1).expand(*pairs.shape[:2], -1, -1)
    return pairs.gather(3, wanted).permute(0, 2, 3, 1), real


def coordinates(spans: Sequence[Sequence[Target]], device: torch.device) -> Tensor:
    """Four rows that list the spans: window, start, width - 1 and label."""
    rows = [
        (window, span.start, span.end - span.start - 1, span.label)
        for window, own in enumerate(spans)
        for span in own
    ]
    return torch.tensor(rows, dtype=torch.long, device=device).view(-1, 4).T
