"""The values that pass between encoder, head, loss and strategies."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from runexp.api.specs import ScoreKind
from runexp.api.transfers import derive, true_places, true_rows, upload
from runexp.text.windows import Tokenizer, Window, encode


@dataclass(frozen=True)
class Batch:
    """A micro-batch: the windows of one forward pass in one process."""

    windows: Sequence[Window]
    inputs: Mapping[str, Tensor]
    mask: Tensor  # (batch, position)
    # A unique random key for each window: (seed, step, index within the step).
    keys: Sequence[tuple[int, ...]]

    @classmethod
    def of(
        cls,
        windows: Sequence[Window],
        keys: Sequence[tuple[int, ...]],
        tokenizer: Tokenizer,
        device: torch.device,
    ) -> "Batch":
        arrays, mask = encode(windows, tokenizer)
        inputs = {name: upload(array, device) for name, array in arrays.items()}
        return cls(windows, inputs, upload(mask, device), keys)

    def generators(self, purpose: str) -> list[np.random.Generator]:
        """A random generator per window, which does not depend on how the step is split up."""
        return [np.random.default_rng([zlib.crc32(purpose.encode()), *key]) for key in self.keys]

    def step_generator(self, purpose: str) -> np.random.Generator:
        """A random generator that is the same for all batches of the step, on every rank."""
        return np.random.default_rng([zlib.crc32(purpose.encode()), *self.keys[0][:-1]])


@dataclass(frozen=True)
class Embedded:
    """The embeddings of a batch's tokens, without padding."""

    vectors: Tensor  # (token, channel)
    ids: Tensor  # (token,) the vocabulary id
    rows: Tensor  # (token,) the window's index, ascending


_Change = Callable[[Embedded], Tensor] | None


@dataclass(frozen=True)
class Tap:
    """Hooks in an encoder through which strategies read and change embeddings.

    `vectors` is (batch, token, channel), or (token, channel) for `ids[mask]` alone.
    """

    _edit: _Change = None
    _perturb: _Change = None

    def __call__(self, vectors: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        """Apply both hooks, for an embedding layer that is only a lookup table."""
        return self.output(self.lookup(vectors, ids, mask), ids, mask)

    def lookup(self, vectors: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        """The hook after the table lookup, where dropout strategies act."""
        return _apply(self._edit, vectors, ids, mask)

    def output(self, vectors: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        """The hook after position embeddings and normalisation, for adversarial strategies."""
        return _apply(self._perturb, vectors, ids, mask)


def _apply(change: _Change, vectors: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
    if change is None:
        return vectors
    places, rows = true_places(mask), true_rows(mask)
    ids = derive(lambda values, at: values.flatten()[at], ids, places)
    if vectors.dim() == 2:
        return change(Embedded(vectors, ids, rows))
    flat = vectors.flatten(0, 1)
    changed = change(Embedded(flat.index_select(0, places), ids, rows))
    return flat.index_copy(0, places, changed).view(vectors.shape)


NO_TAP = Tap()


@dataclass(frozen=True)
class Scores:
    """A head's output. A cell is what gets classified: a position, a span or the whole text.

    tags, chain       (batch, position, tag)
    exclusive_spans   (batch, start, width - 1, 1 + label); class 0 is "no entity"
    multilabel_spans  (batch, start, width - 1, label)
    pointers          (batch, position, start or end, label)
    classes           (batch, 1, label); there is no class for "none"
    """

    kind: ScoreKind
    logits: Tensor  # (batch, *cell, class)
    mask: Tensor  # (batch, *cell)
    # For a chain (CRF): (tag + 1, tag + 1), from row to column. The last index is start and end.
    transitions: Tensor | None = None
    # For classes: whether a text may have any number of them.
    multi_label: bool = False
    # For a chain whose gold is incomplete: like `logits`, the probability that the gold would
    # look as it does if that tag were true. Other kinds have this folded into `logits` and `mask`.
    agreement: Tensor | None = None

    @property
    def exclusive(self) -> bool:
        """Whether a cell has one class (softmax), and not any number of them (sigmoid)."""
        return not self.multi_label and self.kind in ("tags", "chain", "exclusive_spans", "classes")

    def cells(self) -> Tensor:
        """(cell, class): the logits without padding, in fp32."""
        return self.select(self.logits).float()

    def select(self, values: Tensor) -> Tensor:
        """`values[mask]` without a device sync. Use it to line the gold up with `cells`."""
        return values.flatten(0, self.mask.dim() - 1).index_select(0, self._places)

    @cached_property
    def _places(self) -> Tensor:
        return true_places(self.mask)

    def total(self, values: Tensor) -> Tensor:
        """(batch,): sum `values`, which has one entry per row of `cells`, for each window."""
        return values.new_zeros(len(self.mask)).index_add(0, true_rows(self.mask), values)

    def divergence(self, other: "Scores", temperature: float = 1.0) -> Tensor:
        """(batch,): KL(other, self), summed over cells. A chain counts its emissions alone."""
        logp, reference = self.cells() / temperature, other.cells() / temperature
        if not self.exclusive:
            logp, reference = (torch.stack([x, torch.zeros_like(x)], -1) for x in (logp, reference))
        logp, reference = logp.log_softmax(-1), reference.log_softmax(-1)
        return self.total((reference.exp() * (reference - logp)).flatten(1).sum(1))


@dataclass(frozen=True)
class Outcome:
    """The result of one forward pass."""

    losses: Tensor  # (batch,)
    scores: Scores | None = None
    # Counts and sums that a pretraining objective accumulates over held-out text.
    tallies: Mapping[str, Tensor] = field(default_factory=dict)
