"""An encoder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from runexp.api import Pieces
from runexp.api.nn import NO_TAP, Encoder, Tap
from runexp_example import CnnOptions
from runexp_example.hashing import Hashing


class HashedCnn(Encoder):
    def __init__(self, options: CnnOptions) -> None:
        super().__init__()
        self.size, self.tokenizer = options.size, Hashing(options)
        self.table = nn.Embedding(options.buckets, self.size)
        self.layers = nn.ModuleList(nn.Conv1d(self.size, self.size, 3, padding=1) for _ in range(3))

    @classmethod
    def create(cls, options: CnnOptions, texts: Sequence[Pieces]) -> Self:
        return cls(options)

    @classmethod
    def load(cls, options: CnnOptions, folder: Path) -> Self:
        encoder = cls(options)
        load_model(encoder, folder / "cnn.safetensors")
        return encoder

    def save(self, folder: Path) -> None:
        save_model(self, str(folder / "cnn.safetensors"))

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        vectors = tap(self.table(inputs["ids"]), inputs["ids"], mask).transpose(1, 2)
        for layer in self.layers:
            # Without the mask, padding would leak into the last real position.
            vectors = vectors + layer(vectors * mask[:, None]).relu()
        return vectors.transpose(1, 2)
