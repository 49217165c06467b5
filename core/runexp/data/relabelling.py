"""Renaming and dropping labels."""

import difflib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from runexp.data.records import Example, Span, is_single_label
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

    unwanted = set(drop)

    def renamed(span: Span) -> Span:
        return replace(span, label=rename.get(span.label, span.label))

    def changed(example: Example) -> Example:
        if example.spans is None:
            return example
        kept = (s.with_subjects(renamed) for s in example.spans if unwanted.isdisjoint(s.path))
        absent = tuple(
            rename.get(label, label) for label in example.absent_labels if label not in drop
        )
        return replace(
            example, spans=tuple({s.key: s for s in kept}.values()), absent_labels=absent
        )

    result = {name: list(map(changed, split)) for name, split in splits.items()}
    if drop and is_single_label([e for own in splits.values() for e in own if e.spans is not None]):
        log.info("Each text has one class, so the texts of a dropped class are left out with it.")
        result = {name: [e for e in own if e.spans != ()] for name, own in result.items()}
    for old, new in rename.items():
        log.info('Renamed "%s" to "%s": %s.', old, new, count(before[old], "span"))
    for label in drop:
        log.info('Dropped "%s": %s.', label, count(before[label], "span"))
    dropped = sum(not unwanted.isdisjoint(span.path) for span in _spans(splits))
    if orphans := dropped - sum(before[label] for label in unwanted):
        log.info("Dropped with their subjects: %s.", count(orphans, "relation"))
    if merged := before.total() - dropped - _tally(result).total():
        log.info("Merged with an equal span after renaming: %s.", count(merged, "span"))
    return result


def _spans(splits: Mapping[str, list[Example]]) -> Iterable[Span]:
    return (span for split in splits.values() for example in split for span in example.spans or ())


def _tally(splits: Mapping[str, list[Example]]) -> Counter[str]:
    return Counter(span.label for span in _spans(splits))


def _advice(label: str, known: Collection[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(label.lower(), spellings, n=1)
    return f'Did you mean "{spellings[close[0]]}"?' if close else suggest(label, known)
