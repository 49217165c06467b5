"""JSON: an array of records, an object that wraps one, or indented objects one after another."""

import re
from collections.abc import Iterator

from runexp.api import Example
from runexp.api.formats import Source, json_values
from runexp_plugins.formats.records import read_records

_START = re.compile(r"""\s*((\[\s*){3}|\[\s*(\[\s*)?(\{\s*["'}]|"|\]\s*\Z)|\{\s*"[^"\n]*"\s*:)""")


def detect(source: Source) -> float:
    return 0.7 if _START.match("\n".join(source.head)) else 0.0


def read(source: Source) -> Iterator[Example]:
    return read_records(source, json_values)
