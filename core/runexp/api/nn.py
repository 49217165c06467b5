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
    "Upstream",
    "derive",
    "dropout",
    "linear",
    "on_host",
    "simulate_int8",
    "upload",
]


class Encoder(nn.Module, ABC):
    """Gives one vector of `size` for each position, whatever its tokenizer."""

    size: int
    tokenizer: Tokenizer
    # False for one that starts from nothing. Beside one that does not, it needs a higher rate.
    pretrained: bool = True

    @classmethod
    @abstractmethod
    def create(cls, options: Any, texts: Sequence[Pieces]) -> Self:
        """A new encoder. `texts` is the training text, for one that builds a vocabulary."""

    @classmethod
    @abstractmethod
    def load(cls, options: Any, folder: Path) -> Self:
        """The encoder that `save` wrote, from that folder alone."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write weights (as *.safetensors) and tokenizer into an existing folder."""

    @abstractmethod
    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        """(batch, position, size), from what the tokenizer encoded and the real positions' mask.

        Embeddings must pass through `tap`, which is where strategies act on them.
        """

    def new_parameters(self) -> Iterable[nn.Parameter]:
        """Those that sit above pretrained ones, and so learn at the head's rate."""
        return ()

    def depths(self) -> Mapping[nn.Parameter, int]:
        """How many of the encoder's layers lie above each parameter. The default is none."""
        return {}

    def checkpoint_activations(self) -> bool:
        """Trade time for memory from now on, and say whether this encoder can."""
        return False


class Head(nn.Module, ABC):
    """Scores positions or spans. It is built as `Head(options, size, labels)`."""

    # The name of each class, and the axes along which parameters run over the classes. With
    # these, a run can start from a head that was trained on another label set.
    classes: Sequence[str] = ()
    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {}

    @abstractmethod
    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        """Score `vectors` (batch, position, size), of which `mask` marks the real ones."""

    @abstractmethod
    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        """The gold for `scores`: a class for each cell, or for multi-label kinds 0 or 1 a logit."""

    def adopt(self, encoder: Encoder) -> None:
        """Take the weights of the published model that `encoder` was loaded from."""
        raise NotImplementedError("a head whose spec has `published` needs `adopt`")


class Loss(ABC):
    """Compares a head's scores with the gold that its `targets` gave."""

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
        """The figures to report, from the sums of `Outcome.tallies` over held-out text."""

    def new_parameters(self) -> Iterable[nn.Parameter]:
        """Those that learn at the head's rate."""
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
        """Each example, with that step's spans in place of its own."""

    def scorer(self, step: str, examples: Sequence[Example]) -> Callable[[Batch], Scores] | None:
        """Gives that step's scores for batches of these examples, laid out as this run's are.

        It is None, and a note says why, where the two models' scores do not correspond.
        """


@dataclass(frozen=True)
class Training:
    """What a strategy may know of the run."""

    # All that is trained: the encoder with its head or its objective.
    model: nn.Module
    encoder: Encoder
    seed: int
    examples: Sequence[Example]
    unlabelled: Sequence[Example]
    upstream: Upstream


# An amount to add to each tapped embedding output, in the order in which they were tapped.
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
        """The outcome to learn from. Each call of `forward` is one more pass of the model."""
        return forward()

    def perturbs_embeddings(self, progress: Progress) -> bool:
        """Whether this step takes a pass for `perturb_embeddings`. All passes are averaged."""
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
        """Hold changed weights for an extra pass, or ask for none. `.grad` is the whole step's."""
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
        """Take up what `state_dict` gave."""
