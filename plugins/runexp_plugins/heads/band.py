"""Scores for spans up to some width, so that memory grows with length and not its square."""

from collections.abc import Sequence

import torch
from torch import Tensor

from runexp.api import Target


def band(starts: Tensor, ends: Tensor, mask: Tensor, max_width: int) -> tuple[Tensor, Tensor]:
    """The product of each start's vectors with those of the ends that follow it, and its mask.

    starts  (batch, position, class, channel)
    ends    (batch, position, channel), or with a class axis like `starts`
    result  (batch, start, width - 1, class)
    """
    length = mask.shape[1]
    steps = torch.arange(length, device=mask.device)
    last = steps[:, None] + steps[:max_width]  # (start, width - 1)
    real = last < mask.sum(1)[:, None, None]
    following = ends.index_select(1, last.clamp(max=length - 1).flatten()).unflatten(1, last.shape)
    if ends.dim() == 3:
        return following @ starts.transpose(2, 3), real
    return (following * starts[:, :, None]).sum(-1), real


def coordinates(spans: Sequence[Sequence[Target]], device: torch.device) -> Tensor:
    """Four rows that list the spans: window, start, width - 1 and label."""
    rows = [
        (window, span.start, span.end - span.start - 1, span.label)
        for window, own in enumerate(spans)
        for span in own
    ]
    return torch.tensor(rows, dtype=torch.long, device=device).view(-1, 4).T
