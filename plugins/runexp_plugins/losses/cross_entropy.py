"""Softmax cross-entropy over cells."""

import numpy as np
import torch
from torch import Tensor, nn

from runexp.api.nn import Batch, Loss, Scores


class CrossEntropy(Loss):
    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        classes = gold[scores.mask]
        losses = nn.functional.cross_entropy(
            scores.cells(), classes, reduction="none", label_smoothing=self.options.label_smoothing
        )
        if self.options.negative_rate < 1:
            sizes = scores.mask.flatten(1).sum(1).tolist()
            sources = batch.generators("negatives")
            draws = [source.random(size) for source, size in zip(sources, sizes, strict=True)]
            sampled = torch.from_numpy(np.concatenate(draws) < self.options.negative_rate)
            losses = losses * (sampled.to(losses.device) | (classes > 0))
        return scores.total(losses)
