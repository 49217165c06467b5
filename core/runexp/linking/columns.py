"""Links as the cells of a sheet."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runexp.io.mentions import join_cell
from runexp.records import Example, Inferred, Span

if TYPE_CHECKING:
    from runexp.linking.linker import Linker

SPAN_HEADERS = (("link", str), ("link_name", str), ("link_score", float))


def span_cells(span: Span) -> list[Any]:
    return [span.link, span.link_name, span.link_score]


def label_headers(label: str, scores: bool) -> Iterator[tuple[str, type]]:
    yield from ((f"{label}_id", str), (f"{label}_name", str))
    yield from [(f"{label}_link_score", float)] * scores


def label_cells(example: Example, label: str, spans: Sequence[Span], scores: bool) -> list[Any]:
    """An id and a name for each of the label's spans or, if none has a link, the inferred ones."""
    rows: Sequence[Span | Inferred] = spans
    if not any(span.link for span in spans):
        rows = [item for item in example.inferred if (item.label or "").lower() == label.lower()]
    ids, names = ([getattr(row, key) or "" for row in rows] for key in ("link", "link_name"))
    lowest = min((span.link_score for span in spans if span.link_score is not None), default=None)
    return [join_cell(ids) or None, join_cell(names) or None, *[lowest] * scores]


def record_headers(linker: "Linker") -> Iterator[tuple[str, type]]:
    yield "link_candidates", str
    yield from [("link_inferred", str), ("link_review", str)] * linker.has_parents


def record_cells(example: Example, linker: "Linker") -> list[Any]:
    candidates = [
        f"{example.text[span.start : span.end]}: "
        + ", ".join(f"{item.link} {item.link_name}" for item in span.link_candidates)
        for span in example.spans or ()
        if span.link_candidates
    ]
    cells = [join_cell(candidates) or None]
    if linker.has_parents:
        inferred = [" ".join(filter(None, item)) for item in example.inferred]
        cells += [join_cell(inferred) or None, example.link_review]
    return cells


def needs_review(example: Example, linker: "Linker", least: float) -> bool:
    """Whether its parts contradict each other, or a span has no link that scores `least`."""
    spans = (s for s in example.spans or () if linker.covers(s.label) and not s.subject)
    return bool(example.link_review) or any((span.link_score or 0) < least for span in spans)
