"""Miyato, Dai and Goodfellow, "Adversarial Training Methods for Semi-Supervised Text
Classification", ICLR 2017."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from runexp.api.nn import Embedded, Perturbation, Progress, Strategy


def window_norms(vectors: Tensor, rows: Tensor) -> Tensor:
    """(token, 1): the L2 norm of all the vectors of the window that each token is in."""
    # Scale by each window's maximum first, since the squares of tiny gradients underflow.
    peaks = vectors.float().abs().amax(-1).clamp(min=torch.finfo(torch.float32).tiny)
    peaks = torch.zeros_like(peaks).scatter_reduce(0, rows, peaks, "amax")[rows, None]
    squares = (vectors / peaks).square().sum(-1)
    return torch.zeros_like(squares).index_add(0, rows, squares).sqrt()[rows, None] * peaks


def rescale(vectors: Tensor, rows: Tensor, norm: float) -> Tensor:
    """`vectors` with that norm in each window; zeros where they are zero or not finite."""
    norms = window_norms(vectors, rows)
    usable = norms.isfinite() & (norms > 0)
    return torch.where(usable, vectors / norms * norm, 0).to(vectors.dtype)


class Fgm(Strategy):
    """The fast gradient method: one step of gradient ascent on the embeddings."""

    def perturbs_embeddings(self, progress: Progress) -> bool:
        return progress.done >= self.options.start

    def perturb_embeddings(
        self,
        embedded: Sequence[Embedded],
        gradients: Sequence[Tensor],
        gradients_at: Callable[[Perturbation], Sequence[Tensor]],
    ) -> Perturbation:
        return [
            rescale(gradient, tapped.rows, self.options.epsilon)
            for tapped, gradient in zip(embedded, gradients, strict=True)
        ]
