"""The head's decoder. It is a separate module, since an export runs it without torch."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Decoder, Guess, Target


class RunDecoder(Decoder):
    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        """Leave out a span that overlaps the one before, or would merge with it."""
        kept: list[Target] = []
        for span in sorted(targets):
            if not kept or span.start >= kept[-1].end + (span.label == kept[-1].label):
                kept.append(span)
        return kept

    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        confidence = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
        guesses, start = [], 0
        for tag, run in groupby(logits.argmax(1).tolist()):
            end = start + len(list(run))
            if tag:
                guesses.append(Guess(start, end, tag - 1, float(confidence[start:end].min())))
            start = end
        return guesses
