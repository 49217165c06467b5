"""The base classes of the plugins that need torch. Import this lazily, from a factory's module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from torch import Tensor, nn

from runexp.api.int8 import simulate_int8
from runexp.api.kernels import dropout, linear
from runexp.api.tensors import NO_TAP, Batch, Embedded, Outcome, Scores, Tap
from runexp.api.transfers import derive, on_host, upload
from runexp.records import Example
from runexp.text.windows import Pieces, Target, Tokenizer

__all__ = [
    "NO_TAP",
    "Batch",
    "Embedded",
    "Encoder",
    "Head",
    "Loss",
    "Objective",
    "Outcome",
    "Perturbation",
    "Progress",
    "Scores",
    "Strategy",
    "Tap",
    "Training",
    "derive",
    "dropout",
    "linear",
    "on_host",
    "simulate_int8",
    "upload",
]


class Encoder(nn.Module, ABC):
    """Maps each position of a window to a vector of length `size`."""

    size: int
    tokenizer: Tokenizer
    # False if randomly initialised. When fused with a pretrained one, it then uses the head's rate.
    pretrained: bool = True

    @classmethod
    @abstractmethod
    def create(cls, options: Any, texts: Sequence[Pieces]) -> Self:
        """A new encoder. `texts` is the training text, for one that builds a vocabulary."""

    @classmethod
    @abstractmethod
    def load(cls, options: Any, folder: Path) -> Self:
        """Load the encoder that `save` wrote, using only that folder."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write weights (as *.safetensors) and tokenizer into an existing folder."""

    @abstractmethod
    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        """Return (batch, position, size). `inputs` is from the tokenizer; `mask` excludes padding.

        Embeddings must pass through `tap`, which is where strategies act on them.
        """

    def new_parameters(self) -> Iterable[nn.Parameter]:
        """The new parameters on top of pretrained ones, which use `head_learning_rate`."""
        return ()

    def depths(self) -> Mapping[nn.Parameter, int]:
        """The number of encoder layers above each parameter. A missing parameter counts as 0."""
        return {}

    def checkpoint_activations(self) -> bool:
        """Turn on gradient checkpointing, and return whether this encoder supports it."""
        return False


class Head(nn.Module, ABC):
    """Scores positions or spans. It is built as `Head(options, size, labels)`."""

    # The class names, and each parameter's axes that are indexed by class. They let a run start
    # from a head that was trained on another label set.
    classes: Sequence[str] = ()
    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {}

    @abstractmethod
    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        """Score `vectors` (batch, position, size), of which `mask` marks the real ones."""

    @abstractmethod
    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        """The gold tensor: a class index per cell, or for multi-label kinds 0 or 1 per logit."""

    def label_classes(self, label: int, labels: int, scores: Scores) -> Sequence[int]:
        """The classes of `scores` that stand for one of `labels` labels, for when it is unknown.

        By default, each label in turn has an equal block of the classes after "no entity".
        """
        if not scores.exclusive:
            return [label]
        size = (scores.logits.shape[-1] - 1) // labels
        return range(1 + size * label, 1 + size * (label + 1))

    def adopt(self, encoder: Encoder) -> None:
        """Copy the classifier weights of the published model that `encoder` was loaded from."""
        raise NotImplementedError("a head whose spec has `published` needs `adopt`")


class Loss(ABC):
    """Compares a head's scores with the gold tensor from its `targets`."""

    def __init__(self, options: Any) -> None:
        self.options = options

    @abstractmethod
    def __call__(self, scores: Scores, gold: Tensor, batch: Batch) -> Tensor:
        """(batch,): a sum for each window. The loop divides by the size of the whole step."""


class Objective(nn.Module, ABC):
    """A pretraining task. It is built as `Objective(options, encoder, texts)`."""

    encoder: Encoder

    @abstractmethod
    def forward(self, batch: Batch, tap: Tap = NO_TAP) -> Outcome: ...

    @abstractmethod
    def summarise(self, tallies: Mapping[str, float]) -> dict[str, float]:
        """The metrics to report, from the sums of `Outcome.tallies` over held-out text."""

    def new_parameters(self) -> Iterable[nn.Parameter]:
        """The parameters that use `head_learning_rate`."""
        pretrained = set(self.encoder.parameters()) - set(self.encoder.new_parameters())
        return [parameter for parameter in self.parameters() if parameter not in pretrained]


@dataclass(frozen=True)
class Progress:
    """How far training has come."""

    step: int
    # From 0.
    epoch: int
    # From 0 to 1.
    done: float


class Upstream(Protocol):
    """The models of the steps that a strategy's options name."""

    def folder(self, step: str) -> Path: ...

    def predict(self, step: str, examples: Sequence[Example]) -> list[Example]:
        """The examples, with that step's predicted spans in place of their gold spans."""

    def scorer(self, step: str, examples: Sequence[Example]) -> Callable[[Batch], Scores] | None:
        """A function that returns that step's scores for a batch of these examples.

        If its scores do not line up with this run's, the reason is logged and None is returned.
        """


@dataclass(frozen=True)
class Training:
    """The training context that a strategy is given."""

    # The whole model: the encoder with its head or its objective.
    model: nn.Module
    encoder: Encoder
    seed: int
    examples: Sequence[Example]
    unlabelled: Sequence[Example]
    upstream: Upstream


# A tensor to add to each embedding output, in the order of the calls of `Tap.output`.
Perturbation = Sequence[Tensor]


class Strategy:
    """Changes how any model trains. Override what you need; only the loop calls backward."""

    def __init__(self, options: Any, training: Training) -> None:
        self.options = options
        self.training = training

    def examples(self, examples: Sequence[Example], epoch: int) -> Sequence[Example]:
        """The examples of one epoch. The same arguments must give the same answer."""
        return examples

    def learning_rate(self, parameter: nn.Parameter, rate: float) -> float:
        return rate

    def embeddings(self, embedded: Embedded, batch: Batch) -> Tensor:
        """What to use in place of `embedded.vectors`."""
        return embedded.vectors

    def objective(self, forward: Callable[[], Outcome], batch: Batch) -> Outcome:
        """Return the loss to train on. Each call of `forward` is another forward pass."""
        return forward()

    def perturbs_embeddings(self, progress: Progress) -> bool:
        """Whether this step has an extra pass for `perturb_embeddings`. Passes are averaged."""
        return False

    def perturb_embeddings(
        self,
        embedded: Sequence[Embedded],
        gradients: Sequence[Tensor],
        gradients_at: Callable[[Perturbation], Sequence[Tensor]],
    ) -> Perturbation:
        """The perturbation for the extra pass, from the loss's gradient at each embedding."""
        raise NotImplementedError

    def perturb_weights(self, progress: Progress) -> AbstractContextManager[None] | None:
        """A context that perturbs the weights for an extra pass, or None. `.grad` is reduced."""
        return None

    def after_step(self, progress: Progress) -> None:
        """Called when the optimiser has stepped."""

    def weights(self) -> Mapping[str, Tensor] | None:
        """Parameters, by name, to evaluate and keep in place of the current ones."""
        return None

    def state_dict(self) -> dict[str, Any]:
        """Tensors, numbers, and lists and dicts of them. It must be the same on every rank."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the state that `state_dict` returned."""
