"""Predictions as the columns of a table, for files and DataFrames alike."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from runexp.errors import count
from runexp.io.documents import page_of
from runexp.io.mentions import join_cell
from runexp.io.native import to_record
from runexp.io.tables import CLASS, Columns, Row, cell_text, unused_names
from runexp.linking import columns as links
from runexp.logs import log
from runexp.models.base import OutputKind
from runexp.models.calibration import check_score
from runexp.records import Example, Span

if TYPE_CHECKING:
    from runexp.linking.linker import Linker

# The most characters that `context` shows on each side of a mention.
CONTEXT_CHARACTERS = 40


def confidence(example: Example) -> float:
    """The lowest probability of any decision to keep a span or to reject a candidate."""
    kept = (1 if span.score is None else span.score for span in example.spans or ())
    return min([1, *kept, *(1 - (span.score or 0) for span in example.candidates)])


def context(text: str, span: Span) -> str:
    """The mention and a few words on each side of it, on one line."""
    start, end = max(span.start - CONTEXT_CHARACTERS, 0), span.end + CONTEXT_CHARACTERS
    before, after = text[start : span.start], text[span.end : end]
    # Drop the words that the limit cuts, unless the script has no spaces.
    before = re.sub(r"^\S*\s", "", before) if start else before
    after = re.sub(r"\s\S*\Z", "", after) if end < len(text) else after
    return " ".join(f"{before}{text[span.start : span.end]}{after}".split())


@dataclass(frozen=True)
class OutputColumns:
    """The columns that hold a model's predictions. `_headers` names them, `rows` fills them."""

    labels: Sequence[str]
    kind: OutputKind
    scores: bool = False
    # Rows whose confidence is below this are flagged.
    review: float | None = None
    long: bool = False
    # Whether a span's row has the words around it.
    context: bool = False
    # Whether the examples are documents, which may have pages and a problem.
    documents: bool = False
    # Whether each row has its whole text.
    text: bool = False
    # Whether the model may leave stretches unanswered, which must not look like "no entities".
    unknown: bool = False
    linker: "Linker | None" = None
    # The labels whose mentions are in the table already.
    present: Container[str] = ()

    def __post_init__(self) -> None:
        check_score("review", self.review)

    def fill(self, taken: Iterable[str], predicted: Iterable[Example]) -> Columns:
        """The new columns, renamed to avoid the names in `taken`. The cells are made lazily."""
        return self.holding(taken, map(self.rows, predicted))

    def holding(self, taken: Iterable[str], rows: Iterable[list[Row]]) -> Columns:
        """`fill`, from the `rows` of each example."""
        wanted, kinds = zip(*self._headers(), strict=True)
        names = unused_names(wanted, taken, "_predicted")
        if renamed := [new for old, new in zip(wanted, names, strict=True) if old != new]:
            log.info("As the plain names are taken, predictions are in: %s.", ", ".join(renamed))
        return Columns(dict(zip(names, kinds, strict=True)), _noting_empty(rows), self.long)

    @cached_property
    def _groups(self) -> Sequence[tuple[str, bool, bool]]:
        """Each label, whether it has a column of mentions, and whether it has those of links."""
        names, linker = [CLASS] if self.kind == "classes" else self.labels, self.linker
        groups = [(n, n not in self.present, bool(linker and linker.covers(n))) for n in names]
        # An ancestor may be inferred although the model has no label for it.
        inferable = linker.labels if linker and linker.has_parents else ()
        spelled = {name.lower() for name in names}
        return groups + [(name, False, True) for name in inferable if name.lower() not in spelled]

    def _headers(self) -> Iterator[tuple[str, type]]:
        yield from [("text", str)] * self.text
        if self.long:
            yield from [("page", int)] * self.documents
            yield from {"label": str, "mention": str, "start": int, "end": int}.items()
            yield "score", float
            if self.kind == "relations":
                yield from {"subject": str, "subject_start": float, "subject_end": float}.items()
            yield from [("context", str)] * self.context
            yield from links.SPAN_HEADERS if self.linker else ()
        for name, has_mentions, has_links in () if self.long else self._groups:
            if has_mentions:
                yield name, str
                yield from [(f"{name}_score", float)] * self.scores
            yield from links.label_headers(name, self.scores) if has_links else ()
        yield from links.record_headers(self.linker) if self.linker else ()
        yield from [("review", bool)] * (self.review is not None)
        yield from [("problem", str)] * self.documents
        yield from [("unknown", str)] * self.unknown

    def rows(self, example: Example) -> list[Row]:
        """The new cells of each row that the example becomes."""
        spans = example.spans or ()
        problem = example.extra.get("problem") if self.documents else None
        first, last = [example.text] * self.text, [problem] * self.documents
        if self.unknown:
            last.append(cell_text(to_record(example).get("unknown")) or None)
        if self.review is not None:
            is_doubtful = confidence(example) < self.review or not spans or example.unknown
            if self.linker and links.needs_review(example, self.linker, self.review):
                is_doubtful = True
            last.insert(0, bool(problem or (is_doubtful and example.text.strip())))
        if self.linker:
            last = [*links.record_cells(example, self.linker), *last]
        if not self.long:
            rows = [self._wide_row(example)]
        elif (problem or example.unknown) and not spans:
            rows = [[None] * (len([*self._headers()]) - len(first) - len(last))]
        else:
            rows = [self._long_row(example, span) for span in spans]
        return [[*first, *row, *last] for row in rows]

    def _long_row(self, example: Example, span: Span) -> Row:
        cells: list[Any] = [page_of(example, span.start)] if self.documents else []
        cells += [span.label, span.text, span.start, span.end, span.score]
        if self.kind == "relations":
            cells += [getattr(span.subject, key, None) for key in ("text", "start", "end")]
        if self.context:
            cells.append(context(example.text, span))
        return cells + links.span_cells(span) if self.linker else cells

    def _wide_row(self, example: Example) -> Row:
        grouped: dict[str, list[Span]] = defaultdict(list)
        for span in example.spans or ():
            grouped[CLASS if self.kind == "classes" else span.label].append(span)
        cells: list[Any] = []
        for name, has_mentions, has_links in self._groups:
            group = grouped.get(name)
            if has_mentions:
                cells.append(group and join_cell(list(map(self._cell_text, group))))
            if has_mentions and self.scores:
                cells.append(group and min(span.score or 0.0 for span in group))
            if has_links:
                cells += links.label_cells(example, name, group or (), self.scores)
        return cells

    def _cell_text(self, span: Span) -> str:
        if self.kind == "classes":
            return span.label
        return f"{span.subject.text} → {span.text}" if span.subject else str(span.text)


def _noting_empty(rows: Iterable[list[Row]]) -> Iterator[list[Row]]:
    empty = 0
    for each in rows:
        empty += not each
        yield each
    if empty:
        log.info("Left out, for having no span: %s.", count(empty, "row"))
