"""The public API for file-format plugins, in addition to `runexp.api`."""

from runexp.errors import suggest
from runexp.io.formats import Claim, Format
from runexp.io.json_text import json_lines, json_values, parse_json, show
from runexp.io.mentions import cuts_word, place_mentions, split_cell
from runexp.io.native import from_record, native_lines
from runexp.io.options import NO_FIELD, ReadOptions, setting
from runexp.io.source import MAX_LINE_CHARACTERS, Source
from runexp.io.tables import Columns, Table, cell_text, unused_names
from runexp.io.tags import BARE_LABEL, is_tag, spans_to_tags, tags_to_spans
from runexp.io.tokens import Spacing, split_text
from runexp.text.positions import find_positions, is_unspaced

__all__ = [
    "BARE_LABEL",
    "MAX_LINE_CHARACTERS",
    "NO_FIELD",
    "Claim",
    "Columns",
    "Format",
    "ReadOptions",
    "Source",
    "Spacing",
    "Table",
    "cell_text",
    "cuts_word",
    "find_positions",
    "from_record",
    "is_tag",
    "is_unspaced",
    "json_lines",
    "json_values",
    "native_lines",
    "parse_json",
    "place_mentions",
    "setting",
    "show",
    "spans_to_tags",
    "split_cell",
    "split_text",
    "suggest",
    "tags_to_spans",
    "unused_names",
]
