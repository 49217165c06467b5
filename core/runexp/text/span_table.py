"""The predicted spans of a whole batch of texts, as arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter, itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from runexp.records import UNLABELLED_FIELDS, Example, Span, make_many
from runexp.text.windows import Window

Array = NDArray[Any]


@dataclass(frozen=True)
class SpanTable:
    """A row for each span or near-miss. Offsets count characters."""

    # The index of the span's text in the batch.
    text: Array
    start: Array
    end: Array
    score: Array
    chosen: Array
    # These two hold objects, as a `Span` does.
    label: Array
    subject: Array

    @classmethod
    def of(cls, found: Iterable[tuple[int, Span, bool]]) -> Self:
        """From each span with its text's index, and whether it is chosen."""
        rows = [
            (at, s.start, s.end, s.score or 0, kept, s.label, s.subject) for at, s, kept in found
        ]
        columns = zip(*rows, strict=True) if rows else [()] * 7
        return cls(*map(np.array, columns, (int, int, int, float, bool, object, object)))

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        columns = zip(*(vars(table).values() for table in tables or [cls.of(())]), strict=True)
        return cls(*map(np.concatenate, columns))

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def is_relation(self) -> Array:
        return self.subject.astype(bool)

    def spans(self) -> list[Span]:
        if not ((self.start >= 0) & (self.start < self.end)).all():
            raise ValueError("a span needs 0 <= start < end")
        names = "start", "end", "label", "score", "subject"
        return make_many(Span, len(self.text), **{n: getattr(self, n).tolist() for n in names})

    def conflicting_texts(self) -> Array:
        """The texts whose chosen spans might conflict: two overlap, or one needs its subject."""
        chosen = self[self.chosen]
        # Offsets on one line, on which each text lies after the one before.
        origin = chosen.text * chosen.end.max(initial=0)
        order = np.argsort(origin + chosen.start)
        overlaps = order[1:][(origin + chosen.start)[order[1:]] < (origin + chosen.end)[order[:-1]]]
        return np.union1d(chosen.text[overlaps], chosen.text[chosen.is_relation])

    def revise(
        self, examples: Sequence[Example], texts: Array, change: Callable[[Example], Example]
    ) -> Self:
        """Apply `change` to a few of the texts, for work that must look at spans one by one."""
        if not len(texts):
            return self
        indices, rows = np.unique(texts), np.isin(self.text, texts)
        part = replace(self[rows], text=indices.searchsorted(self.text[rows]))
        changed = map(change, part.attach([examples[at] for at in indices.tolist()]))
        found = (
            (at, span, chosen)
            for at, example in zip(indices.tolist(), changed, strict=True)
            for spans, chosen in ((example.spans or (), True), (example.candidates, False))
            for span in spans
        )
        return self.join([self[~rows], self.of(found)])

    def attach(self, examples: Sequence[Example]) -> list[Example]:
        """Copies of the examples with these spans and candidates, in reading order."""
        kinds = self.label.tolist()
        if self.is_relation.any():
            kinds = [(n, s.key if s else ()) for n, s in zip(kinds, self.subject, strict=True)]
        ranks = {kind: rank for rank, kind in enumerate(sorted(set(kinds)))}
        rank = np.fromiter(map(ranks.__getitem__, kinds), int, len(kinds))
        group = 2 * self.text + ~self.chosen
        order = np.lexsort((rank, self.end, self.start, group))
        spans = tuple(self[order].spans())
        bounds = group[order].searchsorted(np.arange(2 * len(examples) + 1)).tolist()
        groups = [spans[start:end] for start, end in pairwise(bounds)]
        kept = {name: map(attrgetter(name), examples) for name in UNLABELLED_FIELDS}
        return make_many(Example, len(examples), spans=groups[::2], candidates=groups[1::2], **kept)


def merge_guesses(cuts: Sequence[Sequence[Window]], guesses: Sequence[Any]) -> tuple[Array, ...]:
    """Place the windows' guesses in their texts, each from the window with most context for it.

    `cuts` has each text's windows, and `guesses` has rows like `Guess` for each window in turn.
    The result has a column of indices into `cuts`, and then those of `Guess`.
    """
    offsets = [window.offsets for windows in cuts for window in windows]
    places, edges = [*chain.from_iterable(offsets)], np.cumsum([0, *map(len, offsets)])

    def offset(positions: Array, side: int) -> Array:
        return np.fromiter(map(itemgetter(side), map(places.__getitem__, positions.tolist())), int)

    cut = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
    window = np.repeat(np.arange(len(offsets)), list(map(len, guesses)))
    rows = np.concatenate([np.empty((0, 5)), *filter(len, guesses)])
    first, last, label = rows[:, :3].T.astype(int)
    start, end = offset(edges[window] + first, 0), offset(edges[window] + last - 1, 1)
    columns = cut[window], start, end, label, rows[:, 3], rows[:, 4] > 0
    if all(len(windows) < 2 for windows in cuts):
        return columns
    # (3, guess): the window before, its own, and the one after.
    other = (window + np.arange(-1, 2)[:, None]).clip(0, len(offsets) - 1)
    before, after = start - offset(edges[:-1], 0)[other], offset(edges[1:] - 1, 1)[other] - end
    # No context is lost at the start or end of the text, so that side does not count.
    opens = (np.diff(cut, prepend=-1) > 0)[other] & (before >= 0)
    closes = (np.diff(cut, append=len(cuts)) > 0)[other] & (after >= 0)
    margin = np.where(opens, after, np.where(closes, before, np.minimum(before, after)))
    best = np.where(cut[other] == cut[window], margin, -np.inf).argmax(0)
    is_own = other[best, np.arange(len(window))] == window
    return tuple(column[is_own] for column in columns)
