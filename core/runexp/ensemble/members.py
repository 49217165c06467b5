"""The members of a vote and their weights, and what must hold before they are compared."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runexp.errors import InputError, count
from runexp.evaluation.alignment import align, place, require_labelled
from runexp.records import Example, Span, Task, is_nested, is_single_label


@dataclass(frozen=True)
class Member:
    """One system's predictions, and what it declares of itself. None is for what it does not."""

    name: str
    examples: Sequence[Example]
    # Every label that the system can give. It abstains on any other.
    labels: tuple[str, ...] | None = None
    nested: bool | None = None
    single_label: bool | None = None

    def knows(self, label: str) -> bool:
        return self.labels is None or label in self.labels

    @cached_property
    def gives_one_class(self) -> bool:
        """A multi-label model can happen to give each text one, so its own word comes first."""
        return is_single_label(self.examples) if self.single_label is None else self.single_label

    @cached_property
    def overlaps_itself(self) -> bool:
        """A span that is listed twice is no sign of nesting."""
        distinct = ((e, {span.key: span for span in e.spans or ()}) for e in self.examples)
        return is_nested(Example(e.id, e.text, tuple(spans.values())) for e, spans in distinct)


def check_members(members: Sequence[Member], *, by_position: bool = False) -> list[Member]:
    """The members with their records aligned, or an InputError that says who differs where."""
    for member in members:
        require_labelled(member.name, member.examples)
        _check_scores(member)
    aligned = align([(m.name, m.examples) for m in members], by_position=by_position)
    _check_labels(members)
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
        # A missing score stands for certainty, which a near-miss cannot have.
        if any(span.score is None for span in example.candidates):
            raise InputError(
                f"{place(member.name, example)} has a candidate with no score. "
                "Give each candidate a score, or leave `candidates` out."
            )


def _check_labels(members: Sequence[Member]) -> None:
    for member in (member for member in members if member.labels is not None):
        refuse_other_labels([member], member)


def refuse_other_labels(members: Sequence[Member], judge: Member) -> None:
    """Refuse any label that `judge` does not declare."""
    known = set(judge.labels or ())
    advice = "Rename or drop labels, so that the members spell them alike."
    for member in members:
        if odd := sorted(set(member.labels or ()) - known):
            raise InputError(
                f"{member.name} declares labels that {judge.name} lacks: {', '.join(odd)}. {advice}"
            )
        for example in member.examples:
            for span in (*(example.spans or ()), *example.candidates):
                if span.label not in known:
                    raise InputError(
                        f'{place(member.name, example)} uses the label "{span.label}", which is '
                        f"not one that {judge.name} declares ({', '.join(sorted(known))}). {advice}"
                    )


def check_weights(weights: Sequence[float], names: Sequence[str]) -> None:
    """Raise an InputError whose message reads on from the name of the key or flag."""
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


def shares_of(weights: Sequence[float] | None, names: Sequence[str]) -> list[float]:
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
    """Take punctuation and spaces off the edges of spans. A span of nothing else is dropped."""
    examples = [
        replace(e, spans=_trim(e.text, e.spans or ()), candidates=_trim(e.text, e.candidates))
        for e in member.examples
    ]
    return replace(member, examples=examples)


def _trim(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    def trimmed(span: Span) -> Span | None:
        places, subject = range(span.start, span.end), span.subject and trimmed(span.subject)
        first, last = (
            next((at for at in order if not _is_edge(text[at])), None)
            for order in (places, reversed(places))
        )
        if first is None or last is None or (span.subject and not subject):
            return None
        return replace(span, start=first, end=last + 1, subject=subject)

    return tuple(filter(None, map(trimmed, spans)))


def _is_edge(character: str) -> bool:
    return character.isspace() or unicodedata.category(character).startswith("P")
