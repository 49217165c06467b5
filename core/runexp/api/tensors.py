"""The values that pass between encoder, head, loss and strategies."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from runexp.api.specs import ScoreKind
from runexp.api.text import Tokenizer, Window


@dataclass(frozen=True)
class Batch:
    """Some of one step's windows: all that one process reads in one go."""

    windows: Sequence[Window]
    inputs: Mapping[str, Tensor]
    mask: Tensor  # (batch, position)
    # For each window, numbers that single it out within the run: seed, step, place in the step.
    keys: Sequence[tuple[int, ...]]

    @classmethod
    def of(
        cls,
        windows: Sequence[Window],
        keys: Sequence[tuple[int, ...]],
        tokenizer: Tokenizer,
        device: torch.device,
    ) -> "Batch":
        arrays = tokenizer.encode([window.pieces for window in windows])
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        lengths = np.array([len(window.pieces) for window in windows])
        mask = torch.from_numpy(np.arange(lengths.max()) < lengths[:, None]).to(device)
        return cls(windows, inputs, mask, keys)

    def generators(self, purpose: str) -> list[np.random.Generator]:
        """A random source for each window, the same however the step is split up."""
        return [np.random.default_rng([zlib.crc32(purpose.encode()), *key]) for key in self.keys]

    def step_generator(self, purpose: str) -> np.random.Generator:
        """A random source that is the same for all batches of the step, on every rank."""
        return np.random.default_rng([zlib.crc32(purpose.encode()), *self.keys[0][:-1]])


@dataclass(frozen=True)
class Embedded:
    """The looked-up embeddings of a batch's real tokens."""

    vectors: Tensor  # (token, channel)
    ids: Tensor  # (token,) the vocabulary row
    rows: Tensor  # (token,) the window, ascending


class Tap:
    """The point in an encoder where strategies read and change embeddings."""

    def __init__(self, edit: Callable[[Embedded], Tensor] | None = None) -> None:
        self._edit = edit

    def __call__(self, vectors: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        """Edit `vectors`: (batch, token, channel), or (token, channel) for `ids[mask]` alone."""
        if self._edit is None:
            return vectors
        rows, columns = mask.nonzero(as_tuple=True)
        if vectors.dim() == 2:
            return self._edit(Embedded(vectors, ids[rows, columns], rows))
        edited = self._edit(Embedded(vectors[rows, columns], ids[rows, columns], rows))
        return vectors.index_put((rows, columns), edited)


NO_TAP = Tap()


@dataclass(frozen=True)
class Scores:
    """A head's output: logits for some cells, whose layout depends on the kind.

    tags, chain       (batch, position, tag)
    exclusive_spans   (batch, start, width - 1, 1 + label); class 0 is "no entity"
    multilabel_spans  (batch, start, width - 1, label)
    pointers          (batch, position, start or end, label)
    """

    kind: ScoreKind
    logits: Tensor  # (batch, *cell, class)
    mask: Tensor  # (batch, *cell)
    # For a chain: (tag + 1, tag + 1), from row to column. The last index is the text's edge.
    transitions: Tensor | None = None

    @property
    def exclusive(self) -> bool:
        """Whether a cell has one class (softmax), and not any number of them (sigmoid)."""
        return self.kind in ("tags", "chain", "exclusive_spans")

    def cells(self) -> Tensor:
        """(cell, class): the logits of the real cells, in single precision."""
        real = self.mask.flatten().nonzero().squeeze(1)
        return self.logits.flatten(0, -2).index_select(0, real).float()

    def total(self, values: Tensor) -> Tensor:
        """(batch,): the sum for each window of `values`, which has one for each real cell."""
        rows = self.mask.nonzero()[:, 0]
        return values.new_zeros(len(self.mask)).index_add(0, rows, values)

    def divergence(self, other: "Scores", temperature: float = 1.0) -> Tensor:
        """(batch,): KL(other, self), summed over cells. A chain counts its emissions alone."""
        own, reference = self.cells() / temperature, other.cells() / temperature
        if not self.exclusive:
            own, reference = (torch.stack([x, torch.zeros_like(x)], -1) for x in (own, reference))
        own, reference = own.log_softmax(-1), reference.log_softmax(-1)
        return self.total((reference.exp() * (reference - own)).flatten(1).sum(1))


@dataclass(frozen=True)
class Outcome:
    """The result of one forward pass."""

    losses: Tensor  # (batch,)
    scores: Scores | None = None
    # Sums that a pretraining objective wants added up over held-out text.
    tallies: Mapping[str, Tensor] = field(default_factory=dict)
