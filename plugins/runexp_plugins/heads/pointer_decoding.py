"""Decoding start and end pointers into spans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Decoder, Guess, Target, near_miss_floor
from runexp_plugins.heads.selection import largest_compatible
from runexp_plugins.heads.span_decoding import choose


class PointerDecoder(Decoder):
    """A pair's score is the geometric mean of its two pointers, times the probability that no
    other pointer of its label lies between them. So spans of one label cannot nest."""

    def explain_scores(self) -> str:
        return (
            "`logits` is (batch, position, edge, label). It has the log odds that a span's first "
            "position (edge 0) or its last (edge 1) is there."
        )

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        narrow = [t for t in targets if t.end - t.start <= self.options.max_width]
        disjoint = [
            target
            for label in sorted({t.label for t in narrow})
            for target in largest_compatible([t for t in narrow if t.label == label], nested=False)
        ]
        return largest_compatible(disjoint, self.nested)

    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        off = -np.logaddexp(0, logits.astype(np.float64))  # log(1 - p)
        on = off + logits
        # Running sums of "no start after the span's start" and "no end before its end".
        no_pointer = off[:, 0].cumsum(0) + off[:, 1].cumsum(0) - off[:, 1]
        floor = np.log(near_miss_floor.get())
        starts, labels = np.nonzero(on[:, 0] >= 2 * floor)
        reach = starts[:, None] + np.arange(min(self.options.max_width, len(logits)))
        pair, width = np.nonzero(reach < len(logits))
        start, last, label = starts[pair], starts[pair] + width, labels[pair]
        log_p = (on[start, 0, label] + on[last, 1, label]) / 2
        log_p += no_pointer[last, label] - no_pointer[start, label]
        near = log_p >= floor
        log_p = np.minimum(log_p[near], -1e-12)
        found = np.stack([start, last + 1, label], -1)[near]
        return choose(found, log_p - np.log(-np.expm1(log_p)), np.exp(log_p), self.nested)
