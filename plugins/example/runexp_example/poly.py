"""A loss: Poly-1, from Leng et al., "PolyLoss", ICLR 2022."""

from torch import Tensor, nn

from runexp.api.nn import Batch, Loss, Scores


class Poly(Loss):
    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        nll = nn.functional.cross_entropy(scores.cells(), gold[scores.mask], reduction="none")
        return scores.total(nll + self.options.epsilon * (1 - (-nll).exp()))
