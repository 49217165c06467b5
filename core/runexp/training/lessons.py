"""Placing a record's gold spans in the windows that a model learns from."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

from runexp.api.text import ClassDecoder, Decoder, PromptDecoder, Target, Window
from runexp.data.records import Example, SpanKey, is_class
from runexp.inference.queries import Query, ask
from runexp.inference.windows import Cutter

OFF_POSITION = "start or end inside a word"
TOO_LONG = "fit in no window"
UNKNOWN_LABEL = "have a label that is not in the training data"
BEYOND_HEAD = "are too wide for the head, or overlap in a way that it cannot give"
NOT_ASKED = "are relations that this model does not ask for"
NO_CLASS = "are on a blank text, or cover only part of a text"


@dataclass
class _Lesson:
    query: Query
    # The gold spans that answer it, each with its label's number.
    answers: dict[SpanKey, int] = field(default_factory=dict)


def label_windows(
    cutter: Cutter, example: Example, decoder: Decoder, draw: str | None = None
) -> tuple[list[Window], Counter[str]]:
    """Windows with their targets, and a count by cause of the spans that are in none.

    `draw` seeds the choice of prompts that have no answer. Without it there are none.
    """
    lessons = _lessons(example, decoder)
    if isinstance(decoder, PromptDecoder):
        lessons = _sampled(lessons, decoder, draw)
    if example.spans is None:
        return [w for lesson in lessons for w in cutter.cut(example, lesson.query)], Counter()
    causes = {span.key: NOT_ASKED if span.subject else UNKNOWN_LABEL for span in example.spans}
    place = _place_classes if isinstance(decoder, ClassDecoder) else _place_spans
    labelled: list[Window] = []
    reached: set[SpanKey] = set()
    for lesson in lessons:
        windows = cutter.cut(example, lesson.query)
        placements = place(example, windows, lesson.answers, causes)
        for window, placed in zip(windows, placements, strict=True):
            causes |= {key: BEYOND_HEAD for keys in placed.values() for key in keys}
            targets, shift = decoder.reachable(list(placed)), window.prompt
            reached.update(key for target in targets for key in placed[target])
            targets = [Target(start + shift, end + shift, label) for start, end, label in targets]
            # A head that must give one class cannot be taught none.
            if targets or decoder.nested or place is _place_spans:
                labelled.append(replace(window, offsets=(), targets=targets))
    return labelled, Counter(causes[key] for key in sorted(causes) if key not in reached)


def _lessons(example: Example, decoder: Decoder) -> list[_Lesson]:
    """One for each prompt: two subjects with one mention must not be taught opposite answers."""
    spans = sorted(example.spans or (), key=lambda span: span.key)
    queries = [query for subject in (None, *spans) for query in ask(decoder, example.text, subject)]
    if isinstance(decoder, PromptDecoder):
        queries += [Query((), decoder.prompt(label, None)) for label in example.absent_labels]
    by_subject = defaultdict(list)
    for span in spans:
        by_subject[span.subject and span.subject.key].append(span)
    lessons: dict[str, _Lesson] = {}
    for query in queries:
        answers = lessons.setdefault(query.prompt, _Lesson(query)).answers
        for span in by_subject[query.subject and query.subject.key]:
            if span.label in query.labels:
                answers[span.key] = query.labels.index(span.label)
    return list(lessons.values())


def _sampled(lessons: Sequence[_Lesson], decoder: PromptDecoder, draw: str | None) -> list[_Lesson]:
    answered = [lesson for lesson in lessons if lesson.answers]
    if draw is None:
        return answered
    others = [lesson for lesson in lessons if not lesson.answers]
    return answered + Random(draw).sample(
        others, min(len(others), decoder.negatives(len(answered)))
    )


# For one window: the gold spans behind each target.
_Placed = dict[Target, list[SpanKey]]


def _place_spans(
    example: Example,
    windows: Sequence[Window],
    answers: dict[SpanKey, int],
    causes: dict[SpanKey, str],
) -> list[_Placed]:
    keys, placements = sorted(answers), []
    any_start: set[int] = set()
    any_end: set[int] = set()
    for window in windows:
        starts = {start: index for index, (start, _) in enumerate(window.offsets)}
        ends = {end: index + 1 for index, (_, end) in enumerate(window.offsets)}
        first = bisect_left(keys, window.offsets[0][0], key=lambda key: key[0])
        last = bisect_left(keys, window.offsets[-1][1], key=lambda key: key[0])
        placed: _Placed = defaultdict(list)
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


def _place_classes(
    example: Example,
    windows: Sequence[Window],
    answers: dict[SpanKey, int],
    causes: dict[SpanKey, str],
) -> list[_Placed]:
    causes |= dict.fromkeys(answers, NO_CLASS)
    classes = {span.key for span in example.spans or () if is_class(span, example.text)}
    return [
        {Target(0, len(w.pieces), label): [key] for key, label in answers.items() if key in classes}
        for w in windows
    ]
