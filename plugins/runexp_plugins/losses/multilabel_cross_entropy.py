"""Su et al., "ZLPR: A Novel Loss for Multi-label Classification", 2022."""

import torch
from torch import Tensor

from runexp.api.nn import Batch, Loss, Scores, on_host, upload


def _log_one_plus_sum(logits: Tensor, groups: Tensor, size: int) -> Tensor:
    """For each of `size` groups, log(1 + the sum of exp over its logits)."""
    peak = logits.new_zeros(size).scatter_reduce(0, groups, logits.detach(), "amax")
    return (-peak).exp().index_add(0, groups, (logits - peak[groups]).exp()).log() + peak


class MultilabelCrossEntropy(Loss):
    """Pushes gold logits above zero, and all others below it, by log-sum-exp."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        logits, wanted = scores.cells(), scores.select(gold).bool()
        windows, labels = len(scores.mask), logits.shape[1]
        # Each (window, label) has two groups: its positive cells and its negative cells.
        rows = upload(on_host(scores.mask).nonzero()[0], logits.device)
        pair = rows[:, None] * labels + torch.arange(labels, device=logits.device)
        groups = (2 * pair + wanted).flatten()
        signed = torch.where(wanted, -logits, logits).flatten()
        return _log_one_plus_sum(signed, groups, 2 * windows * labels).view(windows, -1).sum(1)
