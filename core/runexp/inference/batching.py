"""Dividing windows into batches that fit in memory."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runexp.api.text import Window
from runexp.errors import RunError


@dataclass
class Splitter:
    most_windows: int | None = None
    # The most positions in a batch, padding included.
    positions: int = sys.maxsize

    def split(self, windows: Sequence[Window], places: Sequence[int]) -> Iterator[list[int]]:
        """Batches of `places`, which index `windows`. Similar lengths go together."""
        order = sorted(places, key=lambda place: -len(windows[place].pieces))
        start = 0
        while start < len(order):
            size = max(1, self.positions // len(windows[order[start]].pieces))
            size = min(size, self.most_windows or size)
            yield order[start : start + size]
            start += size

    def shrink(self, failed: Sequence[Window]) -> None:
        """From now on, stay within half of a batch that did not fit."""
        longest = max(len(window.pieces) for window in failed)
        if len(failed) == 1:
            raise RunError(
                f"the record with id {failed[0].record} does not fit in memory even alone, in a "
                f"window of {longest} positions. Lower `max_length`, set "
                "`gradient_checkpointing = true` or a half `precision`, or use a smaller encoder."
            )
        self.positions = longest * -(-len(failed) // 2)
