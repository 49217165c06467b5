"""Binary cross-entropy over cells and labels."""

from torch import Tensor, nn

from runexp.api.nn import Batch, Loss, Scores


class Bce(Loss):
    """Treats each logit as an independent binary decision."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        logits, wanted = scores.cells(), scores.select(gold)
        if scores.exclusive:
            wanted = nn.functional.one_hot(wanted, logits.shape[1])
        losses = nn.functional.binary_cross_entropy_with_logits(
            logits,
            wanted.float(),
            pos_weight=logits.new_full((), self.options.positive_weight),
            reduction="none",
        )
        return scores.total(losses.sum(1))
