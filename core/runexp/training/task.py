"""The interface between the loop and what it trains: extraction or pretraining."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from runexp.api.nn import Batch, Encoder, Outcome, Tap
from runexp.models.neural import SingleModel
from runexp.records import Example
from runexp.text.windows import Window
from runexp.training.world import World


@dataclass(frozen=True)
class Evaluation:
    """Metrics on held-out data at one point of training."""

    figures: dict[str, float]
    # Higher is better. None if no metric is fit to select the best epoch.
    selection_metric: float | None = None
    # The predictions that were scored, by split.
    predictions: Mapping[str, Sequence[Example]] = field(default_factory=dict)


class Trained(NamedTuple):
    """The results of a finished task, apart from its model."""

    predictions: Mapping[str, Sequence[Example]]
    # Extra entries for metrics.json.
    metrics: dict[str, Any]


class Task(ABC):
    """A model with its data. It is built as `Task(settings, splits, init, registry)`."""

    model: nn.Module
    encoder: Encoder
    description: SingleModel
    examples: Sequence[Example]
    # How fast the model last predicted.
    texts_per_second: float | None = None

    @abstractmethod
    def windows(self, example: Example, epoch: int = 0) -> Sequence[Window]: ...

    def size(self, window: Window) -> int:
        """The window's contribution to the denominator of the step's loss."""
        return len(window.pieces)

    @abstractmethod
    def forward(self, batch: Batch, tap: Tap) -> Outcome: ...

    @abstractmethod
    def new_parameters(self) -> Iterable[nn.Parameter]:
        """The parameters that use `head_learning_rate`."""

    @abstractmethod
    def evaluate(self, world: World) -> Evaluation:
        """Every rank calls this, and gets the same answer."""

    @abstractmethod
    def finish(self, world: World, output: Path, known: Evaluation | None = None) -> Trained:
        """Write the model into `output`, and predict with it. Every rank calls this.

        `known` is a cached fp32 evaluation of the current weights, which is reused.
        """
