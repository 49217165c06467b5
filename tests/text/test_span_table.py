"""What is done to a batch's arrays equals what is done to each text's spans."""

from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from runexp import Example, Span
from runexp.api import Guess, Window
from runexp.models.calibration import Calibration
from runexp.text.edges import find_untidy, tidy_spans
from runexp.text.merging import in_reading_order
from runexp.text.span_table import SpanTable, merge_guesses


@st.composite
def predictions(draw):
    text = draw(st.text("ab ?\0\u3000\u0301\ud800", max_size=8))
    edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    keys = (
        draw(st.sets(st.tuples(edges.map(tuple), st.sampled_from("xy")), max_size=5))
        if text
        else ()
    )
    spans = [Span(*at, label, draw(st.integers(1, 99)) / 100) for at, label in sorted(keys)]
    if spans and draw(st.booleans()):
        spans.append(Span(0, 1, "of", 0.7, Span(*spans[0].key)))
    chosen = [span for span in spans if draw(st.booleans())]
    return Example("0", text, in_reading_order(chosen), in_reading_order({*spans} - {*chosen}))


def table_of(examples):
    return SpanTable.of(
        (at, span, span in example.spans)
        for at, example in enumerate(examples)
        for span in reversed((*example.spans, *example.candidates))
    )


BATCHES = st.lists(predictions(), max_size=4)


@given(BATCHES, st.sampled_from(["", "?"]))
def test_only_texts_that_are_tidy_already_escape_tidying(examples, stray):
    table, tidy = table_of(examples), partial(tidy_spans, stray=stray)
    assert table.attach(examples) == examples
    untidy = find_untidy([example.text for example in examples], table, stray)
    assert table.revise(examples, untidy, tidy).attach(examples) == list(map(tidy, examples))


@given(BATCHES, st.sampled_from([None, 0.3, 0.6]), st.booleans())
def test_a_batch_is_calibrated_as_each_of_its_texts_is(examples, threshold, nested):
    calibration = Calibration(spans=(2, 0.5, -0.3), relations=(1, 1, 0.4), threshold=threshold)
    found = calibration.apply_to_table(table_of(examples), examples, nested).attach(examples)
    assert found == [calibration.apply(example, nested) for example in examples]


def test_each_span_comes_once_from_the_window_with_most_context_for_it():
    def window(start, end):
        return Window("0", "a" * (end - start), [(at, at + 1) for at in range(start, end)])

    cuts = [[window(0, 3)], [], [window(0, 8), window(4, 12), window(9, 14)], [window(0, 2)]]
    # Every window finds each of its positions, with its own number as the score.
    windows = enumerate(window for cut in cuts for window in cut)
    guesses = [[Guess(at, at + 1, 0, n) for at in range(len(w.pieces))] for n, w in windows]
    text, start, _, _, score, _ = merge_guesses(cuts, guesses)
    assert np.bincount(text).tolist() == [3, 0, 14, 2]
    assert start[text == 2].tolist() == list(range(14))
    assert score[text == 2].tolist() == [1] * 6 + [2] * 5 + [3] * 3
