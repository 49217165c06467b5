"""Relations, as each tool writes them. Each becomes its object's span, with a subject."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from runexp.api import Example, InputError, Unknown
from runexp.api.formats import BARE_LABEL, show
from runexp_plugins.formats.records.dialects import MENTIONS, Note, RawSpan
from runexp_plugins.formats.records.fields import Record

# The keys of a relation's subject and object. Each holds an entity's id, its index in the record's
# list, its mention, or an object with its offsets.
ENDS = (
    ("from_id", "to_id"),
    ("head_span", "child_span"),
    ("head", "tail"),
    ("arg1_id", "arg2_id"),
    ("arg1", "arg2"),
    ("subject", "object"),
    ("from", "to"),
    ("source", "target"),
)
LABELS = ("type", "label", "relation", "predicate", "relation_type")

LEFT_OUT = "relations that start or end at no span that was read, left out"


class RawRelation(NamedTuple):
    """A relation as its file gives it, before its ends are found."""

    label: str
    subject: Any
    object: Any
    # For messages: the relation as its file has it, and the keys of its ends.
    item: Any
    keys: tuple[str, str] = ("subject", "object")


def holds_relations(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, dict):
        return "from_id" in first or any(set(keys) <= first.keys() for keys in ENDS)
    return isinstance(first, list) and _from_list(first) is not None


def raw_relations(items: Sequence[Any]) -> Iterator[RawRelation]:
    for item in items:
        relation = _from_list(item) if isinstance(item, list) else _from_object(item)
        if relation is None or not isinstance(relation.label, str) or not relation.label.strip():
            raise InputError(
                f"{show(item)} is not a relation. Write it as in "
                '{"from_id": 1, "to_id": 2, "type": "birthplace"}.'
            )
        yield relation._replace(label=relation.label.strip(" "))


def _from_list(item: list[Any]) -> RawRelation | None:
    kinds = [type(part) for part in item]
    if kinds == [int, int, int, int, str]:
        ends = ({"start": start, "end": end} for start, end in (item[:2], item[2:4]))
        return RawRelation(item[4], next(ends), next(ends), item)
    if kinds == [int, int, str]:
        return RawRelation(item[2], item[0], item[1], item)
    return RawRelation(item[1], item[0], item[2], item) if kinds == [str] * 3 else None


def _from_object(item: Any) -> RawRelation | None:
    fields = item if isinstance(item, dict) else {}
    keys = next((keys for keys in ENDS if set(keys) <= fields.keys()), None)
    label = next((fields[key] for key in LABELS if key in fields), "")
    return keys and RawRelation(label, _value(fields[keys[0]]), _value(fields[keys[1]]), item, keys)


def _value(value: Any) -> Any:
    """DuIE 2 wraps an object and its type."""
    return value.get("@value", value) if isinstance(value, dict) else value


def holds_triples(value: Any) -> bool:
    """Whether these are relations between mentions, which need no list of entities."""
    if not holds_relations(value):
        return False
    first = _from_list(value[0]) if isinstance(value[0], list) else _from_object(value[0])
    named = first and first.keys[0] in ("subject", "head")
    return bool(
        first and named and isinstance(first.subject, str) and isinstance(first.object, str)
    )


def entities_of(relations: Sequence[RawRelation]) -> list[RawSpan]:
    """The subjects and objects of triples, each once."""
    found = {}
    for relation in relations:
        fields = relation.item if isinstance(relation.item, dict) else {}
        for key, mention in zip(relation.keys, (relation.subject, relation.object), strict=True):
            label = _value(fields.get(f"{key}_type", BARE_LABEL))
            if not (
                isinstance(mention, str) and mention.strip() and isinstance(label, str) and label
            ):
                raise InputError(f'{show(relation.item)} needs a mention as its "{key}". Mend it.')
            found[mention, label] = RawSpan(MENTIONS, 0, 0, label, mention)
    return list(found.values())


def link(
    relations: Sequence[RawRelation],
    entities: Sequence[tuple[RawSpan, Record | None]],
    text: str,
    note: Note,
) -> Iterator[Record | Unknown]:
    """Resolve the relations' ends. `entities` has (raw span, placed span or None) pairs.

    A relation with an end that was not placed makes its label unknown in the text.
    """
    by_name: dict[str, list[Record | None]] = defaultdict(list)
    by_mention: dict[str, list[Record | None]] = defaultdict(list)
    by_offsets: dict[Any, Record | None] = {}
    for raw, placed in entities:
        by_name[str(raw.name)].append(placed)
        by_offsets.setdefault((raw.start, raw.end), placed)
        if mention := raw.mention or (placed and text[placed["start"] : placed["end"]]):
            by_mention[mention.strip()].append(placed)

    def entity(relation: RawRelation, end: Any, key: str) -> Record | None:
        if isinstance(end, dict) and type(end.get("start")) is type(end.get("end")) is int:
            # Beside tags, nothing else says whether ends are inclusive.
            start, stop = end["start"], end["end"]
            return by_offsets.get((start, stop), by_offsets.get((start, stop + 1)))
        found = [] if end is None else by_name.get(str(end), [])
        if not found and type(end) is int and 0 <= end < len(entities) and "id" not in key:
            found = [entities[end][1]]
        if not found and isinstance(end, str):
            found = by_mention.get(end.strip(), [])
            if len(found) > 1:
                note("relations that name a repeated mention, given its first place", warn=True)
                found = found[:1]
        places = {placed and (placed["start"], placed["end"]) for placed in found}
        if len(places) != 1:
            raise InputError(
                f'the relation {show(relation.item)} must name one entity as its "{key}", and '
                f"{len(places)} of the record's entities fit. Mend the relation, or export again."
            )
        return found[0]

    for relation in relations:
        subject = entity(relation, relation.subject, relation.keys[0])
        target = entity(relation, relation.object, relation.keys[1])
        if subject is None or target is None:
            note(LEFT_OUT, warn=True)
            yield Unknown(0, len(text), relation.label)
            continue
        subject = {key: subject[key] for key in ("start", "end", "label")}
        yield {
            "start": target["start"],
            "end": target["end"],
            "label": relation.label,
            "subject": subject,
        }


def from_prompts(example: Example, note: Note) -> Example:
    """Turn UIE prompts that name another span, as in "X的Y" or "Y of X", into relations."""
    spans, text = example.spans or (), example.text
    mentions = {text[span.start : span.end] for span in spans}
    asked = {span.label: _split_prompt(span.label, mentions) for span in spans}
    resolved = [span for span in spans if not asked[span.label]]
    waiting = [(span, *parts) for span in spans if (parts := asked[span.label])]
    subjects = list(resolved)
    # Level by level, since the answer to one relation may be the subject of the next.
    while subjects:
        known = [(text[span.start : span.end], span) for span in subjects]
        subjects = [
            replace(span, label=relation, subject=subject)
            for span, mention, relation in waiting
            for name, subject in known
            if name == mention
        ]
        waiting = [item for item in waiting if item[1] not in dict(known)]
        resolved += subjects
    resolved += [span for span, _, _ in waiting]
    for span in resolved:
        if span.subject:
            note("spans read as relations, since their prompts name another span")
        elif any(len(owner) > 1 and owner in text for owner in _owners(span.label)):
            note("prompts that seem to ask for a relation but name no span, read as labels")
    resolved.sort(key=lambda span: span.key)
    return replace(example, spans=tuple(resolved)) if spans else example


def asked_labels(example: Example) -> set[str]:
    """The labels and relations that a text has an answer for, even an empty one."""
    spans = example.spans or ()
    mentions = {example.text[span.start : span.end] for span in spans}
    absent = ((_split_prompt(name, mentions) or [name])[-1] for name in example.absent_labels)
    return {*(span.label for span in spans), *example.absent_labels, *absent}


def _owners(prompt: str) -> tuple[str, str]:
    return prompt.rpartition("的")[0], prompt.partition(" of ")[2]


def _split_prompt(prompt: str, mentions: set[str]) -> tuple[str, str] | None:
    """Split a prompt into the longest mention that it names, and the relation."""
    for mention in sorted(mentions, key=lambda mention: (-len(mention), mention)):
        for relation in (
            prompt.removeprefix(f"{mention}的"),
            prompt.removesuffix(f" of {mention}"),
        ):
            if relation not in ("", prompt):
                return mention, relation
    return None
