"""Label alignment: mapping gold spans from character offsets to positions in windows."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence

from runexp.records import Example, Span, SpanKey, is_class
from runexp.text.windows import Query, Target, Window

# Why a gold span is dropped. Each completes "gold spans that ...".
OFF_POSITION = "start or end inside a word"
TOO_LONG = "fit in no window"
UNKNOWN_LABEL = "have a label that is not in the training data"
BEYOND_HEAD = "are too wide for the head, or overlap in a way that it cannot give"
NOT_ASKED = "are relations that this model does not ask for"
NO_CLASS = "are on a blank text, or cover only part of a text"

# The gold spans that answer a query, each with its label's index.
Answers = dict[SpanKey, int]
# For one window: the gold spans that each target represents.
Placed = dict[Target, list[SpanKey]]
# For each gold span: the reason to report if it ends up in no window's targets.
Causes = dict[SpanKey, str]


def answer_queries(
    example: Example, ask: Callable[[str, Span | None], list[Query]], more: Sequence[Query] = ()
) -> list[tuple[Query, Answers]]:
    """Pair queries with gold spans. Equal prompts are merged, so their answers cannot conflict."""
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
