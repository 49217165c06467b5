"""Liang et al., "R-Drop: Regularized Dropout for Neural Networks", NeurIPS 2021."""

from collections.abc import Callable

from runexp.api.nn import Batch, Outcome, Strategy


class Rdrop(Strategy):
    """Makes two passes with different dropout agree."""

    def objective(self, forward: Callable[[], Outcome], batch: Batch) -> Outcome:
        first, second = forward(), forward()
        assert first.scores is not None and second.scores is not None
        kl = first.scores.divergence(second.scores) + second.scores.divergence(first.scores)
        return Outcome((first.losses + second.losses + self.options.alpha * kl) / 2, first.scores)
