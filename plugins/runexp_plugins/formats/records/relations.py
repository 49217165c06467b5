"""Relations, as doccano and UIE write them. Each becomes its object's span, with a subject."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runexp.api import Example, InputError, Span
from runexp.api.formats import show
from runexp_plugins.formats.records.dialects import Mark, Note


def is_doccano(relations: Any) -> bool:
    return isinstance(relations, list) and any(
        isinstance(relation, dict) and "from_id" in relation for relation in relations
    )


def from_doccano(
    relations: Sequence[Any], marks: Sequence[Mark], spans: Sequence[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """`spans` are the records of the placed `marks`. An arrow leads from subject to object."""

    def entity(relation: dict[str, Any], end: str) -> dict[str, Any]:
        name = relation.get(end)
        found = [span for mark, span in zip(marks, spans, strict=True) if mark.name == name]
        if name is None or len(found) != 1:
            raise InputError(
                f'the relation {show(relation)} needs the id of one entity as "{end}", and '
                f"{len(found)} of the record's entities fit. Mend the relation, or export again."
            )
        return {key: found[0][key] for key in ("start", "end", "label")}

    for relation in relations:
        label = relation.get("type") if isinstance(relation, dict) else None
        if not isinstance(label, str) or not label.strip():
            raise InputError(
                f"{show(relation)} is not a relation. Write it as in "
                '{"from_id": 1, "to_id": 2, "type": "birthplace"}.'
            )
        subject = entity(relation, "from_id")
        yield {**entity(relation, "to_id"), "label": label.strip(" "), "subject": subject}


def from_prompts(example: Example, note: Note) -> Example:
    """A prompt that names another span of its text, as "X的Y" or "Y of X", asks for a relation."""
    spans, text = example.spans or (), example.text
    mentions = {text[span.start : span.end] for span in spans}
    asked = {span.label: _parts(span.label, mentions) for span in spans}
    settled = [span for span in spans if not asked[span.label]]
    waiting = [(span, *parts) for span in spans if (parts := asked[span.label])]
    subjects = list(settled)
    # Level by level, since the answer to one relation may be the subject of the next.
    while subjects:
        known = [(text[span.start : span.end], span) for span in subjects]
        subjects = [
            replace(span, label=relation, subject=subject)
            for span, mention, relation in waiting
            for own, subject in known
            if own == mention
        ]
        waiting = [item for item in waiting if item[1] not in dict(known)]
        settled += subjects
    settled += [span for span, _, _ in waiting]
    for span in settled:
        if span.subject:
            note("spans read as relations, since their prompts name another span")
        elif any(len(owner) > 1 and owner in text for owner in _owners(span.label)):
            note("prompts that seem to ask for a relation but name no span, read as labels")
    return replace(example, spans=_in_order(settled)) if spans else example


def _owners(prompt: str) -> tuple[str, str]:
    return prompt.rpartition("的")[0], prompt.partition(" of ")[2]


def _parts(prompt: str, mentions: set[str]) -> tuple[str, str] | None:
    """The longest mention that the prompt asks about, and what it asks."""
    for mention in sorted(mentions, key=lambda mention: (-len(mention), mention)):
        for relation in (
            prompt.removeprefix(f"{mention}的"),
            prompt.removesuffix(f" of {mention}"),
        ):
            if relation not in ("", prompt):
                return mention, relation
    return None


def _in_order(spans: Sequence[Span]) -> tuple[Span, ...]:
    return tuple(sorted(spans, key=lambda span: span.key))
