"""What a file-format plugin needs beyond `runexp.api`."""

from runexp.data.formats import Claim, Format, Writer
from runexp.data.json_text import check_json, json_lines, json_values, parse_json, show
from runexp.data.mentions import cuts_word, place_mentions, split_cell
from runexp.data.native import from_record, native_lines
from runexp.data.options import NO_FIELD, ReadOptions, setting
from runexp.data.positions import find_positions, is_unspaced
from runexp.data.source import MAX_LINE_CHARACTERS, Source
from runexp.data.tables import Columns, Table, cell_text, unused_names
from runexp.data.tags import (
    BARE_LABEL,
    is_closed,
    is_tag,
    opens_astray,
    scheme_of,
    spans_to_tags,
    tags_to_spans,
)
from runexp.data.tokens import Offsets, Spacing, choose_joiner, join_tokens, split_text
from runexp.errors import suggest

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
    "is_closed",
    "is_tag",
    "is_unspaced",
    "join_tokens",
    "json_lines",
    "json_values",
    "native_lines",
    "opens_astray",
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
