"""The Dice loss with a squared denominator: Milletari, Navab and Ahmadi, "V-Net", 3DV 2016."""

from torch import Tensor, nn

from runexp.api.nn import Batch, Loss, Scores


class Dice(Loss):
    """One minus the soft overlap between predictions and gold."""

    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        logits, wanted = scores.cells(), scores.select(gold)
        if scores.exclusive:
            # Like F1, it gives no credit for "no entity".
            found = logits.softmax(-1)[:, 1:]
            wanted = nn.functional.one_hot(wanted, logits.shape[1])[:, 1:]
        else:
            found = logits.sigmoid()
        shared = scores.total((found * wanted).sum(1))
        both = scores.total((found.square() + wanted).sum(1))
        return 1 - (2 * shared + self.options.smoothing) / (both + self.options.smoothing)
