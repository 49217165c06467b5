"""Training targets: a record's labelled windows, and the gold spans that had to be dropped."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter

from runexp.records import Example, SpanKey, Unknown
from runexp.text.alignment import BEYOND_HEAD, NOT_ASKED, OFF_POSITION, TOO_LONG, UNKNOWN_LABEL
from runexp.text.decoders import Decoder
from runexp.text.windows import Gap, Query, Target, Window, Windower

REMEDIES = {
    OFF_POSITION: 'To reach them, set positions = "characters"',
    TOO_LONG: "To reach them, raise `max_length`, if the encoder allows",
    BEYOND_HEAD: "`runexp plugins` lists the heads, and their options for width and nesting",
    NOT_ASKED: "The heads `linker` and `prompted` can give relations",
}


def label_windows(
    windower: Windower, example: Example, decoder: Decoder, draw: str | None = None
) -> tuple[list[Window], Counter[str]]:
    """Windows with their targets, and the number of dropped gold spans for each cause.

    A gold span that a window cannot teach becomes a gap there, and never a negative.
    `draw` seeds the sampling of prompts that have no answer. With None, none are sampled.
    """
    asked = decoder.training_queries(example, draw)
    if example.spans is None:
        return [w for query, _ in asked for w in windower.cut(example, query)], Counter()
    causes = {span.key: NOT_ASKED if span.subject else UNKNOWN_LABEL for span in example.spans}
    labelled: list[Window] = []
    reached: set[SpanKey] = set()
    for query, answers in asked:
        windows = windower.cut(example, query)
        placements = decoder.place_targets(example, windows, answers, causes)
        for window, placed in zip(windows, placements, strict=True):
            causes |= {key: BEYOND_HEAD for keys in placed.values() for key in keys}
            targets, shift = decoder.reachable(list(placed)), window.prompt
            taught = {key for target in targets for key in placed[target]}
            reached |= taught
            lost = [Unknown(*key[:3]) for key in answers.keys() - taught]
            gaps = _gaps(example, lost, window, query)
            if not (decoder.nested or decoder.gives_relations):
                gaps = _around(gaps, targets)
            gaps = [gap._replace(start=gap.start + shift, end=gap.end + shift) for gap in gaps]
            targets = [Target(start + shift, end + shift, label) for start, end, label in targets]
            # A single-label classifier cannot train on a text without a class.
            if targets or decoder.nested or decoder.task == "spans":
                labelled.append(replace(window, offsets=(), targets=targets, gaps=gaps))
    return labelled, Counter(causes[key] for key in sorted(causes) if key not in reached)


def _gaps(example: Example, lost: Iterable[Unknown], window: Window, query: Query) -> list[Gap]:
    """What is unknown in the window, in its positions after the prompt."""
    missing = 1.0 if example.partial is True else 1 - example.partial
    gaps = [Gap(0, len(window.offsets), None, missing)] if example.partial else []
    for start, end, label in (*example.unknown, *lost):
        if start < window.offsets[-1][1] and end > window.offsets[0][0]:
            first = bisect_right(window.offsets, start, key=itemgetter(1))
            last = bisect_left(window.offsets, end, key=itemgetter(0))
            if first < last and (label is None or label in query.labels):
                index = None if label is None else query.labels.index(label)
                gaps.append(Gap(first, last, index, 1.0))
    return gaps


def _around(gaps: Sequence[Gap], targets: Sequence[Target]) -> list[Gap]:
    """The parts of the gaps outside the targets. In flat data, no span can overlap a gold one."""
    parts = []
    for gap in gaps:
        start = gap.start
        for target in sorted(targets):
            parts.append(gap._replace(start=start, end=min(target.start, gap.end)))
            start = max(start, target.end)
        parts.append(gap._replace(start=start))
    return [part for part in parts if part.start < part.end]
