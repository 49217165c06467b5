"""Renaming and dropping labels."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from runexp.errors import InputError, count, suggest
from runexp.logs import log
from runexp.records import Example, Span, SpanKey, is_single_label


class Relabelling(NamedTuple):
    """Labels to rename and to drop. Both use the old names, so two labels can swap names."""

    rename: dict[str, str]
    drop: tuple[str, ...]

    @classmethod
    def of(cls, rename: Mapping[str, str] | None, drop: Collection[str]) -> "Relabelling":
        return cls(dict(rename or {}), (drop,) if isinstance(drop, str) else tuple(drop))

    def check(self, known: Collection[str], prefix: str = "") -> None:
        for key, labels in self._asdict().items():
            for label in labels:
                if label not in known:
                    advice = _advice(label, known)
                    raise InputError(f'{prefix}{key}: no span has the label "{label}". {advice}')
        for label, new in self.rename.items():
            if label in self.drop or not new:
                cause = "is also dropped. Keep one of the two" if new else "needs a new name"
                raise InputError(f'{prefix}rename: the label "{label}" {cause}.')

    def labels(self, labels: Iterable[str]) -> list[str]:
        return sorted({self.rename.get(label, label) for label in labels if label not in self.drop})

    def then(self, later: "Relabelling") -> "Relabelling":
        """Compose: the relabelling that applies this one and then `later`."""
        named = {*self.rename, *self.drop, *later.rename, *later.drop}
        results = {label: later.labels(self.labels([label])) for label in sorted(named)}
        rename = {label: new[0] for label, new in results.items() if new and new != [label]}
        return Relabelling(rename, tuple(label for label, new in results.items() if not new))

    def kept(self, gold: Sequence[Example]) -> list[int]:
        """The indices to keep. In single-label data, dropping a class drops its records."""
        lose = self.drop and is_single_label(gold)
        return [
            at
            for at, example in enumerate(gold)
            if not (lose and any(span.label in self.drop for span in example.spans or ()))
        ]

    def apply(self, example: Example) -> Example:
        if example.spans is None or not any(self):
            return example
        spans = self._changed(example.spans)
        near = (s for key, s in self._changed(example.candidates).items() if key not in spans)
        absent = (self.rename.get(n, n) for n in example.absent_labels if n not in self.drop)
        kept = (item for item in example.unknown if item.label not in self.drop)
        unknown = (u._replace(label=u.label and self.rename.get(u.label, u.label)) for u in kept)
        return replace(
            example,
            spans=(*spans.values(),),
            candidates=(*near,),
            absent_labels=(*absent,),
            unknown=(*unknown,),
        )

    def _changed(self, spans: Iterable[Span]) -> dict[SpanKey, Span]:
        """If two spans become identical, the one with the higher score is kept."""
        changed: dict[SpanKey, Span] = {}
        for span in (span for span in spans if set(self.drop).isdisjoint(span.path)):
            new = span.with_subjects(lambda s: replace(s, label=self.rename.get(s.label, s.label)))
            if new.key not in changed or (new.score or 0) >= (changed[new.key].score or 0):
                changed[new.key] = new
        return changed


def relabel(
    splits: Mapping[str, list[Example]], rename: Mapping[str, str], drop: Collection[str]
) -> dict[str, list[Example]]:
    """Apply [data]'s `rename` and `drop` to every split, and log what changed."""
    before = _label_counts(splits) if rename or drop else Counter()
    # Unlabelled data may share its [data] table with labelled data, so this is no error.
    if not before:
        return dict(splits)
    change, unwanted = Relabelling.of(rename, drop), set(drop)
    change.check(before, prefix="data.")
    result = {name: list(map(change.apply, split)) for name, split in splits.items()}
    if drop and is_single_label(
        [e for split in splits.values() for e in split if e.spans is not None]
    ):
        log.info("Each text has one class, so the texts of a dropped class are left out with it.")
        result = {name: [e for e in split if e.spans != ()] for name, split in result.items()}
    for old, new in rename.items():
        log.info('Renamed "%s" to "%s": %s.', old, new, count(before[old], "span"))
    for label in drop:
        log.info('Dropped "%s": %s.', label, count(before[label], "span"))
    dropped = sum(not unwanted.isdisjoint(span.path) for span in _spans(splits))
    if orphans := dropped - sum(before[label] for label in unwanted):
        log.info("Dropped with their subjects: %s.", count(orphans, "relation"))
    if merged := before.total() - dropped - _label_counts(result).total():
        log.info("Merged with an equal span after renaming: %s.", count(merged, "span"))
    return result


def _spans(splits: Mapping[str, list[Example]]) -> Iterable[Span]:
    return (span for split in splits.values() for example in split for span in example.spans or ())


def _label_counts(splits: Mapping[str, list[Example]]) -> Counter[str]:
    return Counter(span.label for span in _spans(splits))


def _advice(label: str, known: Collection[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(label.lower(), spellings, n=1)
    return f'Did you mean "{spellings[close[0]]}"?' if close else suggest(label, known)
