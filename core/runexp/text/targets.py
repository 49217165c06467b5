"""Training targets: a record's labelled windows, and the gold spans that had to be dropped."""

from collections import Counter
from dataclasses import replace

from runexp.records import Example, SpanKey
from runexp.text.alignment import BEYOND_HEAD, NOT_ASKED, OFF_POSITION, TOO_LONG, UNKNOWN_LABEL
from runexp.text.decoders import Decoder
from runexp.text.windows import Target, Window, Windower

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
            reached.update(key for target in targets for key in placed[target])
            targets = [Target(start + shift, end + shift, label) for start, end, label in targets]
            # A single-label classifier cannot train on a text without a class.
            if targets or decoder.nested or decoder.task == "spans":
                labelled.append(replace(window, offsets=(), targets=targets))
    return labelled, Counter(causes[key] for key in sorted(causes) if key not in reached)
