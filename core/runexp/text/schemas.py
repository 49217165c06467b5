"""Schemas: the labels and relations that a head that reads prompts is to ask for."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from runexp.errors import InputError
from runexp.records import Example

# The labels to ask a text for, each with the relations to ask of the spans that are found.
Schema = Mapping[str, "Schema"]

_SHAPES = 'Give names with commas between them, or JSON such as {"person": ["birthplace"]}.'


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
