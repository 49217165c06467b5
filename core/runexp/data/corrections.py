"""Applying corrections: newly labelled records that replace or extend train and dev."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from runexp.data.completeness import unlabelled_rows
from runexp.data.relabelling import Relabelling
from runexp.data.settings import DataSettings
from runexp.errors import InputError
from runexp.io.files import read_source
from runexp.io.formats import Format
from runexp.io.mentions import place_mentions, split_cell
from runexp.io.options import NO_FIELD, ReadOptions
from runexp.io.source import Source
from runexp.io.tables import CLASS, cell_text
from runexp.io.tags import BARE_LABEL
from runexp.logs import log
from runexp.records import Example, Span, Unknown, has_classes, is_single_label, labels_of
from runexp.text.normalising import identity

# The column of a review sheet that the reviewer fills in.
REVIEWED = "reviewed"
# The columns that `audit` and `select` add.
FINDINGS = ("note", "suspicion", "doubt")
# Only a record that a model filled in has one of these.
_PREFILLED = frozenset({"suspicion", "doubt"})
_NO = ("", "0", "no", "n", "false", "none")

_TEXTS_ONLY = {"spans_field": NO_FIELD, "class_field": NO_FIELD}

_IN_TEST = "left out, since test has that text"
_UNLABELLED = "left out, since nobody labelled or reviewed them"
_OTHER_TEXT = "added to train, though a record with another text has that id"
_CHANGED = "changed in {}, so its scores cannot be compared with earlier ones"
_MOVED = "moved from {} to train, since a model suggested their new labels"


def fitting_options(path: Path, formats: Mapping[str, Format], usual: ReadOptions) -> ReadOptions:
    """`usual`, if this file has the columns that it names. Otherwise the defaults."""
    named = {*usual.mention_fields, usual.class_field, usual.spans_field}
    defaults = ReadOptions(blank_rows=usual.blank_rows)
    with suppress(InputError):
        # A column's number fits any table, but a review sheet has its own layout.
        if str(usual.text_field).isdigit() and REVIEWED in _fields(path, formats, defaults):
            return defaults
    with suppress(InputError):
        fields = _fields(path, formats, ReadOptions(text_field=usual.text_field))
        if _PREFILLED.isdisjoint(fields) and (usual.text_field or named.intersection(fields)):
            return usual
    return defaults


def _fields(path: Path, formats: Mapping[str, Format], options: ReadOptions) -> Collection[str]:
    source = Source(path, options.model_copy(update=_TEXTS_ONLY))
    return next(read_source(source, formats)).extra.keys()


def spans_in_cells(
    text: str, cells: Mapping[str, str], warn: Callable[[str], None] = lambda kind: None
) -> tuple[Span, ...]:
    """The spans of one row of a review sheet, from its cell for each label."""
    mentions = [(name, label) for label in cells for name in split_cell(cells[label], text)]
    placed = zip(mentions, place_mentions(text, mentions, "review", warn) or (), strict=True)
    keys = {(*place, label) for (_, label), places in placed for place in places}
    return tuple(Span(start, end, label) for start, end, label in sorted(keys))


def _is_reviewed(row: Example) -> bool:
    return str(row.extra.get(REVIEWED)).strip().lower() not in _NO


def _unescape_formulas(row: Example, texts: Collection[str]) -> Example:
    """Remove the apostrophes that escaped formulas in a CSV sheet later saved as a workbook."""

    def bare(cell: Any, is_known: Callable[[str], bool]) -> Any:
        is_escaped = isinstance(cell, str) and cell[:1] == "'" and not is_known(cell)
        return cell[1:] if is_escaped and is_known(cell[1:]) else cell

    text = bare(row.text, texts.__contains__)

    def fits(cell: str) -> bool:
        return any(name.partition(" (")[0] in text for name in split_cell(cell, text)[:1])

    return replace(row, text=text, extra={key: bare(v, fits) for key, v in row.extra.items()})


def _read_review(
    path: Path,
    formats: Mapping[str, Format],
    columns: Collection[str],
    labels: Collection[str],
    corpus: Sequence[Example],
) -> Iterator[Example]:
    """Read a review sheet with a column for each label. Only reviewed rows are parsed."""
    texts = {example.text for example in corpus}
    unread = Source(path, ReadOptions().model_copy(update=_TEXTS_ONLY))
    rows = [_unescape_formulas(row, texts) for row in read_source(unread, formats)]
    # The reader's own notes would say that the labels' columns were not read.
    source = Source(path)

    def cell(row: Example, column: str) -> str:
        return cell_text(row.extra.get(column))

    def holds_mentions(column: str) -> bool:
        """Whether most of its cells do. Any other is then a typo, and is refused below."""
        filled = [row for row in rows if _is_reviewed(row) and cell(row, column).strip()]
        others = []
        for row in filled:
            try:
                spans_in_cells(row.text, {column: cell(row, column)})
            except InputError:
                others.append(row.line)
        if is_remarks := bool(others) and 2 * len(others) >= len(filled):
            source.note(f'"{column}" is no label of train, and was not read', others[0], warn=True)
        return not is_remarks

    # A model may know a label that train lacks, and a reviewer may add one, or a column of remarks.
    read = [column for column in columns if column in labels or holds_mentions(column)]
    for row in rows:
        cells = {column: cell(row, column) for column in read}
        warn = partial(source.note, line=row.line, warn=True)
        with source.error_context(row.line):
            spans = spans_in_cells(row.text, cells, warn) if _is_reviewed(row) else None
        yield replace(row, spans=spans, extra={k: v for k, v in row.extra.items() if k not in read})
    source.log_notes()


def _read(
    path: Path, formats: Mapping[str, Format], settings: DataSettings, corpus: Sequence[Example]
) -> Iterator[Example]:
    labels, options = labels_of(corpus), fitting_options(path, formats, settings)
    has_own_text = options.text_field not in (None, "text")
    fields = [] if has_own_text else list(_fields(path, formats, ReadOptions()))
    columns = [name for name in fields if name not in (REVIEWED, *FINDINGS)]
    if REVIEWED in fields and not labels and "spans" not in fields:
        # Nothing is labelled yet, so the sheet's own columns are the labels.
        labels = tuple(fields[: fields.index(REVIEWED)])
    if REVIEWED in fields and CLASS in fields:
        options = ReadOptions(class_field=CLASS, class_separator="|")
        examples = _read_checked(Source(path, options), formats)
    elif REVIEWED in fields and any(name in labels for name in columns):
        # Columns after `reviewed` are metadata, unless they are named after a label.
        last = fields.index(REVIEWED)
        columns = [name for name in columns if name in labels or fields.index(name) < last]
        examples = list(_read_review(path, formats, columns, labels, corpus))
    else:
        examples = _read_checked(Source(path, options), formats)
    # Exported tasks already have the renamed labels. The user's files have the old names.
    rename = {old: new for old, new in settings.rename.items() if old not in labels}
    change = Relabelling(rename, tuple(label for label in settings.drop if label not in labels))
    for example in map(change.apply, examples):
        yield example if BARE_LABEL in labels else _without_placeholders(example)


def _read_checked(source: Source, formats: Mapping[str, Format]) -> list[Example]:
    """The file's records. Those that no person has labelled or reviewed lose their spans."""
    examples = list(read_source(source, formats))
    source.log_notes()
    if any(REVIEWED in example.extra for example in examples):
        return [e if _is_reviewed(e) else replace(e, spans=None) for e in examples]
    guessed = _model_output(examples, source)
    if guessed:
        log.warning(
            "%s: records that are a model's unreviewed output: %s. "
            'Mark each one that you have checked with an x under "%s".',
            *(source.path, f"{len(guessed):,}", REVIEWED),
        )
    left_out = guessed or unlabelled_rows(examples, source)
    return [replace(e, spans=None) if at in left_out else e for at, e in enumerate(examples)]


def _has_scores(example: Example) -> bool:
    spans = example.spans or ()
    columns = (f"{name}_score" for name in (CLASS, *(span.label for span in spans)))
    has_score = any(span.score is not None for span in spans)
    return has_score or bool(example.candidates) or any(map(example.extra.get, columns))


def _is_prefilled(example: Example) -> bool:
    return _has_scores(example) or not _PREFILLED.isdisjoint(example.extra)


def _model_output(examples: Sequence[Example], source: Source) -> set[int]:
    """The records that are as a model gave them, with no sign of a review."""
    # These tools export a person's answers, which may keep the score of a suggestion.
    if source.findings.get("dialect") in ("label-studio", "prodigy"):
        return set()
    if "tasks" in source.findings:
        return {at for at, example in enumerate(examples) if _is_prefilled(example)}
    if not any(map(_has_scores, examples)):
        return set()
    # Where a model found nothing, it left no score.
    return {at for at, e in enumerate(examples) if _has_scores(e) or e.spans == ()}


def _without_placeholders(example: Example) -> Example:
    """Remove the placeholder entities that annotation tools need as relation objects."""
    if example.spans is None:
        return example
    objects = {span.key[:2] for span in example.spans if span.subject}
    kept = (s for s in example.spans if s.label != BARE_LABEL or s.key[:2] not in objects)
    return replace(example, spans=tuple(kept))


def _checked(path: Path, records: list[Example], train: list[Example]) -> list[Example]:
    if has_classes(train) and any(e.spans for e in records) and not has_classes(records):
        raise InputError(f"{path} has spans, and the corpus has classes. Give a file of classes.")
    # An entity may be the whole of a short text.
    is_new = not set(labels_of(records)) <= set(labels_of(train))
    if is_new and has_classes(records) and not has_classes(train):
        raise InputError(f"{path} has classes, and the corpus has spans. Give a file of spans.")
    is_single = is_single_label(train)
    return [replace(e, spans=None) if is_single and not e.spans else e for e in records]


def _with_unknown(example: Example, labels: Collection[str]) -> Example:
    if example.spans is None or not labels:
        return example
    added = (Unknown(0, len(example.text), label) for label in sorted(labels))
    return replace(example, unknown=tuple(dict.fromkeys([*example.unknown, *added])))


def _corrected(old: Example, new: Example, labels: Collection[str], only_adds: bool) -> Example:
    """The record with the labels of `new`, which is from a file that has `labels`."""
    if only_adds and old.text == new.text and old.spans is not None:
        unknown = (*(item for item in old.unknown if item.label not in labels), *new.unknown)
        merged = tuple(sorted([*(old.spans or ()), *(new.spans or ())], key=lambda span: span.key))
        return replace(old, spans=merged, unknown=unknown)
    tokens = old.tokens if old.text == new.text else None
    whole = (item.label for item in old.unknown if item[:2] == (0, len(old.text)))
    unasked = [label for label in whole if label and label not in labels]
    new = replace(new, id=old.id, document=old.document, extra=old.extra, line=old.line)
    return _with_unknown(replace(new, tokens=tokens, candidates=()), unasked)


def _join_train(train: list[Example], ids: set[str], example: Example, prefix: str) -> None:
    name = example.id
    while name in ids:
        name = f"{prefix}:{name}"
    ids.add(name)
    train.append(replace(example, id=name, candidates=()))


def _label_sample(sample: list[Example], records: Sequence[Example]) -> list[Example]:
    """Give the sample its labels, and return the other records.

    Rows that a model chose are not random, so they cannot stand for the sample.
    """
    places, others = {identity(e.text, ()): at for at, e in enumerate(sample)}, []
    for new in records:
        at = places.get(identity(new.text, ()))
        if at is None or new.spans is None or _is_prefilled(new):
            others.append(new)
        else:
            sample[at] = _corrected(sample[at], new, (), only_adds=False)
    return others


def correct(
    splits: dict[str, list[Example]],
    path: Path,
    formats: Mapping[str, Format],
    settings: DataSettings,
    sample: list[Example] | None = None,
) -> None:
    """Replace the record that has each correction's text, or add it to train.

    Ids only break ties between equal texts, since files without ids all number from 0. A test
    split is corrected only if it was held out. A scored record whose new labels a model
    suggested moves to train, since it would flatter that model. `sample` has the texts that were
    held out for the user to check. Its labels have no effect on the splits.
    """
    labelled, sample = [*splits.get("train", ()), *splits.get("dev", ())], sample or []
    if not labelled and "unlabelled" not in splits:
        raise InputError(
            f"{path}: corrections change train and dev, and the data has neither. "
            "Give the file as data.train, or leave data.corrections out."
        )
    unlabelled = [e for split in splits.values() for e in split if e.spans is None]
    unlabelled += (replace(example, spans=None) for example in sample)
    records = list(_read(path, formats, settings, [*labelled, *unlabelled]))
    records = _checked(path, records, splits.get("train", labelled)) if labelled else records
    outcomes, others = Counter[str](), _label_sample(sample, records)
    outcomes["labelled in test"], records = len(records) - len(others), others
    known, labels = set(labels_of(chain(*splits.values()))), set(labels_of(records))
    # A file that has only new labels says nothing of the old ones.
    only_adds = bool(labels and known) and labels.isdisjoint(known) and not has_classes(labelled)
    if known and (added := labels - known):
        note = "%s adds labels that the data lacks, and they are unknown in its other records: %s."
        log.warning(note, path, ", ".join(sorted(added)))
        # A text that has its one class has no other.
        for examples in () if is_single_label(labelled) else splits.values():
            examples[:] = [_with_unknown(example, added) for example in examples]
    is_held_out = settings.hold_out_test and not settings.test
    places: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for split in ("train", "dev", "test") if is_held_out else ("train", "dev"):
        for at, example in enumerate(splits.get(split, ())):
            places[identity(example.text, ())].append((split, at))
    tested = {identity(e.text, ()) for e in splits.get("test", ()) if e.spans is not None}
    tested |= {identity(example.text, ()) for example in sample}
    ids = {example.id for example in splits.get("train", ())}
    leaving: set[tuple[str, int]] = set()
    for new in records:
        same_text = places[text := identity(new.text, ())]
        # An annotation tool may have changed the id.
        replaced = [
            (split, at) for split, at in same_text if splits[split][at].id == new.id
        ] or same_text
        if new.spans is None or (text in tested and not replaced):
            outcomes[_UNLABELLED if new.spans is None else _IN_TEST] += 1
            continue
        for split, at in replaced:
            old = splits[split][at]
            splits[split][at] = mended = _corrected(old, new, labels, only_adds)
            before, after = (
                {s.key for s in e.spans or () if s.label in known} for e in (old, mended)
            )
            if split == "train" or before == after:
                outcomes[f"replaced in {split}"] += 1
            elif _is_prefilled(new) and "train" in splits:
                leaving.update(same_text)
            else:
                outcomes[_CHANGED.format(split)] += 1
        if not replaced and splits.keys().isdisjoint({"train", "unlabelled"}):
            raise InputError(
                f"{path}:{new.line}: dev lacks this text, and there is no train for it to join. "
                "Remove the record, or give data.train."
            )
        if not replaced:
            outcomes[_OTHER_TEXT if new.id in ids else "added to train"] += 1
            same_text.append(("train", len(splits.setdefault("train", []))))
            new = _with_unknown(new, known if only_adds else ())
            _join_train(splits["train"], ids, new, path.stem)
    for split in ("dev", "test"):
        rows = {at for name, at in leaving if name == split}
        if rows and len(rows) == len(splits[split]):
            outcomes[_CHANGED.format(split)] += len(rows)
        elif rows:
            outcomes[_MOVED.format(split)] += len(rows)
            for at in sorted(rows):
                _join_train(splits["train"], ids, splits[split][at], split)
            splits[split][:] = [e for at, e in enumerate(splits[split]) if at not in rows]
    for outcome, number in (+outcomes).items():
        level = logging.WARNING if outcome.startswith(("left out", "changed")) else logging.INFO
        log.log(level, "%s: records %s: %s.", path, outcome, f"{number:,}")
