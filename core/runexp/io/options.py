"""Reading options, which override what is detected from a file's content."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from runexp.errors import InputError, suggest
from runexp.paths import locate

# The value of a field option that means "the file has no such field".
NO_FIELD = "none"
# Matches the output of `setting`, so that callers can reword it for their own options.
SETTING = re.compile(
    r"--[a-z-]+(?: (')?(?P<value>(?(1)[^']*|\S+))'?)? \(data\.(?P<key>\w+) in a manifest\)"
)


class ReadOptions(BaseModel):
    """Each is a key of [data] and a flag. A format ignores those that do not concern it."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    format: str | None = None
    """The name of the format plugin that reads the files."""
    encoding: str | None = None
    """Any text encoding that Python knows, such as utf-8, gb18030 or shift_jis."""
    ends: Literal["exclusive", "inclusive"] | None = None
    """Whether a span's end is the position after it, or its last position."""
    offsets: Literal["characters", "utf16", "tokens"] | None = None
    """What a span's start and end count."""
    crlf: Literal["one", "two"] | None = None
    """How many characters a span's offsets count for a Windows line end."""
    text_field: str | None = Field(default=None, min_length=1)
    """The key or column of the text. A number picks a column of a table that has no header."""
    spans_field: str | None = Field(default=None, min_length=1)
    """The key or column of the spans or tags, or "none" to read only the texts."""
    mention_fields: tuple[str, ...] = ()
    """Keys or columns that are named for a label, and hold its mentions."""
    occurrences: Literal["all", "first", "skip"] | None = None
    """For a mention that stands twice: mark all, the first, or skip the record. Else unknown."""
    blank_rows: Literal["empty", "unlabelled"] | None = None
    """Whether rows with no labels hold nothing, or are not labelled yet."""
    markup: Literal["tags", "links", "brackets", "braces", "angles", "slashes"] | None = None
    """How labels are written inside the texts."""
    class_field: str | None = Field(default=None, min_length=1)
    """The key or column of each text's class or classes."""
    class_separator: str | None = Field(default=None, min_length=1)
    """What stands between the classes of a text that has several in one string."""
    id_field: str | None = Field(default=None, min_length=1)
    """The key or column of the id, or "none" to number the records."""
    label_names: tuple[str, ...] = ()
    """The tag or label that each number stands for, from 0."""
    separator: str | None = None
    """The character between a table's cells or a token file's columns, or "tab"."""
    sheet: str | None = Field(default=None, min_length=1)
    """The name of a workbook's sheet."""
    quotes: Literal["csv", "literal"] | None = None
    """Whether double quotes enclose a table's cells, or are part of them."""
    token_column: PositiveInt | None = None
    """The column of a token file that holds the tokens, from 1."""
    tag_columns: tuple[PositiveInt, ...] = ()
    """The columns of a token file that hold entity tags, from 1."""
    joiner: Literal["space", "none"] | None = None
    """What stands between tokens in the text that they make."""

    @field_validator("label_names", "tag_columns", "mention_fields", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [part.strip() for part in value.split(",")]
        return [value] if isinstance(value, int) else value

    @field_validator("text_field", "spans_field", "class_field", "id_field", "sheet", mode="before")
    @classmethod
    def _allow_numbers(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(
                f'there is no text encoding named "{name}". Try utf-8, gb18030 or windows-1252'
            ) from None
        return name

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError('give one character, such as ";", or the word "tab"')
        return separator


class InputFile(ReadOptions):
    """A path, or a table of `file` and the keys that say how it is read."""

    file: Path

    @model_validator(mode="before")
    @classmethod
    def _resolve_path(cls, value: Any) -> Any:
        table = {"file": value} if isinstance(value, str | Path) else value
        has_file = isinstance(table, dict) and isinstance(table.get("file"), str | Path)
        return table | {"file": locate(table["file"])} if has_file else table

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Reword errors to name this table's keys, in place of a flag or a key of [data]."""
        try:
            yield
        except InputError as error:
            advice = SETTING.sub(
                lambda m: f'{{ file = "...", {m["key"]} = "{m["value"] or "..."}" }}', str(error)
            )
            raise InputError(advice) from error


def read_options(given: ReadOptions | Mapping[str, Any] | None) -> ReadOptions:
    """Validate the `options` argument of a Python call."""
    try:
        return ReadOptions.model_validate(given or {})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key, cause = ".".join(map(str, error["loc"])), error["msg"]
        if error["type"] == "extra_forbidden":
            cause = f"there is no such key. {suggest(key, ReadOptions.model_fields)}"
        raise InputError(f"options.{key}: {cause}") from invalid


def setting(key: str, value: str = "") -> str:
    """Name an option in a message, both as a flag and as a manifest key."""
    shown = shlex.quote(value) if " " in value and value[0] != "'" else value
    flag = f"--{key.replace('_', '-')} {shown}".rstrip()
    return f"{flag} (data.{key} in a manifest)"
