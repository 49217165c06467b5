"""Selecting the maximum-weight set of compatible spans, by dynamic programming."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from runexp.api import Target


class Weighted(NamedTuple):
    """A span with the gain from selecting it."""

    start: int
    end: int
    label: int
    weight: float


def best_flat(spans: Sequence[Weighted]) -> list[Weighted]:
    """The maximum-weight set in which no two spans overlap: weighted interval scheduling."""
    ordered = sorted(spans, key=lambda span: (span.end, span.start, span.label))
    ends = [span.end for span in ordered]
    earlier = [bisect_right(ends, span.start) for span in ordered]
    best = [0.0]  # best[n]: the greatest total among the first n spans
    for span, before in zip(ordered, earlier, strict=True):
        best.append(max(best[-1], best[before] + span.weight))
    chosen, left = [], len(ordered)
    while left:
        if best[left] == best[left - 1]:
            left -= 1
        else:
            chosen.append(ordered[left - 1])
            left = earlier[left - 1]
    return chosen[::-1]


def best_nested(spans: Sequence[Weighted]) -> list[Weighted]:
    """The maximum-weight set in which no two spans cross. Equal boundaries are allowed."""
    cells: dict[tuple[int, int], list[Weighted]] = {}
    for span in spans:
        if span.weight > 0:
            cells.setdefault((span.start, span.end), []).append(span)
    bounds = sorted(cells)
    # For each interval, narrowest first: its weight plus that of the best set inside it.
    totals: dict[tuple[int, int], Weighted] = {}
    inside: dict[tuple[int, int], list[Weighted]] = {}
    for start, end in sorted(bounds, key=lambda cell: cell[1] - cell[0]):
        near = bounds[bisect_left(bounds, (start, 0)) : bisect_left(bounds, (end, 0))]
        inner = best_flat([totals[cell] for cell in near if cell[1] <= end and cell in totals])
        inside[start, end] = inner
        weight = sum(span.weight for span in (*cells[start, end], *inner))
        totals[start, end] = Weighted(start, end, 0, weight)
    chosen, pending = [], best_flat(list(totals.values()))
    while pending:
        cell = pending.pop()[:2]
        chosen += cells[cell]
        pending += inside[cell]
    return sorted(chosen)


def best_set(spans: Sequence[Weighted], nested: bool) -> list[Weighted]:
    return best_nested(spans) if nested else best_flat(spans)


def largest_compatible(targets: Sequence[Target], nested: bool) -> list[Target]:
    """The largest compatible subset of `targets`. Ties go to the wider spans."""
    spans = [Weighted(*target, 1 + (target.end - target.start) * 1e-6) for target in targets]
    return [Target(*span[:3]) for span in best_set(spans, nested)]
