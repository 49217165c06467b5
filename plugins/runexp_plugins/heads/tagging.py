"""Heads that give each position a BIOES tag. The chain is from Lafferty, McCallum and Pereira,
"Conditional Random Fields", ICML 2001."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from runexp.api import Target
from runexp.api.nn import Head, Scores, upload
from runexp_plugins.heads import HeadOptions, bioes


class Softmax(Head):
    """A linear layer that scores each position's tags independently."""

    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {"emit.weight": (0,), "emit.bias": (0,)}

    def __init__(self, options: HeadOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.options: Any = options
        self.classes = bioes.names(labels)
        self.dropout = nn.Dropout(options.dropout)
        self.emit = nn.Linear(size, len(self.classes))
        # A published model may have extra non-entity tags. Their probability is added to that of O.
        tags = getattr(options, "tags", ())
        self._outside_rows = [at for at, tag in enumerate(tags) if tag in ("O", "X")]
        if "O" in tags:
            self._outside_rows.remove(tags.index("O"))
        self.outside = nn.Linear(size, len(self._outside_rows)) if self._outside_rows else None

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        vectors = self.dropout(vectors)
        logits = self.emit(vectors)
        if self.outside is not None:
            outside = torch.cat([logits[..., :1], self.outside(vectors)], -1)
            logits = torch.cat([outside.logsumexp(-1, keepdim=True), logits[..., 1:]], -1)
        return Scores("tags", logits, mask)

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        tags = [bioes.to_tags(targets, scores.mask.shape[1]) for targets in spans]
        return upload(tags, scores.mask.device)

    def adopt(self, encoder: Any) -> None:
        """Copy the classifier's rows. A tag that it lacks takes the row of the nearest one."""
        tags = self.options.tags
        rows = [
            next((tags.index(tag) for tag in bioes.fallbacks(name) if tag in tags), 0)
            for name in self.classes
        ]
        weights = {"bias": torch.zeros(len(tags))} | encoder.classifier
        for layer, indices in ((self.emit, rows), (self.outside, self._outside_rows)):
            if layer is not None:
                layer.load_state_dict({name: values[indices] for name, values in weights.items()})


class Crf(Softmax):
    """A linear-chain CRF: the softmax head's emission scores, plus transition scores."""

    class_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {
        **Softmax.class_axes,
        "between": (0, 1),
        "first": (0,),
        "last": (0,),
    }
    legal: Tensor

    def __init__(self, options: HeadOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__(options, size, labels)
        tags = len(self.classes)
        self.between = nn.Parameter(torch.zeros(tags, tags))
        self.first = nn.Parameter(torch.zeros(tags))
        self.last = nn.Parameter(torch.zeros(tags))
        self.register_buffer("legal", torch.from_numpy(bioes.legal(len(labels))), persistent=False)

    def forward(self, vectors: Tensor, mask: Tensor) -> Scores:
        from_tags = torch.cat([self.between, self.last[:, None]], 1)
        transitions = torch.cat([from_tags, nn.functional.pad(self.first, (0, 1))[None]])
        transitions = transitions.masked_fill(~self.legal, bioes.ILLEGAL)
        return Scores("chain", super().forward(vectors, mask).logits, mask, transitions)
