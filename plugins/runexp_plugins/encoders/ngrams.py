"""The tokenizer of the `hashed` encoder: a few hashed features of each position's spelling."""

from array import array
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from runexp.api import Pieces
from runexp_plugins.encoders import HashedOptions
from runexp_plugins.encoders.words import shape_of

FILE = "hashes.npz"
CACHED_PIECES = 2**16
# Positions get as many features as this share of those in the training text can fill.
COVERED = 0.98


def hashes_of(piece: str, most: int) -> list[int]:
    """The word, its shape, its suffixes and prefixes, and then its inner 4-grams."""
    word = piece.strip().lower()
    marked, inner = f"<{word}>", (word[at : at + 4] for at in reversed(range(len(word) - 3)))
    grams = [marked[-4:], marked[:4], marked[-3:], marked[-5:], marked[:3], *inner]
    features = [f"w{word}", f"s{shape_of(piece)}"]
    features += [f"g{gram}" for gram in dict.fromkeys(grams if word[1:] else ())]
    return [crc32(feature.encode(errors="replace")) for feature in features[:most]]


class Ngrams:
    """Gives each position `width` rows of a table. Row 0 stands for no feature, or a new one."""

    limit = 512
    # The model is so small that the cost of a call counts for more than the CPU's cache.
    batch_positions = 4096
    meanings: ClassVar = {
        "features": f"For each hash of the position's spelling, 1 plus its index in `{FILE}`, or 0"
    }

    def __init__(self, hashes: Sequence[int], width: int) -> None:
        self.rows, self.width = {key: row for row, key in enumerate(hashes, 1)}, width
        self._encoded = lru_cache(CACHED_PIECES)(self._encode_piece)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self.rows), self.width)

    @classmethod
    def fit(cls, options: HashedOptions, texts: Sequence[Pieces]) -> Self:
        counts, widths = Counter[int](), np.zeros(options.features + 1)
        for piece, count in Counter(chain.from_iterable(texts)).items():
            hashes = hashes_of(piece, options.features)
            counts.update(dict.fromkeys(hashes, count))
            widths[len(hashes)] += count
        common = [key for key, n in counts.most_common(options.rows) if n >= options.min_count]
        return cls(common, max(1, int(widths.cumsum().searchsorted(COVERED * widths.sum()))))

    def _encode_piece(self, piece: str) -> bytes:
        rows = [self.rows.get(key, 0) for key in hashes_of(piece, self.width)]
        return array("q", rows + [0] * (self.width - len(rows))).tobytes()

    def cost(self, piece: str) -> int:
        return 1

    def knows(self, piece: str) -> bool:
        return True

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        lengths = np.fromiter(map(len, texts), int)
        features = np.zeros((len(texts), lengths.max(), self.width), np.int64)
        rows = np.frombuffer(b"".join(map(self._encoded, chain.from_iterable(texts))), np.int64)
        features[np.arange(lengths.max()) < lengths[:, None]] = rows.reshape(-1, self.width)
        return {"features": features}

    def save(self, folder: Path) -> None:
        np.savez(folder / FILE, hashes=np.array(list(self.rows), np.uint32), width=self.width)


def load_ngrams(options: HashedOptions, folder: Path) -> Ngrams:
    with np.load(folder / FILE) as saved:
        return Ngrams(saved["hashes"].tolist(), int(saved["width"]))
