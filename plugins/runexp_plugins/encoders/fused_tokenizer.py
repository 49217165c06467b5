"""The tokenizer of the `fused` encoder, which combines those of its parts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from runexp.api import Pieces, Tokenizer
from runexp_plugins.encoders import FusedOptions


def part_name(index: int) -> str:
    """The name of a part's folder, which is also the prefix of its inputs."""
    return f"part{index}"


class FusedTokenizer:
    """Gives the inputs of every part, each under its prefix."""

    def __init__(self, parts: Sequence[Tokenizer]) -> None:
        self._parts = parts
        self.limit = min(part.limit for part in parts)
        self.meanings = {
            f"{part_name(index)}_{name}": meaning
            for index, part in enumerate(parts)
            for name, meaning in getattr(part, "meanings", {}).items()
        }

    def cost(self, piece: str) -> int:
        """The largest cost relative to a part's limit, so that a window fits every part."""
        return max(-(-part.cost(piece) * self.limit // part.limit) for part in self._parts)

    def knows(self, piece: str) -> bool:
        return any(part.knows(piece) for part in self._parts)

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        return {
            f"{part_name(index)}_{name}": array
            for index, part in enumerate(self._parts)
            for name, array in part.encode(texts).items()
        }


def load_fused(options: FusedOptions, folder: Path) -> FusedTokenizer:
    parts = enumerate(options.encoders)
    return FusedTokenizer([part.load_tokenizer(folder / part_name(index)) for index, part in parts])
