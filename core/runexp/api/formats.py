"""What a file-format plugin needs beyond `runexp.api`."""

from runexp.data.formats import Format
from runexp.data.native import from_record, json_records, native_lines
from runexp.data.positions import find_positions, is_unspaced
from runexp.data.source import Source
from runexp.data.tags import (
    BARE_LABEL,
    is_closed,
    is_tag,
    opens_astray,
    spans_to_tags,
    tags_to_spans,
)
from runexp.data.tokens import choose_joiner, join_tokens, split_text

__all__ = [
    "BARE_LABEL",
    "Format",
    "Source",
    "choose_joiner",
    "find_positions",
    "from_record",
    "is_closed",
    "is_tag",
    "is_unspaced",
    "join_tokens",
    "json_records",
    "native_lines",
    "opens_astray",
    "spans_to_tags",
    "split_text",
    "tags_to_spans",
]
