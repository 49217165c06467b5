"""Cross-entropy over cells: of a softmax, or for multi-label classes of each sigmoid."""

import numpy as np
from torch import Tensor, nn

from runexp.api import InputError
from runexp.api.nn import Batch, Loss, Scores, on_host, upload


class CrossEntropy(Loss):
    """The negative log probability of each cell's gold class."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        logits, classes = scores.cells(), scores.select(gold)
        smoothing = self.options.label_smoothing
        if scores.kind == "classes" and self.options.negative_rate < 1:
            raise InputError(
                'loss.negative_rate samples "no entity", which is no class. Remove it.'
            )
        if not scores.exclusive:
            wanted = classes * (1 - smoothing) + smoothing / 2
            each = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
            return scores.total(each.sum(1))
        losses = nn.functional.cross_entropy(
            logits, classes, reduction="none", label_smoothing=smoothing
        )
        if self.options.negative_rate < 1:
            sizes = on_host(scores.mask).reshape(len(scores.mask), -1).sum(1)
            generators = batch.generators("negatives")
            draws = [rng.random(size) for rng, size in zip(generators, sizes, strict=True)]
            sampled = upload(np.concatenate(draws) < self.options.negative_rate, losses.device)
            losses = losses * (sampled | (classes > 0))
        return scores.total(losses)
