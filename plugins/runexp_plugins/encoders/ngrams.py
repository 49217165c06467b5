"""The tokenizer of the `hashed` encoder: a few hashed features of each position's spelling."""

from array import array
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache, partial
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


def _pair_keys(words: NDArray[Any]) -> NDArray[Any]:
    """(text, position + 1): a hash of each two neighbours. Beyond its ends, a text has zeros."""
    padded = np.pad(words.astype(np.uint32), ((0, 0), (1, 1)))
    return padded[:, :-1] * np.uint32(0x9E3779B1) + padded[:, 1:]


class Ngrams:
    """Gives each position a few rows of a table. Row 0 stands for no feature, or a new one."""

    limit = 512
    # The model is so small that the cost of a call counts for more than the CPU's cache.
    batch_positions = 8192
    meanings: ClassVar = {
        "features": f"The rows of the position's features, whose hashes `{FILE}` lists from row 1"
    }

    def __init__(self, hashes: NDArray[Any], pairs: NDArray[Any], width: NDArray[Any]) -> None:
        """`width` is the number of `hashes` that a position has. `pairs` is sorted."""
        self._arrays: dict[str, Any] = {"hashes": hashes, "pairs": pairs, "width": width}
        self.width, self._pairs = int(width), pairs
        self._rows = {key: row for row, key in enumerate(hashes.tolist(), 1)}
        self._encoded = lru_cache(CACHED_PIECES)(self._encode_piece)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._arrays.values())

    def __len__(self) -> int:
        # A pair has a row for its first position, and one for its second.
        return 1 + len(self._rows) + 2 * len(self._pairs)

    @classmethod
    def fit(cls, options: HashedOptions, texts: Sequence[Pieces]) -> Self:
        def commonest(counts: Counter[int], most: int) -> NDArray[Any]:
            kept = [key for key, n in counts.most_common(most) if n >= options.min_count]
            return np.array(sorted(kept), np.uint32)

        spelled = cache(partial(hashes_of, most=options.features))
        counts, pairs, widths = Counter[int](), Counter[int](), np.zeros(options.features + 1)
        for piece, count in Counter(chain.from_iterable(texts)).items():
            counts.update(dict.fromkeys(spelled(piece), count))
            widths[len(spelled(piece))] += count
        for text in texts if options.pairs else ():
            pairs.update(_pair_keys(np.array([[spelled(piece)[0] for piece in text]]))[0].tolist())
        width = widths.cumsum().searchsorted(COVERED * widths.sum()).clip(1)
        return cls(commonest(counts, options.rows), commonest(pairs, options.rows // 2), width)

    def row_of(self, piece: str) -> int:
        """The row of its word as a whole."""
        return self._rows.get(hashes_of(piece, 1)[0], 0)

    def _encode_piece(self, piece: str) -> bytes:
        """The hash of its word, and then its rows."""
        hashes = hashes_of(piece, self.width)
        rows = [self._rows.get(key, 0) for key in hashes] + [0] * (self.width - len(hashes))
        return array("q", [hashes[0], *rows]).tobytes()

    def cost(self, piece: str) -> int:
        return 1

    def knows(self, piece: str) -> bool:
        return True

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        lengths = np.fromiter(map(len, texts), int)
        padded = np.zeros((len(texts), lengths.max(), 1 + self.width), np.int64)
        flat = np.frombuffer(b"".join(map(self._encoded, chain.from_iterable(texts))), np.int64)
        padded[np.arange(lengths.max()) < lengths[:, None]] = flat.reshape(-1, 1 + self.width)
        parts = [padded[..., 1:]]
        if len(self._pairs):
            keys = _pair_keys(padded[..., 0])[..., None]
            at = self._pairs.searchsorted(keys).clip(max=len(self._pairs) - 1)
            rows = (self._pairs[at] == keys) * (1 + len(self._rows) + 2 * at + np.arange(2))
            parts += [rows[:, 1:, :1], rows[:, :-1, 1:]]
        return {"features": np.concatenate(parts, 2)}

    def save(self, folder: Path) -> None:
        np.savez(folder / FILE, **self._arrays)


def load_ngrams(options: HashedOptions, folder: Path) -> Ngrams:
    with np.load(folder / FILE) as saved:
        return Ngrams(**saved)
