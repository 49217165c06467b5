"""Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks", ICLR 2018."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from runexp.api.nn import Embedded, Perturbation
from runexp_plugins.strategies.fgm import Fgm, rescale, window_norms


class Pgd(Fgm):
    """Projected gradient descent: several ascent steps on the embeddings, within an L2 ball."""

    def perturb_embeddings(
        self,
        embedded: Sequence[Embedded],
        gradients: Sequence[Tensor],
        gradients_at: Callable[[Perturbation], Sequence[Tensor]],
    ) -> Perturbation:
        rows = [tapped.rows for tapped in embedded]
        shifts = [torch.zeros_like(gradient) for gradient in gradients]
        for step in range(self.options.steps):
            gradients = gradients_at(shifts) if step else gradients
            shifts = list(map(self._ascend, shifts, gradients, rows))
        return shifts

    def _ascend(self, shift: Tensor, gradient: Tensor, rows: Tensor) -> Tensor:
        moved = shift + rescale(gradient, rows, self.options.alpha)
        excess = (window_norms(moved, rows) / self.options.epsilon).clamp(min=1)
        return moved / excess.to(moved.dtype)
