"""The negative log likelihood of a linear-chain CRF."""

import torch
from torch import Tensor

from runexp.api.nn import Batch, Loss, Scores


def _scan(weights: Tensor, edge: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """The scaled forward algorithm, in probability space, with four operations per position.

    weights  (position, direction, batch, tag); overwritten with the first result
    edge     (direction, 1, tag)
    moves    (direction, tag, tag)

    Returns the forward values, normalised to sum to 1 at each position, and the normalisers.
    """
    sums = weights.new_empty((*weights.shape[:-1], 1))
    reached = edge
    for row, total in zip(weights.unbind(), sums.unbind(), strict=True):
        row.mul_(reached).div_(torch.sum(row, -1, keepdim=True, out=total))
        reached = torch.bmm(row, moves)
    return weights, sums


def _forward_backward(
    logits: Tensor, mask: Tensor, transitions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each window: the log partition, the tag marginals and the expected transitions."""
    tiny, real, lengths = torch.finfo(logits.dtype).tiny, mask[..., None], mask.sum(1)
    places = torch.arange(mask.shape[1], device=mask.device)
    mirror = torch.where(mask, lengths[:, None] - 1 - places, places)[..., None].expand_as(logits)
    peaks, moves = logits.amax(2, keepdim=True), transitions.exp()
    first, last, between = moves[-1, :-1], moves[:-1, -1], moves[:-1, :-1]
    # The floor keeps some path alive where the best tags are illegal.
    weights = torch.where(real, (logits - peaks).exp().clamp(min=tiny**0.4), 1)
    # Both directions go through the same operations.
    both = torch.stack([side.transpose(0, 1) for side in (weights, weights.gather(1, mirror))], 1)
    scaled, sums = _scan(
        both, torch.stack([first, last])[:, None], torch.stack([between, between.T])
    )
    forward, backward = scaled.permute(1, 2, 0, 3)
    backward = backward.gather(1, mirror)
    reached = torch.cat([first.expand(len(mask), 1, -1), forward[:, :-1] @ between], 1)
    backward = backward * real / (reached * backward).sum(2, keepdim=True).clamp(min=tiny)
    ending = forward.gather(1, mirror[:, :1])[:, 0] @ last
    steps = torch.where(real, sums[:, 0].transpose(0, 1).log() + peaks, 0)
    counts = forward[:, :-1].transpose(1, 2) @ backward[:, 1:] * between
    return steps.sum((1, 2)) + ending.log(), reached * backward, counts


def log_partition(logits: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """(batch,). The gradient is given by the marginals, so autograd need not trace the scan."""
    with torch.no_grad(), torch.autocast(logits.device.type, enabled=False):
        value, marginals, counts = _forward_backward(logits, mask, transitions)
        last = marginals[torch.arange(len(mask), device=mask.device), mask.sum(1) - 1]
    # An impossible tag may score minus infinity. Clamp it, so that its marginal of 0 gives no NaN.
    logits, transitions = (part.clamp(min=-1e30) for part in (logits, transitions))
    edges = marginals[:, 0] * transitions[-1, :-1] + last * transitions[:-1, -1]
    expected = (marginals * logits).sum((1, 2)) + (counts * transitions[:-1, :-1]).sum((1, 2))
    expected = expected + edges.sum(1)
    return value + (expected - expected.detach())


def path_score(logits: Tensor, mask: Tensor, transitions: Tensor, tags: Tensor) -> Tensor:
    emitted = logits.gather(2, tags[..., None]).squeeze(2)
    moved = transitions[tags[:, :-1], tags[:, 1:]]
    last = tags.gather(1, mask.sum(1, keepdim=True) - 1).squeeze(1)
    edges = transitions[-1][tags[:, 0]] + transitions[:, -1][last]
    return (emitted * mask).sum(1) + (moved * mask[:, 1:]).sum(1) + edges


def widest_float(device: torch.device) -> torch.dtype:
    """float64 for the range of the exponentials, except on Apple GPUs, which lack it."""
    return torch.float32 if device.type == "mps" else torch.float64


def _log_agreement(agreement: Tensor, transitions: Tensor) -> Tensor:
    """A span goes unmarked as a whole, so only the tag that opens it bears that probability."""
    opens = transitions[-1, :-1].exp() > 0
    return torch.where(opens, agreement, agreement.ceil()).log()


class CrfNll(Loss):
    """The log partition, minus the score of the gold path, or of all paths that agree with it."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        assert scores.transitions is not None
        dtype, mask = widest_float(scores.logits.device), scores.mask
        logits, transitions = scores.logits.to(dtype), scores.transitions.to(dtype)
        total = log_partition(logits, mask, transitions)
        if scores.agreement is None:
            return (total - path_score(logits, mask, transitions, gold)).float()
        agreeing = logits + _log_agreement(scores.agreement.to(dtype), transitions)
        return (total - log_partition(agreeing, mask, transitions)).float()
