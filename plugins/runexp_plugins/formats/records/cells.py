"""Lists that were stored as strings, as in the cells of a table."""

import ast
import json
import re
from typing import Any

from runexp.api import InputError
from runexp.api.formats import parse_json, show

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")
# NumPy prints no commas, and Python would run such strings together into one.
_NUMPY = re.compile(rf"\[\s*(?:{_ITEM.pattern})(?:\s+(?:{_ITEM.pattern}))+\s*\]")


def is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("[", "{"))


def unpack(value: Any) -> Any:
    """Parse a string that holds a JSON, Python or NumPy list or dict. Return others unchanged."""
    if not is_packed(value):
        return value
    text = value.strip()
    try:
        return parse_json(text)
    except json.JSONDecodeError:
        source = f"[{', '.join(_ITEM.findall(text))}]" if _NUMPY.fullmatch(text) else text
    try:
        # The trip through JSON turns tuples into lists, and refuses sets and bytes.
        as_json = json.dumps(ast.literal_eval(source))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(
            f"{show(text)} is not a whole list in JSON or Python. Check its brackets and quotes, "
            "and that it was not cut short."
        ) from error
    return parse_json(as_json)
