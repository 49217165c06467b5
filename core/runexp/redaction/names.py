"""Redacting the names of files, folders and columns. The model does not read these."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from runexp.records import Example, Span
from runexp.redaction.masks import CHOSEN, Mask, find_masks, mention_key
from runexp.redaction.redactor import Redactor

_NOT_IN_FILE_NAMES = re.compile(r'[\\/:*?"<>|]')


def path_parts(name: str) -> list[str]:
    """The folders and the stem of a document's name."""
    return name.rpartition(".")[0].split("/")


def redact_paths(
    redactor: Redactor, names: Sequence[str], found: dict[str, list[Mask]]
) -> list[str]:
    """`found` has the masks that documents gave to their own `path_parts`.

    What one name loses, all lose. Parts that differ stay different, so that no folders merge.
    """
    parts = list(dict.fromkeys(part for name in names for part in path_parts(name)))
    examples = [_marked(part, found.get(part, ())) for part in parts]
    renamed, taken = {}, Counter[str]()
    for part, masks in zip(parts, find_masks(examples) if found else (), strict=False):
        if masks:
            new = _NOT_IN_FILE_NAMES.sub("_", redactor.replace(part, masks))
            taken[key := new.casefold()] += 1
            renamed[part] = new if taken[key] == 1 else f"{new} ({taken[key]})"
    paths = ("/".join(renamed.get(part, part) for part in path_parts(name)) for name in names)
    return [f"{path}.{name.rpartition('.')[2]}" for path, name in zip(paths, names, strict=True)]


class Headers:
    """A table's column names, which lose the whole mentions that are found in its rows."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._keys = " ".join(map(mention_key, names))
        self._mentions: dict[str, Example] = {}

    def note(self, text: str, masks: Iterable[Mask]) -> None:
        for mask in masks:
            if mask.score >= CHOSEN and not mask.is_part and mask.key in self._keys:
                self._mentions[mask.key] = _marked(text, [mask])

    def redacted(self, redactor: Redactor) -> list[str]:
        examples = [_marked(name, ()) for name in self._names]
        masks = find_masks([*examples, *self._mentions.values()])
        return list(map(redactor.replace, self._names, masks))


def _marked(text: str, masks: Iterable[Mask]) -> Example:
    return Example("", text, tuple(Span(mask.start, mask.end, mask.label) for mask in masks))
