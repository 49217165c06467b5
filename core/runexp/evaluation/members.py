"""The members of a vote, and what must hold of them before they can be compared."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runexp.data.records import Example, labels_of
from runexp.errors import InputError
from runexp.evaluation.alignment import align, place, require_labelled

log = logging.getLogger("runexp")


@dataclass(frozen=True)
class Member:
    """One system's predictions."""

    name: str
    examples: Sequence[Example]
    # Every label that the system can give, where it says so.
    labels: tuple[str, ...] | None = None


def check_members(members: Sequence[Member], *, by_position: bool = False) -> list[Member]:
    """The members with their records aligned, or an InputError that says who differs where."""
    for member in members:
        require_labelled(member.name, member.examples)
        _check_scores(member)
    aligned = align([(m.name, m.examples) for m in members], by_position=by_position)
    _check_labels(members)
    return [replace(m, examples=examples) for m, examples in zip(members, aligned, strict=True)]


def warn_of_foreign_labels(members: Sequence[Member]) -> None:
    """Catch `PER` beside `person`, where no declaration could."""
    used = [set(labels_of(member.examples)) for member in members]
    for index, (member, own) in enumerate(zip(members, used, strict=True)):
        others: set[str] = set().union(*used[:index], *used[index + 1 :])
        if own and others and own.isdisjoint(others):
            log.warning(
                "%s uses the labels %s, and none of the others' (%s). Check their spelling.",
                member.name,
                ", ".join(sorted(own)),
                ", ".join(sorted(others)),
            )
            return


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
    first = next((member for member in members if member.labels is not None), None)
    if first is None:
        return
    known = set(first.labels or ())
    advice = "Vote among members that have the same labels."
    for member in members:
        if member.labels is not None and (own := set(member.labels)) != known:
            changes = {"adds": own - known, "lacks": known - own}
            how = " and ".join(f"{verb} {', '.join(sorted(s))}" for verb, s in changes.items() if s)
            raise InputError(
                f"{member.name} declares other labels than {first.name}: it {how}. {advice}"
            )
    for member in members:
        for example in member.examples:
            for span in (*(example.spans or ()), *example.candidates):
                if span.label not in known:
                    raise InputError(
                        f'{place(member.name, example)} uses the label "{span.label}", which is '
                        f"not one that {first.name} declares ({', '.join(sorted(known))}). {advice}"
                    )
