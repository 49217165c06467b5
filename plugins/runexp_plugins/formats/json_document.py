"""JSON: an array of records, an object that wraps one, or indented objects one after another."""

import re
from collections.abc import Iterator

from runexp.api import Example, InputError
from runexp.api.formats import Claim, Source, json_values
from runexp_plugins.formats import jsonl
from runexp_plugins.formats.records import read_records

EXTENSIONS = (".json",)

_START = re.compile(
    r"""\s*((\[\s*){3}|\[\s*(\[\s*)?(\{\s*["'}]|"|null\b|\]\s*\Z)|\{\s*"[^"\n]*"\s*:)"""
)


def claim(source: Source) -> Claim | None:
    if not _START.match("\n".join(source.head)):
        return None
    as_lines = jsonl.claim(source)
    if as_lines is Claim.GRAMMAR:
        return None
    try:
        next(json_values(source), None)
    except InputError:
        # `read` will report the error.
        return None if as_lines else Claim.DAMAGED
    return Claim.GRAMMAR


def read(source: Source) -> Iterator[Example]:
    return read_records(source, json_values)
