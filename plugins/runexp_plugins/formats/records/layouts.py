"""Unwrapping a file's values into flat records, each with one text and its labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from runexp.api import InputError
from runexp.api.formats import ReadOptions, setting, show
from runexp_plugins.formats.records.dialects import Note, holds_spans
from runexp_plugins.formats.records.fields import TEXT, TOKENS, Record, find, plain
from runexp_plugins.formats.records.unread import looks_like_labels

T = TypeVar("T")


@dataclass
class Context:
    """File-level information for layouts: the options, and a sample of the records."""

    options: ReadOptions
    # The file's first records, not yet flattened.
    sample: Sequence[Record]
    _cache: dict[object, Any] = field(default_factory=dict)

    def cached(self, compute: Callable[["Context"], T]) -> T:
        """The result of `compute(self)`, which is computed once."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        found: T = self._cache[compute]
        return found


@dataclass(frozen=True)
class Layout:
    """How one tool lays out a record."""

    name: str | None
    fits: Callable[[Record, Context], object]
    flatten: Callable[[Record, Context, Note], Iterator[Record]]
    # Whether a text's spans are spread over several records.
    partial: bool = False

    def apply(self, record: Record, context: Context, note: Note) -> list[Record]:
        try:
            return list(self.flatten(record, context, note))
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise InputError(
                f"the record starts as one from {self.name} does, but a part is missing or of the "
                f"wrong kind ({error}). Export the file again."
            ) from error


def unwrap(value: Any, options: ReadOptions, note: Note) -> Iterator[Record]:
    """The records in one value of a file, as objects."""
    if value is None:
        note("nulls in place of records, skipped")
    elif isinstance(value, str):
        yield {"text": value}
    elif _is_pair(value):
        text, labels = value
        yield (
            {**labels, "text": text} if type(labels) is dict else {"text": text, "entities": labels}
        )
    elif not isinstance(value, dict):
        raise InputError(
            f'{show(value)} is not a record. Give a JSON object, as in {{"text": "..."}}.'
        )
    elif lists := dict(_lists_of_records(value, options)):
        if len(lists) > 1:
            raise InputError(
                f"the fields {show(list(lists))} each list records. Give each its own file, or "
                f"if this is one record, name its text with {setting('text_field')}."
            )
        [(name, items)] = lists.items()
        for key, other in value.items():
            if key != name and isinstance(other, list) and looks_like_labels(other, ""):
                note(f'wrappers whose "{key}" looks like labels, and was not read', warn=True)
        for item in items:
            yield from unwrap(item, options, note)
    else:
        yield value


def _is_pair(value: Any) -> bool:
    """Whether the value is spaCy's [text, annotations]."""
    return isinstance(value, list) and [type(part) for part in value] in ([str, dict], [str, list])


def _has_pieces(record: Record) -> bool:
    pieces = record.get("data")
    return isinstance(pieces, list) and any(
        isinstance(piece, dict) and piece.keys() - {"slot_name"} == {"text", "entity"}
        for piece in pieces
    )


def _lists_of_records(record: Record, options: ReadOptions) -> Iterator[tuple[str, list[Any]]]:
    """Find the lists of records, at any depth, in a wrapper object that has no text."""
    if record.keys() & {"text", "paragraphs", "doc_key"}:
        return
    if _has_pieces(record):
        raise InputError(
            'the text is in pieces under "data", as Snips has it, and that is not read. Join the '
            "pieces, and give the entities as spans."
        )
    names = [plain(options.text_field)] if options.text_field else [*TEXT, *TOKENS]
    strings = [value for value in record.values() if isinstance(value, str)]

    def lists_records(value: Any) -> bool:
        first = next((item for item in value if item), None) if isinstance(value, list) else None
        if not isinstance(first, dict):
            return _is_pair(first)
        if isinstance(first.get("data"), dict):
            return True
        # Entities have a "text" too.
        text = first.get(find(first, names) or "")
        is_mention = isinstance(text, str) and any(text in other for other in strings)
        return text is not None and not is_mention and not holds_spans(value)

    def is_text(key: str, value: Any) -> bool:
        return plain(key) in names and not isinstance(value, dict) and not lists_records(value)

    is_annotated = record.keys() & {"annotations", "completions"}
    is_task = is_annotated and isinstance(record.get("data"), dict)
    if is_task or any(is_text(*item) for item in record.items()):
        return
    for key, value in record.items():
        if lists_records(value):
            yield key, value
        elif isinstance(value, dict):
            yield from _lists_of_records(value, options)
