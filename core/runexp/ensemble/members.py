"""The members of a vote: validating and aligning them, their weights, and trimming spans."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runexp.errors import InputError, count
from runexp.evaluation.alignment import align, place, require_labelled
from runexp.evaluation.results import Abstention
from runexp.records import Example, Span, Task, is_nested, is_single_label


@dataclass(frozen=True)
class Member:
    """One system's predictions and metadata. A field is None if the system does not declare it."""

    name: str
    examples: Sequence[Example]
    # Every label that the system can give. It abstains on any other.
    labels: tuple[str, ...] | None = None
    nested: bool | None = None
    single_label: bool | None = None
    abstains: Abstention | None = None

    def knows(self, label: str) -> bool:
        return self.labels is None or label in self.labels

    def judges(self, span: Span) -> bool:
        """Whether it could have given a span of this kind."""
        return self.knows(span.label) and not (span.subject and self.abstains == "relations")

    @cached_property
    def is_single_label(self) -> bool:
        """Prefer `single_label`: a multi-label model may happen to give each text one class."""
        return is_single_label(self.examples) if self.single_label is None else self.single_label

    @cached_property
    def has_nested_spans(self) -> bool:
        """Duplicates of a span do not count as nesting."""
        distinct = ((e, {span.key: span for span in e.spans or ()}) for e in self.examples)
        return is_nested(Example(e.id, e.text, tuple(spans.values())) for e, spans in distinct)


def check_members(members: Sequence[Member], *, by_position: bool = False) -> list[Member]:
    """Validate the members, and return them with their records aligned."""
    for member in members:
        require_labelled(member.name, member.examples)
        _check_scores(member)
    aligned = align([(m.name, m.examples) for m in members], by_position=by_position)
    for member in members:
        if member.labels is not None:
            refuse_other_labels([member], member)
    return [replace(m, examples=examples) for m, examples in zip(members, aligned, strict=True)]


def _check_scores(member: Member) -> None:
    for example in member.examples:
        for span in (*(example.spans or ()), *example.candidates):
            if span.score is not None and not 0 <= span.score <= 1:
                raise InputError(
                    f"{place(member.name, example)} gives the span {span.start}-{span.end} "
                    f"({span.label}) the score {span.score}. A vote needs scores from 0 to 1: "
                    "rescale them, or leave them out."
                )
        # A missing score counts as 1, which makes no sense for a rejected candidate.
        if any(span.score is None for span in example.candidates):
            raise InputError(
                f"{place(member.name, example)} has a candidate with no score. "
                "Give each candidate a score, or leave `candidates` out."
            )


def refuse_other_labels(members: Sequence[Member], source: Member) -> None:
    """Refuse any label that `source` does not declare."""
    known = set(source.labels or ())
    advice = "Rename or drop labels, so that the members spell them alike."
    for member in members:
        if unknown := sorted(set(member.labels or ()) - known):
            raise InputError(
                f"{member.name} declares labels that {source.name} lacks: "
                f"{', '.join(unknown)}. {advice}"
            )
        for example in member.examples:
            for span in (*(example.spans or ()), *example.candidates):
                if span.label not in known:
                    raise InputError(
                        f'{place(member.name, example)} uses the label "{span.label}", which is '
                        f"not one that {source.name} declares ({', '.join(sorted(known))}). "
                        f"{advice}"
                    )


def check_weights(weights: Sequence[float], names: Sequence[str]) -> None:
    """Raise an InputError for invalid weights. The caller prefixes the key's or flag's name."""
    if len(weights) != len(names):
        raise InputError(
            f"has {count(len(weights), 'value')} for {count(len(names), 'member')} "
            f"({', '.join(names)}). "
            "Give one weight per member, or leave `weights` out for an equal vote."
        )
    for name, weight in zip(names, weights, strict=True):
        if not math.isfinite(weight):
            raise InputError(f"gives {name} the weight {weight}. Give a finite number.")
        if weight < 0:
            raise InputError(
                f"gives {name} the negative weight {weight:g}. "
                "Give a positive number, or 0 to ignore that member."
            )
    if not any(weights):
        raise InputError(
            "is all zeros, so no span could get any support. "
            "Give at least one member a positive weight."
        )


def normalise_weights(weights: Sequence[float] | None, names: Sequence[str]) -> list[float]:
    """Each member's share of the total weight. No weights means equal shares."""
    if not names:
        raise InputError("a vote needs at least one member.")
    if weights is None:
        weights = [1.0] * len(names)
    try:
        check_weights(weights, names)
    except InputError as error:
        raise InputError(f"`weights` {error}") from None
    # Scaled first, because the sum of finite weights can still overflow.
    scaled = [weight / max(weights) for weight in weights]
    total = math.fsum(scaled)
    return [weight / total for weight in scaled]


def refuse_trimming(task: Task) -> None:
    if task == "classes":
        raise InputError("`trim` would cut classes, which span their whole texts. Leave it out.")


def trim_member(member: Member) -> Member:
    """Strip punctuation and whitespace from the ends of spans, and drop those left empty."""
    examples = [
        replace(e, spans=_trim(e.text, e.spans or ()), candidates=_trim(e.text, e.candidates))
        for e in member.examples
    ]
    return replace(member, examples=examples)


def _trim(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    def trimmed(span: Span) -> Span | None:
        offsets, subject = range(span.start, span.end), span.subject and trimmed(span.subject)
        first, last = (
            next((at for at in order if not _is_strippable(text[at])), None)
            for order in (offsets, reversed(offsets))
        )
        if first is None or last is None or (span.subject and not subject):
            return None
        return replace(span, start=first, end=last + 1, subject=subject)

    return tuple(filter(None, map(trimmed, spans)))


def _is_strippable(character: str) -> bool:
    return character.isspace() or unicodedata.category(character).startswith("P")
