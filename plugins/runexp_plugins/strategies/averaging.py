"""Averages of the weights. SWA is from Izmailov et al., "Averaging Weights Leads to Wider Optima
and Better Generalization", UAI 2018."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from runexp.api.nn import Progress, Strategy, Training


class Average(Strategy):
    """A running mean of the weights, which replaces them for evaluation and saving."""

    def __init__(self, options: Any, training: Training) -> None:
        super().__init__(options, training)
        self._mean: dict[str, Tensor] = {}
        self._count = 0

    def include(self, share: float) -> None:
        """Interpolate the average towards the current weights by `share`."""
        for name, parameter in self.training.model.named_parameters():
            if name in self._mean:
                self._mean[name].lerp_(parameter.detach(), share)
            else:
                self._mean[name] = parameter.detach().clone()
        self._count += 1

    def weights(self) -> Mapping[str, Tensor] | None:
        return self._mean or None

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._mean, "count": self._count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        parameter = self.training.model.get_parameter
        self._mean = {name: mean.to(parameter(name).device) for name, mean in state["mean"].items()}
        self._count = state["count"]


class Swa(Average):
    """Stochastic weight averaging: an equal mean of snapshots."""

    def after_step(self, progress: Progress) -> None:
        due = not self._count or progress.step % self.options.every == 0 or progress.done >= 1
        if due and progress.done >= self.options.start:
            self.include(1 / (self._count + 1))


class Ema(Average):
    """An exponential moving average."""

    def after_step(self, progress: Progress) -> None:
        if progress.done >= self.options.start:
            # Bias-corrected like Adam's moments, so that the first weights do not dominate.
            decay = self.options.decay
            self.include((1 - decay) / (1 - decay ** (self._count + 1)))
