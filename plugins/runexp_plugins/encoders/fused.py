"""The `fused` encoder. Positions do not depend on a tokenizer, so the parts' outputs line up."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from runexp.api import Pieces
from runexp.api.nn import NO_TAP, Encoder, Tap
from runexp_plugins.encoders import FusedOptions
from runexp_plugins.encoders.fused_tokenizer import FusedTokenizer, part_name


class Fused(Encoder):
    """Concatenates the vectors that several encoders give each position."""

    def __init__(self, parts: Sequence[Encoder]) -> None:
        super().__init__()
        self._parts = {part_name(index): part for index, part in enumerate(parts)}
        self.parts = nn.ModuleDict(self._parts)
        self.size = sum(part.size for part in parts)
        self.pretrained = any(part.pretrained for part in parts)
        self.tokenizer = FusedTokenizer([part.tokenizer for part in parts])

    @classmethod
    def create(cls, options: FusedOptions, texts: Sequence[Pieces]) -> Self:
        return cls([part.factory.create(part.options, texts) for part in options.encoders])

    @classmethod
    def load(cls, options: FusedOptions, folder: Path) -> Self:
        parts = enumerate(options.encoders)
        return cls([part.factory.load(part.options, folder / part_name(i)) for i, part in parts])

    def save(self, folder: Path) -> None:
        for name, part in self._parts.items():
            (folder / name).mkdir(exist_ok=True)
            part.save(folder / name)

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        outputs = []
        for name, part in self._parts.items():
            prefix = f"{name}_"
            subset = {k.removeprefix(prefix): v for k, v in inputs.items() if k.startswith(prefix)}
            outputs.append(part(subset, mask, tap))
        return torch.cat(outputs, -1)

    def new_parameters(self) -> Iterable[nn.Parameter]:
        for part in self._parts.values():
            is_new = self.pretrained and not part.pretrained
            yield from part.parameters() if is_new else part.new_parameters()

    def depths(self) -> Mapping[nn.Parameter, int]:
        return {p: depth for part in self._parts.values() for p, depth in part.depths().items()}

    def checkpoint_activations(self) -> bool:
        supported = [part.checkpoint_activations() for part in self._parts.values()]
        return any(supported)
