"""Renaming and dropping labels."""

import difflib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from runexp.data.records import Example, Span
from runexp.errors import InputError, count, suggest

log = logging.getLogger("runexp")


def relabel(
    splits: Mapping[str, list[Example]], rename: Mapping[str, str], drop: Collection[str]
) -> dict[str, list[Example]]:
    """Both name labels as the files spell them, so two labels can swap names."""
    before = _tally(splits) if rename or drop else Counter()
    # Text that has no labels at all may share its [data] table with steps that need them.
    if not before:
        return dict(splits)
    for key, labels in (("rename", rename), ("drop", drop)):
        for label in labels:
            if label not in before:
                raise InputError(
                    f'data.{key}: no span has the label "{label}". {_advice(label, before)}'
                )

    def changed(spans: Iterable[Span]) -> tuple[Span, ...]:
        kept = (
            replace(s, label=rename.get(s.label, s.label)) for s in spans if s.label not in drop
        )
        return tuple({span.key: span for span in kept}.values())

    result = {
        name: [e if e.spans is None else replace(e, spans=changed(e.spans)) for e in split]
        for name, split in splits.items()
    }
    for old, new in rename.items():
        log.info('Renamed "%s" to "%s": %s.', old, new, count(before[old], "span"))
    for label in drop:
        log.info('Dropped "%s": %s.', label, count(before[label], "span"))
    dropped = sum(before[label] for label in set(drop))
    if merged := before.total() - dropped - _tally(result).total():
        log.info("Merged with an equal span after renaming: %s.", count(merged, "span"))
    return result


def _tally(splits: Mapping[str, list[Example]]) -> Counter[str]:
    return Counter(s.label for split in splits.values() for e in split for s in e.spans or ())


def _advice(label: str, known: Collection[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(label.lower(), spellings, n=1)
    return f'Did you mean "{spellings[close[0]]}"?' if close else suggest(label, known)
