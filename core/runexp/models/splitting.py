"""Length-sorted batching of windows, which retries with smaller batches if memory runs out."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from runexp.errors import RunError, is_out_of_memory
from runexp.logs import log
from runexp.text.windows import Window

_T = TypeVar("_T")


def _positions(window: Window) -> int:
    return len(window.pieces)


@dataclass
class Splitter:
    """Divides windows into batches within these limits."""

    most_windows: int | None = None
    # The maximum number of positions in a batch, padding included.
    positions: int = sys.maxsize
    # How many positions a window counts for.
    size: Callable[[Window], int] = _positions
    # A batch is split in two if that saves more padding positions than this.
    most_padding: int = sys.maxsize

    def split(self, windows: Sequence[Window], indices: Sequence[int]) -> Iterator[list[int]]:
        """Group `indices` of `windows` into batches of similar length, longest first."""
        sizes = {index: self.size(windows[index]) for index in indices}
        order = sorted(indices, key=lambda index: -sizes[index])
        start = 0
        while start < len(order):
            size = max(1, self.positions // sizes[order[start]])
            size = min(size, self.most_windows or size)
            size = self._with_little_padding([sizes[p] for p in order[start : start + size]])
            yield order[start : start + size]
            start += size

    def _with_little_padding(self, sizes: Sequence[int]) -> int:
        """How many of these windows, sorted longest first, to keep in the batch."""
        saved, at = max(((sizes[0] - n) * (len(sizes) - at), at) for at, n in enumerate(sizes))
        return self._with_little_padding(sizes[:at]) if saved > self.most_padding else len(sizes)

    def apply(
        self, function: Callable[[list[int]], Iterable[_T]], windows: Sequence[Window]
    ) -> list[_T]:
        """A result for each window. `function` takes a batch's indices, and may be retried."""
        done: dict[int, _T] = {}
        while waiting := [index for index in range(len(windows)) if index not in done]:
            for batch in self.split(windows, waiting):
                try:
                    done.update(zip(batch, function(batch), strict=True))
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self.shrink([windows[index] for index in batch])
                    log.warning("memory ran out, so the work goes on in smaller batches")
                    break
        return [done[index] for index in range(len(windows))]

    def shrink(self, failed: Sequence[Window]) -> None:
        """Limit later batches to half the size of one that ran out of memory."""
        longest = max(map(self.size, failed))
        if len(failed) == 1:
            raise RunError(
                f"the record with id {failed[0].record} does not fit in memory even alone, in a "
                f"window of {longest} positions. Lower `max_length`, set "
                "`gradient_checkpointing = true` or a half `precision`, or use a smaller encoder."
            )
        self.positions = longest * -(-len(failed) // 2)
