"""What the loop trains. Extraction and pretraining differ in this alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from runexp.api.nn import Batch, Encoder, Outcome, Tap
from runexp.models.folder import SingleModel
from runexp.records import Example
from runexp.text.windows import Window
from runexp.training.world import World


@dataclass(frozen=True)
class Evaluation:
    """How a model does on held-out data at one point of training."""

    figures: dict[str, float]
    # Higher is better. None when the figures cannot choose between epochs.
    selection_metric: float | None = None
    # By split, the predictions behind the figures.
    predictions: Mapping[str, Sequence[Example]] = field(default_factory=dict)


class Trained(NamedTuple):
    """What a finished task gives besides its model."""

    predictions: Mapping[str, Sequence[Example]]
    # What metrics.json gets besides the scores.
    metrics: dict[str, Any]


class Task(ABC):
    """A model with its data. It is built as `Task(settings, splits, init, registry)`."""

    model: nn.Module
    encoder: Encoder
    description: SingleModel
    examples: Sequence[Example]

    @abstractmethod
    def windows(self, example: Example, epoch: int = 0) -> Sequence[Window]: ...

    def size(self, window: Window) -> int:
        """How much a window adds to the number that a step's loss is divided by."""
        return len(window.pieces)

    @abstractmethod
    def forward(self, batch: Batch, tap: Tap) -> Outcome: ...

    @abstractmethod
    def new_parameters(self) -> Iterable[nn.Parameter]:
        """Those that learn at the head's rate."""

    @abstractmethod
    def evaluate(self, world: World) -> Evaluation:
        """Every rank calls this, and gets the same answer."""

    @abstractmethod
    def finish(self, world: World, output: Path, known: Evaluation | None = None) -> Trained:
        """Write the model into `output`, and predict with it. Every rank calls this.

        `known` is an evaluation of the present weights in fp32, which need not be made again.
        """
