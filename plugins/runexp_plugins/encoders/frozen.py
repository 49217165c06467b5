"""Remembering a frozen encoder's output, so that training computes it once for each window."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

# About 1.4 million positions of BERT-base. Further windows are encoded again in each epoch.
MOST_BYTES = 2**31

Encode = Callable[[Mapping[str, Tensor], Tensor], Tensor]


class FeatureCache:
    """The vectors of the training windows seen so far, in half precision."""

    def __init__(self) -> None:
        self._vectors: dict[bytes, Tensor] = {}
        self._bytes = 0

    def read(self, encode: Encode, inputs: Mapping[str, Tensor], mask: Tensor) -> Tensor:
        """`encode(inputs, mask)`, which is called only for the rows that are new."""
        rows = zip(inputs["ids"], inputs["real"], inputs["first"], mask, strict=True)
        keys = [
            b"|".join((ids[real].numpy().tobytes(), first[positions].numpy().tobytes()))
            for ids, real, first, positions in rows
        ]
        found = {key: self._vectors[key] for key in keys if key in self._vectors}
        if new := [row for row, key in enumerate(keys) if key not in found]:
            with torch.no_grad():
                encoded = encode({name: part[new] for name, part in inputs.items()}, mask[new])
            for row, vectors in zip(new, encoded, strict=True):
                found[keys[row]] = kept = vectors[mask[row]].half()
                if self._bytes < MOST_BYTES:
                    self._vectors[keys[row]] = kept
                    self._bytes += kept.nbytes
        return nn.utils.rnn.pad_sequence([found[key] for key in keys], batch_first=True).float()
