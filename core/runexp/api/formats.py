"""What a file-format plugin needs beyond `runexp.api`."""

from runexp.errors import suggest
from runexp.io.formats import Claim, Format, Writer
from runexp.io.json_text import check_json, json_lines, json_values, parse_json, show
from runexp.io.mentions import cuts_word, place_mentions, split_cell
from runexp.io.native import from_record, native_lines
from runexp.io.options import NO_FIELD, ReadOptions, setting
from runexp.io.source import MAX_LINE_CHARACTERS, Source
from runexp.io.tables import Columns, Table, cell_text, unused_names
from runexp.io.tags import (
    BARE_LABEL,
    has_invalid_start,
    is_closed,
    is_tag,
    scheme_of,
    spans_to_tags,
    tags_to_spans,
)
from runexp.io.tokens import Offsets, Spacing, choose_joiner, join_tokens, split_text
from runexp.text.positions import find_positions, is_unspaced

__all__ = [
    "BARE_LABEL",
    "MAX_LINE_CHARACTERS",
    "NO_FIELD",
    "Claim",
    "Columns",
    "Format",
    "Offsets",
    "ReadOptions",
    "Source",
    "Spacing",
    "Table",
    "Writer",
    "cell_text",
    "check_json",
    "choose_joiner",
    "cuts_word",
    "find_positions",
    "from_record",
    "has_invalid_start",
    "is_closed",
    "is_tag",
    "is_unspaced",
    "join_tokens",
    "json_lines",
    "json_values",
    "native_lines",
    "parse_json",
    "place_mentions",
    "scheme_of",
    "setting",
    "show",
    "spans_to_tags",
    "split_cell",
    "split_text",
    "suggest",
    "tags_to_spans",
    "unused_names",
]
