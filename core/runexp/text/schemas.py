"""Schemas: the labels and relations that a prompt-based head is asked to extract."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from runexp.errors import InputError
from runexp.records import Example

# Maps each label to the schema of the relations that its spans can be the subject of.
Schema = Mapping[str, "Schema"]

_SHAPES = 'Give names with commas between them, or JSON such as {"person": ["birthplace"]}.'


def schema_of(examples: Iterable[Example]) -> dict[str, Any]:
    """The schema of all labels and relations that occur in the examples."""
    schema: dict[str, Any] = {}
    for path in sorted({span.path for example in examples for span in example.spans or ()}):
        branch = schema
        for label in path:
            branch = branch.setdefault(label, {})
    return schema


def labels_in(schema: Schema) -> set[str]:
    return set(schema).union(*map(labels_in, schema.values()))


def parse_schema(given: Any) -> Schema:
    """Parse comma-separated names, or UIE's nested lists and dicts, which may be a JSON string."""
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
    """Split a string at commas. Anything else, such as a list, is returned unchanged."""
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
