"""Searching names: exactly by a dict, and approximately by TF-IDF over character trigrams."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The most names that an approximate search returns, and the least cosine that they may have.
NEIGHBOURS, MIN_COSINE = 30, 0.1
# Limits on memory: names that are indexed at once, and the cells of one product.
CHUNK_NAMES, MAX_CELLS = 50_000, 10_000_000
MAX_BUCKETS = 1 << 21


@dataclass
class NameIndex:
    """Finds the positions of names. Names with the same key must be next to each other."""

    keys: list[str]
    # `labels` has a number for each name's label, and `idf` the weight of each hashed trigram.
    # `data`, `indices` and `indptr` are a sparse matrix of trigrams by names.
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def build(cls, keys: list[str], texts: Sequence[str], labels: Sequence[int]) -> Self:
        """`texts` are the names as approximate search sees them."""
        from scipy.sparse import vstack

        buckets = min(MAX_BUCKETS, 256 * len(texts)) - 1
        starts = range(0, len(texts), CHUNK_NAMES)
        parts = [_trigrams(texts[at : at + CHUNK_NAMES], buckets) for at in starts]
        frequency = sum(np.bincount(part.indices, minlength=buckets) for part in parts)
        idf = np.log1p(len(texts) / (frequency + 1), dtype=np.float32)
        matrix = vstack([_weighted(part, idf) for part in parts])
        # Transposing makes a copy, so free this one first.
        del parts
        matrix = matrix.T.tocsr()
        arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
        return cls(keys, arrays | {"idf": idf, "labels": np.array(labels, np.int32)})

    def exact(self, key: str) -> range:
        first = last = self._last.get(key, -1) + 1
        while first and self.keys[first - 1] == key:
            first -= 1
        return range(first, last)

    def nearest(self, texts: Sequence[str], labels: Sequence[int]) -> Iterator[list[int]]:
        """For each text, the most similar names among those with its label."""
        idf, size = self.arrays["idf"], max(1, MAX_CELLS // len(self.keys))
        for start in range(0, len(texts), size):
            cosines = (
                _weighted(_trigrams(texts[start : start + size], len(idf)), idf) @ self._matrix
            )
            for row, label in enumerate(labels[start : start + size]):
                cells = slice(cosines.indptr[row], cosines.indptr[row + 1])
                names, values = cosines.indices[cells], cosines.data[cells]
                kept = (values >= MIN_COSINE) & (self.arrays["labels"][names] == label)
                names, values = names[kept], values[kept]
                if len(names) > NEIGHBOURS:
                    names = names[np.argpartition(-values, NEIGHBOURS)[:NEIGHBOURS]]
                yield names.tolist()

    @cached_property
    def _last(self) -> dict[str, int]:
        return dict(zip(self.keys, range(len(self.keys)), strict=True))

    @cached_property
    def _matrix(self) -> "csr_array":
        # SciPy is slow to import, and exact matches do not need it.
        from scipy.sparse import csr_array

        parts = tuple(self.arrays[name] for name in ("data", "indices", "indptr"))
        return csr_array(parts, shape=(len(self.arrays["idf"]), len(self.keys)))


def _trigrams(texts: Sequence[str], buckets: int) -> "csr_array":
    """Counts of hashed character trigrams, as a matrix of texts by buckets."""
    from scipy.sparse import csr_array

    padded = "".join(f" {text} " for text in texts)
    codes = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.int64)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) + 2 for text in texts])
    hashes = ((codes[:-2] * 1_000_003 + codes[1:-1]) * 1_000_003 + codes[2:]) % buckets
    inside = rows[:-2] == rows[2:]
    cells = rows[2:][inside], hashes[inside].astype(np.int32)
    return csr_array((np.ones(len(cells[0]), np.float32), cells), shape=(len(texts), buckets))


def _weighted(counts: Any, idf: np.ndarray) -> Any:
    """Turn counts into TF-IDF rows of unit length, in place."""
    counts.data *= idf[counts.indices]
    lengths = np.sqrt(counts.power(2).sum(axis=1))
    counts.data /= np.repeat(lengths, np.diff(counts.indptr))
    return counts
