"""`Span` and `Example`: the representation of labelled text throughout runexp."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Literal, NamedTuple, TypeVar

from runexp.highlighting import highlighted

SPLITS = ("train", "dev", "test", "unlabelled")
NESTED_SHARE = 0.01
SHOWN_IN_NOTEBOOK = 50
# The fields of an `Example` that `with_spans` keeps.
UNLABELLED_FIELDS = ("id", "text", "tokens", "document", "extra", "line")

# Start, end and label, and for a relation its subject's key.
SpanKey = tuple[Any, ...]
# Whether labels apply to parts of a text (relations included) or to the whole text.
Task = Literal["spans", "classes"]
LabelKind = Literal["flat spans", "nested spans", "relations", "classes"]
_T = TypeVar("_T")


class LinkCandidate(NamedTuple):
    """A row of a link table that a mention may refer to."""

    link: str
    link_name: str | None = None
    link_score: float | None = None


class LinkDetails(NamedTuple):
    """The linked row's name and probability or, for a span with no link, the likeliest rows."""

    name: str | None = None
    score: float | None = None
    candidates: tuple[LinkCandidate, ...] = ()


class Inferred(NamedTuple):
    """An ancestor of a linked row that the text does not mention, such as a city's province."""

    label: str | None
    link: str
    link_name: str | None = None


@dataclass(frozen=True, slots=True)
class Span:
    """A labelled stretch of text. Offsets count code points, and `end` is exclusive.

    A text's class is a span over all of it. A relation is the span of its object, with a `subject`.
    """

    start: int
    end: int
    label: str
    score: float | None = None
    subject: "Span | None" = None
    # The id of the row that it refers to in a link table. It is not part of `key`.
    link: str | None = None
    # One field instead of three, since every field makes each predicted span slower to build.
    link_details: LinkDetails | None = None
    # The mention. It is set only on a model's predictions.
    text: str | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise ValueError(f"a span needs 0 <= start < end, not {self.start} and {self.end}")
        if not self.label:
            raise ValueError("a span needs a label")

    @property
    def key(self) -> SpanKey:
        """The span's identity in scoring and voting. Keys sort in reading order."""
        if self.subject is None:
            return self.start, self.end, self.label
        return self.start, self.end, self.label, self.subject.key

    @property
    def layer(self) -> SpanKey:
        """Only spans in the same layer can conflict. Each (relation, subject) pair is a layer."""
        return () if self.subject is None else (self.label, self.subject.key)

    @property
    def path(self) -> tuple[str, ...]:
        """The labels along the chain of subjects, ending with this span's."""
        return (*(self.subject.path if self.subject else ()), self.label)

    @property
    def link_name(self) -> str | None:
        return self.link_details.name if self.link_details else None

    @property
    def link_score(self) -> float | None:
        return self.link_details.score if self.link_details else None

    @property
    def link_candidates(self) -> tuple[LinkCandidate, ...]:
        return self.link_details.candidates if self.link_details else ()

    def with_subjects(self, change: Callable[["Span"], "Span"]) -> "Span":
        """Apply `change` to this span and, recursively, to its subject."""
        if self.subject is None:
            return change(self)
        return change(replace(self, subject=self.subject.with_subjects(change)))

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


def make_many(kind: type[_T], number: int, **columns: Iterable[Any]) -> list[_T]:
    """Spans or examples from columns, with no checks. Filling a field at a time is much faster."""
    made = list(map(object.__new__, repeat(kind, number)))
    for name, declared in vars(kind)["__dataclass_fields__"].items():
        values = columns.get(name, repeat(declared.default))
        deque(map(getattr(kind, name).__set__, made, values), maxlen=0)
    return made


class Unknown(NamedTuple):
    """A stretch of text in which spans of `label`, or with None of any label, may be unmarked."""

    start: int
    end: int
    label: str | None = None

    def covers(self, span: Span) -> bool:
        is_inside = self.start <= span.start and span.end <= self.end
        if is_inside and self.label in (None, span.label):
            return True
        return span.subject is not None and self.covers(span.subject)


@dataclass(frozen=True, slots=True)
class Example:
    """One record. `spans` is None when it is unlabelled, and empty when it has no entities."""

    id: str
    text: str
    spans: tuple[Span, ...] | None = None
    # Spans that scored just under the threshold. Only ensemble voting uses them.
    candidates: tuple[Span, ...] = ()
    # (start, end) of each token, where the file gave tokens.
    tokens: tuple[tuple[int, int], ...] | None = None
    # Shared by the sentences of one document.
    document: str | None = None
    # The record's other keys, carried through unread.
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # Where the record starts in its file, for messages; 0 when it came from no file.
    line: int = field(default=0, compare=False)
    # Labels that the file says the text does not have, as UIE's negatives do.
    absent_labels: tuple[str, ...] = ()
    # What the labels do not say. It is neither taught nor scored.
    unknown: tuple[Unknown, ...] = ()
    # Whether spans may be missing anywhere. A float is the estimated share that is marked.
    partial: bool | float = False
    # The ancestors of its linked rows that the text leaves out.
    inferred: tuple[Inferred, ...] = ()
    # Why its links need a person's review: which of its parts contradict each other.
    link_review: str | None = None

    def __post_init__(self) -> None:
        for span in (*(self.spans or ()), *self.candidates):
            if span.end > len(self.text):
                raise ValueError(
                    f"the span {span.start}-{span.end} ({span.label}) ends past its text, "
                    f"which has {len(self.text)} characters"
                )

    def with_spans(
        self, spans: tuple[Span, ...] | None, candidates: tuple[Span, ...] = ()
    ) -> "Example":
        """A copy with these spans, and with nothing left of its own labels."""
        return Example(
            self.id, self.text, spans, candidates, self.tokens, self.document, self.extra, self.line
        )

    def with_links(
        self, spans: tuple[Span, ...], inferred: tuple[Inferred, ...], review: str | None
    ) -> "Example":
        """A copy with these linked spans. It is twice as fast as `replace`."""
        record = self.candidates, self.tokens, self.document, self.extra, self.line
        gaps = self.absent_labels, self.unknown, self.partial
        return Example(self.id, self.text, spans, *record, *gaps, inferred, review)

    def without_links(self) -> "Example":
        """The record as training sees it. If it has no links, it is returned as it is."""
        has_links = any(span.link or span.link_details for span in self.spans or ())
        if not (has_links or self.inferred or self.link_review):
            return self
        spans = self.spans and tuple(replace(s, link=None, link_details=None) for s in self.spans)
        return replace(self, spans=spans, inferred=(), link_review=None)

    def _repr_html_(self) -> str:
        return highlighted(self)


class Examples(list[Example]):
    """A list that a notebook shows with its spans highlighted."""

    def _repr_html_(self) -> str:
        hidden = len(self) - SHOWN_IN_NOTEBOOK
        more = f"<p>… and {hidden:,} more.</p>" if hidden > 0 else ""
        return "".join(map(highlighted, self[:SHOWN_IN_NOTEBOOK])) + more


def name_mentions(example: Example) -> Example:
    """Set each span's `text` in place. The spans must not be shared with another example."""
    text, name = example.text, vars(Span)["text"].__set__
    for span in (*(example.spans or ()), *example.candidates):
        part: Span | None = span
        while part:
            name(part, text[part.start : part.end])
            part = part.subject
    return example


# A corpus's examples, by the name of their split.
Splits = Mapping[str, Sequence[Example]]


def labels_of(examples: Iterable[Example]) -> tuple[str, ...]:
    return tuple(sorted({span.label for example in examples for span in example.spans or ()}))


def is_labelled(examples: Iterable[Example]) -> bool:
    return all(example.spans is not None for example in examples)


def is_class(span: Span, text: str) -> bool:
    return span.start == 0 and span.end == len(text) and span.subject is None


def has_classes(examples: Iterable[Example]) -> bool:
    """Whether this is classification data: there are spans, and each covers its whole text."""
    kinds = (is_class(span, e.text) for e in examples for span in e.spans or ())
    return next(kinds, False) and all(kinds)


def task_of(examples: Iterable[Example]) -> Task:
    return "classes" if has_classes(examples) else "spans"


def is_single_label(examples: Sequence[Example]) -> bool:
    """Whether each text that is not blank has exactly one class."""
    return has_classes(examples) and all(
        len(example.spans or ()) == 1 for example in examples if example.text.strip()
    )


def count_overlapping(spans: Iterable[Span]) -> int:
    """How many of one text's entities overlap another. Relations are not counted."""
    ordered = sorted((span for span in spans if span.subject is None), key=lambda span: span.key)
    overlapping = reach = 0
    for index, span in enumerate(ordered):
        meets_next = index + 1 < len(ordered) and ordered[index + 1].start < span.end
        overlapping += span.start < reach or meets_next
        reach = max(reach, span.end)
    return overlapping


def is_nested(examples: Iterable[Example]) -> bool:
    """Whether enough spans overlap for nesting to be intended, and not annotation noise."""
    overlapping = total = 0
    for example in examples:
        overlapping += count_overlapping(example.spans or ())
        total += len(example.spans or ())
    return overlapping > NESTED_SHARE * total
