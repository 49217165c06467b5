"""Dividing windows into batches that fit in memory."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from runexp.errors import RunError, is_out_of_memory
from runexp.text.windows import Window

log = logging.getLogger("runexp")

_T = TypeVar("_T")


def _positions(window: Window) -> int:
    return len(window.pieces)


@dataclass
class Splitter:
    """Divides windows into batches that fit in memory."""

    most_windows: int | None = None
    # The most positions in a batch, padding included.
    positions: int = sys.maxsize
    # How many positions a window counts for.
    size: Callable[[Window], int] = _positions
    # A batch is divided if that saves more than so many positions of padding.
    most_padding: int = sys.maxsize

    def split(self, windows: Sequence[Window], places: Sequence[int]) -> Iterator[list[int]]:
        """Batches of `places`, which index `windows`. Similar lengths go together."""
        sizes = {place: self.size(windows[place]) for place in places}
        order = sorted(places, key=lambda place: -sizes[place])
        start = 0
        while start < len(order):
            size = max(1, self.positions // sizes[order[start]])
            size = min(size, self.most_windows or size)
            size = self._with_little_padding([sizes[p] for p in order[start : start + size]])
            yield order[start : start + size]
            start += size

    def _with_little_padding(self, sizes: Sequence[int]) -> int:
        """How many of these windows to take, from the longest."""
        saved, at = max(((sizes[0] - own) * (len(sizes) - at), at) for at, own in enumerate(sizes))
        return self._with_little_padding(sizes[:at]) if saved > self.most_padding else len(sizes)

    def apply(
        self, function: Callable[[list[int]], Iterable[_T]], windows: Sequence[Window]
    ) -> list[_T]:
        """A result for each window. `function` takes a batch's places, and changes nothing."""
        done: dict[int, _T] = {}
        while waiting := [place for place in range(len(windows)) if place not in done]:
            for part in self.split(windows, waiting):
                try:
                    done.update(zip(part, function(part), strict=True))
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self.shrink([windows[place] for place in part])
                    log.warning("memory ran out, so the work goes on in smaller batches")
                    break
        return [done[place] for place in range(len(windows))]

    def shrink(self, failed: Sequence[Window]) -> None:
        """From now on, stay within half of a batch that did not fit."""
        longest = max(map(self.size, failed))
        if len(failed) == 1:
            raise RunError(
                f"the record with id {failed[0].record} does not fit in memory even alone, in a "
                f"window of {longest} positions. Lower `max_length`, set "
                "`gradient_checkpointing = true` or a half `precision`, or use a smaller encoder."
            )
        self.positions = longest * -(-len(failed) // 2)
