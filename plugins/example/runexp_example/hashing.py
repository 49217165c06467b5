"""The encoder's tokenizer. It is a separate module, since an export runs it without torch."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Pieces
from runexp_example import CnnOptions


class Hashing:
    limit = 512

    def __init__(self, options: CnnOptions, folder: Path | None = None) -> None:
        self._buckets = options.buckets

    def cost(self, piece: str) -> int:
        return 1

    def knows(self, piece: str) -> bool:
        return True

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        ids = np.zeros((len(texts), max(map(len, texts))), dtype=np.int64)
        for row, pieces in enumerate(texts):
            ids[row, : len(pieces)] = [zlib.crc32(piece.strip().encode()) for piece in pieces]
        return {"ids": ids % self._buckets}
