"""What a model asks of a text: all its labels at once, or one prompt at a time from a schema."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from runexp.api.text import Decoder, PromptDecoder, Schema
from runexp.data.records import Example, Span
from runexp.errors import InputError

_SHAPES = 'Give names with commas between them, or JSON such as {"person": ["birthplace"]}.'


class Query(NamedTuple):
    """One reading of a text."""

    # What the decoder's label numbers stand for.
    labels: tuple[str, ...]
    prompt: str = ""
    subject: Span | None = None


def ask(decoder: Decoder, text: str, subject: Span | None = None) -> list[Query]:
    """The first queries of a text, or those that follow from a span that was found in it."""
    if not isinstance(decoder, PromptDecoder):
        return [] if subject else [Query(tuple(decoder.labels))]
    schema, mention = decoder.schema, None
    if subject:
        mention = text[subject.start : subject.end]
        subject = Span(subject.start, subject.end, subject.label, subject=subject.subject)
        for label in subject.path:
            schema = schema.get(label, {})
    return [Query((label,), decoder.prompt(label, mention), subject) for label in schema]


def schema_of(examples: Iterable[Example]) -> dict[str, Any]:
    """Every label, with each relation that some span of that label is the subject of."""
    schema: dict[str, Any] = {}
    for path in sorted({span.path for example in examples for span in example.spans or ()}):
        branch = schema
        for label in path:
            branch = branch.setdefault(label, {})
    return schema


def labels_in(schema: Schema) -> set[str]:
    return set(schema).union(*map(labels_in, schema.values()))


def parse_schema(given: Any) -> Schema:
    """From names with commas between them, or names, lists and tables as UIE nests them."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        try:
            given = json.loads(given)
        except json.JSONDecodeError as error:
            raise InputError(
                f"the schema is not valid JSON ({error.msg}, at character {error.pos}). {_SHAPES}"
            ) from error
    elif isinstance(given, str) and given.endswith(".json"):
        raise InputError(f"the schema is a file's name, {given}, and not its content. {_SHAPES}")
    schema = _merge({}, _listed(given))
    if not schema:
        raise InputError(f"the schema asks for nothing. {_SHAPES}")
    return schema


def _listed(part: Any) -> Any:
    """Commas part the names in a string that stands for a list. A list's own items stay whole."""
    return re.split("[,，、]", part) if isinstance(part, str) else part


def _merge(schema: dict[str, Any], part: Any) -> dict[str, Any]:
    if isinstance(part, list | tuple):
        for item in part:
            _merge(schema, item)
        return schema
    for name, relations in part.items() if isinstance(part, Mapping) else [(part, ())]:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the schema has {name!r} in place of a name. {_SHAPES}")
        _merge(schema.setdefault(name.strip(), {}), () if relations is None else _listed(relations))
    return schema
