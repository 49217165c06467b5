"""Label alignment: placing a record's gold spans in the windows that a model learns from."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from runexp.records import Example, Span, SpanKey, is_class
from runexp.text.windows import Query, Target, Window, Windower

if TYPE_CHECKING:
    from runexp.text.decoders import Decoder

OFF_POSITION = "start or end inside a word"
TOO_LONG = "fit in no window"
UNKNOWN_LABEL = "have a label that is not in the training data"
BEYOND_HEAD = "are too wide for the head, or overlap in a way that it cannot give"
NOT_ASKED = "are relations that this model does not ask for"
NO_CLASS = "are on a blank text, or cover only part of a text"
REMEDIES = {
    OFF_POSITION: 'To reach them, set positions = "characters"',
    TOO_LONG: "To reach them, raise `max_length`, if the encoder allows",
    BEYOND_HEAD: "`runexp plugins` lists the heads, and their options for width and nesting",
    NOT_ASKED: "The heads `linker` and `prompted` can give relations",
}

# The gold spans that answer a query, each with its label's number.
Answers = dict[SpanKey, int]
# For one window: the gold spans behind each target.
Placed = dict[Target, list[SpanKey]]
# For each gold span: why it is lost, if no window has it as a target.
Causes = dict[SpanKey, str]


def label_windows(
    windower: Windower, example: Example, decoder: "Decoder", draw: str | None = None
) -> tuple[list[Window], Counter[str]]:
    """Windows with their targets, and a count by cause of the spans that are in none.

    `draw` seeds the choice of prompts that have no answer. Without it there are none.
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
            reached.update(key for target in targets for key in placed[target])
            targets = [Target(start + shift, end + shift, label) for start, end, label in targets]
            # A head that must give one class cannot be taught none.
            if targets or decoder.nested or decoder.task == "spans":
                labelled.append(replace(window, offsets=(), targets=targets))
    return labelled, Counter(causes[key] for key in sorted(causes) if key not in reached)


def answer_queries(
    example: Example, ask: Callable[[str, Span | None], list[Query]], more: Sequence[Query] = ()
) -> list[tuple[Query, Answers]]:
    """One for each prompt: two subjects with one mention must not be taught opposite answers."""
    spans = sorted(example.spans or (), key=lambda span: span.key)
    queries = [query for subject in (None, *spans) for query in ask(example.text, subject)]
    by_subject = defaultdict(list)
    for span in spans:
        by_subject[span.subject and span.subject.key].append(span)
    by_prompt: dict[str, tuple[Query, Answers]] = {}
    for query in (*queries, *more):
        _, answers = by_prompt.setdefault(query.prompt, (query, {}))
        for span in by_subject[query.subject and query.subject.key]:
            if span.label in query.labels:
                answers[span.key] = query.labels.index(span.label)
    return list(by_prompt.values())


def place_spans(windows: Sequence[Window], answers: Answers, causes: Causes) -> list[Placed]:
    keys, placements = sorted(answers), []
    any_start: set[int] = set()
    any_end: set[int] = set()
    for window in windows:
        starts = {start: index for index, (start, _) in enumerate(window.offsets)}
        ends = {end: index + 1 for index, (_, end) in enumerate(window.offsets)}
        first = bisect_left(keys, window.offsets[0][0], key=lambda key: key[0])
        last = bisect_left(keys, window.offsets[-1][1], key=lambda key: key[0])
        placed: Placed = defaultdict(list)
        for key in keys[first:last]:
            if key[0] in starts and key[1] in ends:
                placed[Target(starts[key[0]], ends[key[1]], answers[key])].append(key)
        placements.append(placed)
        any_start.update(starts)
        any_end.update(ends)
    for key in keys:
        on_positions = key[0] in any_start and key[1] in any_end
        causes[key] = TOO_LONG if on_positions or not windows else OFF_POSITION
    return placements


def place_classes(
    example: Example, windows: Sequence[Window], answers: Answers, causes: Causes
) -> list[Placed]:
    causes |= dict.fromkeys(answers, NO_CLASS)
    classes = {span.key for span in example.spans or () if is_class(span, example.text)}
    return [
        {Target(0, len(w.pieces), label): [key] for key, label in answers.items() if key in classes}
        for w in windows
    ]
