"""Lin, Goyal, Girshick, He and Dollár, "Focal Loss for Dense Object Detection", ICCV 2017."""

import torch
from torch import Tensor, nn

from runexp.api.nn import Batch, Loss, Scores


class Focal(Loss):
    """Cross-entropy that down-weights the cells that are already predicted well."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        logits, wanted = scores.cells(), scores.select(gold)
        if scores.exclusive:
            nll = nn.functional.cross_entropy(logits, wanted, reduction="none")[:, None]
        else:
            nll = nn.functional.softplus(torch.where(wanted.bool(), -logits, logits))
        # The floor keeps the gradient finite at a probability of 1 when gamma is below 1.
        p_wrong = (-torch.expm1(-nll)).clamp(min=1e-12)
        return scores.total((p_wrong**self.options.gamma * nll).sum(1))
