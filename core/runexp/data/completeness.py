"""Telling, from the labels themselves, where a corpus was not labelled.

The evidence is repetition. If a name is marked in one row, and stands unmarked in another, then
that row was probably never labelled. The share of such repeats estimates the share that is missing.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Literal

from runexp.errors import InputError, count
from runexp.io.options import setting
from runexp.io.source import Source
from runexp.logs import log
from runexp.records import Example, Unknown, has_classes, is_single_label, labels_of
from runexp.text.positions import find_positions

Verdict = Literal["empty", "unlabelled"]

# Rows look empty if under the first share of their entities seems unmarked, and unlabelled if over
# the second. Both must hold with 90% confidence, whose z-score is the third.
EMPTY, UNLABELLED, CONFIDENCE = 0.5, 0.6, 1.28
# With no evidence either way, blank rows are empty if they are fewer than this, or than this share.
FEW_ROWS, FEW_SHARE = 10, 0.25
# Fewer repeated names than this may just be ambiguous words.
FEW_NAMES = 4
# A label that this share of some rows have, and a long run of others lack, was added later.
COMMON_SHARE = 0.2
# A run of rows is no accident if chance would give it less often than this.
UNLIKELY = 0.01
# The estimated share of marked spans is kept within these. With no repeats, it is the middle one.
LEAST_MARKED, USUALLY_MARKED, MOST_MARKED = 0.05, 0.5, 0.9


def unmarked_share(
    examples: Sequence[Example], rows: Collection[int], label: str | None = None
) -> tuple[float, int]:
    """The estimated share of all entities that stand unmarked in `rows`, and the names it used.

    For each marked mention, it looks at the other places where the same words stand.
    """
    import ahocorasick

    spans = ((e, s) for e in examples for s in e.spans or () if s.subject is None)
    marked = Counter(e.text[s.start : s.end] for e, s in spans if label in (None, s.label))
    unmarked, names = Counter[str](), ahocorasick.Automaton()
    for name in marked:
        names.add_word(name, name)
    names.make_automaton()
    for example in (examples[row] for row in rows if marked):
        edges = {edge for position in find_positions(example.text, "words") for edge in position}
        whole = (0, len(example.text))
        unknown = (u for u in example.unknown if u[:2] != whole or u.label in (None, label))
        places = [*(span.key for span in example.spans or ()), *unknown]
        taken = {at for place in places for at in range(*place[:2])}
        for last, name in names.iter_long(example.text):
            start, end = last + 1 - len(name), last + 1
            unmarked[name] += {start, end} <= edges and taken.isdisjoint(range(start, end))
    repeated = [name for name in marked if marked[name] + unmarked[name] > 1]
    shares = (marked[n] * unmarked[n] / (marked[n] - 1 + unmarked[n]) for n in repeated)
    return sum(shares) / max(1, sum(marked[name] for name in repeated)), len(repeated)


def _verdict(
    examples: Sequence[Example], rows: Collection[int], label: str | None = None
) -> Verdict | None:
    """What those rows are, which have no span (of that label). None if the evidence is unclear."""
    share, names = unmarked_share(examples, rows, label)
    # Wilson's interval. If the rows were unlabelled, `share` would be their share of the corpus.
    spread, size = CONFIDENCE**2, names + CONFIDENCE**2
    middle = (share * names + spread / 2) / size
    margin = CONFIDENCE * math.sqrt(share * (1 - share) * names + spread / 4) / size
    expected = len(rows) / len(examples)
    if middle - margin > UNLABELLED * expected and names >= FEW_NAMES:
        return "unlabelled"
    return "empty" if middle + margin < EMPTY * expected else None


def _unlikely_runs(lacks: Sequence[bool]) -> Iterator[range]:
    """The runs of True that are too long for the rate of True elsewhere, from the longest."""
    groups = (list(rows) for key, rows in groupby(range(len(lacks)), lacks.__getitem__) if key)
    total, lacking = len(lacks), sum(lacks)
    for run in sorted(groups, key=len, reverse=True):
        total, lacking = total - len(run), lacking - len(run)
        rate = (lacking + 1) / (total + 2)
        if len(run) < FEW_ROWS or (total + 1) * rate ** len(run) >= UNLIKELY:
            return
        yield range(run[0], run[-1] + 1)


def _is_blank(example: Example) -> bool:
    return not (example.spans or example.unknown or example.partial)


def unlabelled_rows(examples: Sequence[Example], source: Source) -> set[int]:
    """The rows of a file that nobody has labelled yet. It logs what it decided of blank rows.

    In a sheet, such a row looks just like one that holds no entity.
    """
    if not _may_hide_unlabelled(source):
        return set()
    choice, is_blank = source.options.blank_rows, list(map(_is_blank, examples))
    blank = {at for at, e in enumerate(examples) if is_blank[at] and e.text.strip()}
    if not blank or all(is_blank):
        return set()
    if choice:
        return blank if choice == "unlabelled" else set()
    # Where some rows say that they are empty, as with `[]`, those that say nothing are unlabelled.
    if 0 < len(silent := {at for at in blank if examples[at].spans is None}) < len(blank):
        found = silent
    elif has_classes(examples):
        found = blank if is_single_label([e for e in examples if e.spans]) else set()
    else:
        found = _judge_blank_rows(examples, blank, source)
    for rows, meaning, other in (
        (found, "not labelled yet, and are left out", "empty"),
        (blank - found, "holding nothing", "unlabelled"),
    ):
        if rows:
            note = "%s: %s with no labels, the first at line %d, are taken as %s. If not, set %s."
            log.info(
                note,
                *(source.path, count(len(rows), "row"), examples[min(rows)].line, meaning),
                setting("blank_rows", other),
            )
    return found


def labelled_rows(examples: list[Example], source: Source) -> list[Example]:
    """The file's records without the unlabelled ones. Any other blank row has no entities."""
    left_out = unlabelled_rows(examples, source)
    if not any(e.spans for e in examples) or not _may_hide_unlabelled(source):
        return examples
    return [replace(e, spans=e.spans or ()) for at, e in enumerate(examples) if at not in left_out]


def _may_hide_unlabelled(source: Source) -> bool:
    return bool(source.options.blank_rows) or "blank_rows" in source.findings


def _judge_blank_rows(examples: Sequence[Example], blank: set[int], source: Source) -> set[int]:
    # People label from the top, so a long blank run is unlabelled unless its texts say otherwise.
    runs = _unlikely_runs([at in blank for at in range(len(examples))])
    found = {at for run in runs if _verdict(examples, run) != "empty" for at in run}
    rest = [example for at, example in enumerate(examples) if at not in found]
    rows = [at for at, example in enumerate(rest) if _is_blank(example) and example.text.strip()]
    verdict = _verdict(rest, rows) if rows else "empty"
    if verdict is None and not found and len(rows) >= max(FEW_ROWS, FEW_SHARE * len(rest)):
        raise InputError(
            f"{source.path}:{rest[rows[0]].line}: this row and {len(rows) - 1:,} others have no "
            "labels, and the file does not show whether they hold nothing or are not labelled yet. "
            f"Set {setting('blank_rows', 'empty')} or {setting('blank_rows', 'unlabelled')}."
        )
    return blank if verdict == "unlabelled" else found


def mark_unasked_labels(
    examples: list[Example], split: str, sources: Sequence[Source]
) -> list[Example]:
    """Make a label unknown in the rows that were labelled before it was added."""
    is_told = any(source.options.blank_rows == "empty" for source in sources)
    if is_told or has_classes(examples) or any(example.partial for example in examples):
        return examples
    is_sheet = any("blank_rows" in source.findings for source in sources)
    # Blank rows lack every label, so they are no evidence.
    places = [at for at, example in enumerate(examples) if not _is_blank(example)]
    labelled, marked = [examples[at] for at in places], list(examples)
    labels = [{*labels_of([e]), *(item.label for item in e.unknown)} for e in labelled]
    for label in labels_of(labelled):
        rows = {places[at] for at in _unasked_rows(labelled, labels, label, is_sheet)}
        between = (range(*pair) for pair in pairwise(places) if rows.issuperset(pair))
        rows |= {at for blank_rows in between for at in blank_rows}
        for at in rows:
            unknown = (*marked[at].unknown, Unknown(0, len(marked[at].text), label))
            marked[at] = replace(marked[at], unknown=unknown)
        if rows:
            log.info(
                '%s: %s were never asked about "%s", it seems, so it is unknown there. '
                "If they truly lack it, set %s.",
                *(split, count(len(rows), "record"), label, setting("blank_rows", "empty")),
            )
    return marked


def _unasked_rows(
    examples: Sequence[Example], labels: Sequence[set[str | None]], label: str, is_sheet: bool
) -> list[int]:
    """In a sheet, a long run without the label is enough, as after `pd.concat([old, new])`.

    In any other file, its names must also stand unmarked in that run, and the run be most of it.
    """
    lacks = [label not in found for found in labels]
    # A rarer label may well be missing from long runs, and its few names show nothing.
    if (having := lacks.count(False)) < FEW_ROWS:
        return []
    rows: list[int] = []
    for run in (r for r in _unlikely_runs(lacks) if r.start == 0 or r.stop == len(examples)):
        is_common = having >= COMMON_SHARE * (len(examples) - len(run))
        # New rows have the old labels too. If not, the sheet may just be sorted by label.
        old = set().union(*(labels[at] for at in run))
        is_added = is_common and 2 * sum(label in f and bool(f & old) for f in labels) > having
        verdict = _verdict(examples, run, label)
        if verdict == "unlabelled" or (verdict is None and is_sheet and is_added):
            rows += run
    if not is_sheet:
        return rows if 2 * len(rows) > len(examples) else []
    scattered = [at for at, is_lacking in enumerate(lacks) if is_lacking]
    return rows or (scattered if _verdict(examples, scattered, label) == "unlabelled" else [])


def marked_share(examples: Sequence[Example]) -> float:
    """The estimated share of their entities that these partly labelled records mark."""
    share, names = unmarked_share(examples, range(len(examples)))
    return round(min(max(1 - share, LEAST_MARKED), MOST_MARKED), 2) if names else USUALLY_MARKED


def estimate_partial(splits: dict[str, list[Example]], all_partial: bool) -> None:
    """Give each partial record the estimated share of spans that are marked.

    `all_partial` makes train and dev partial, and test too unless its labels look complete.
    """
    labelled = [*splits.get("train", ()), *splits.get("dev", ())]
    if not labelled or not (all_partial or any(example.partial is True for example in labelled)):
        return
    share = marked_share([example for example in labelled if all_partial or example.partial])
    log.info("The labels are partial. Their repeats suggest that %.0f%% are marked.", 100 * share)
    test = [example for example in splits.get("test", ()) if example.spans is not None]
    is_complete = not test or (all_partial and marked_share(test) > (share + MOST_MARKED) / 2)
    for name in splits.keys() & {"train", "dev", *(() if is_complete else ["test"])}:
        splits[name] = [
            replace(e, partial=share) if all_partial or e.partial is True else e
            for e in splits[name]
        ]
