"""Zhu and Li, "Boundary Smoothing for Named Entity Recognition", ACL 2022."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from runexp.api.nn import Batch, Loss, Scores, on_host, upload


class BoundarySmoothing(Loss):
    """Cross-entropy, with `epsilon` of each entity spread over the spans near it."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        logits = scores.cells()
        cells, labels, shares = (
            upload(part, logits.device)
            for part in self._shares(on_host(scores.mask), on_host(gold))
        )
        soft = logits.new_zeros(logits.shape).index_put_((cells, labels), shares, accumulate=True)
        # Neighbouring entities can together give one span more than all of its probability.
        soft = soft / soft.sum(1, keepdim=True).clamp(min=1)
        soft[:, 0] = 1 - soft.sum(1)
        return scores.total(-(soft * logits.log_softmax(-1)).sum(1))

    def _shares(self, mask: NDArray[Any], gold: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """The soft targets, as flat arrays of cell index, class and probability."""
        reach, epsilon = self.options.distance, self.options.epsilon
        _, starts, widths = gold.shape
        near = range(-reach, reach + 1)
        moves = [(s, e) for s in near for e in near if abs(s) + abs(e) <= reach]
        by_start, by_end = np.array(moves).T[..., None]  # (move, 1)
        window, start, width = np.nonzero(gold * mask)
        s, w = start + by_start, width + by_end - by_start  # (move, entity)
        exists = (s >= 0) & (s < starts) & (w >= 0) & (w < widths)
        exists &= mask[window, s.clip(0, starts - 1), w.clip(0, widths - 1)]
        # The share of a neighbour that does not exist stays with the entity.
        numbers = mask.cumsum().reshape(mask.shape) - 1
        cells = numbers[window, np.where(exists, s, start), np.where(exists, w, width)]
        distance = abs(by_start) + abs(by_end)
        shares = np.where(distance, epsilon / reach / (4 * distance.clip(min=1)), 1 - epsilon)
        parts = np.broadcast_arrays(cells, gold[window, start, width], shares.astype(np.float32))
        return tuple(part.flatten() for part in parts)
