import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runexp.api import Target
from runexp_plugins.heads import BiaffineOptions
from runexp_plugins.heads.span_decoding import ExclusiveSpanDecoder


def clash(a, b, nested):
    overlap = a[0] < b[1] and b[0] < a[1]
    inside = (a[0] <= b[0] and b[1] <= a[1]) or (b[0] <= a[0] and a[1] <= b[1])
    return overlap and not (nested and inside)


def labellings(cells, labels, nested):
    """Every way to give each cell one label or none, without a clash."""
    if not cells:
        yield ()
        return
    for rest in labellings(cells[1:], labels, nested):
        yield rest
        if not any(clash(cells[0], other, nested) for other in rest):
            yield from (((*cells[0], label), *rest) for label in range(labels))


@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 2), st.booleans(), st.integers(0, 9999))
def test_the_decoder_equals_enumeration(length, widths, labels, nested, seed):
    length += not nested
    logits = np.random.default_rng(seed).normal(0, 2, (length, widths, labels + 1))
    log_p = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    cells = [(s, e) for s, e in itertools.combinations(range(length + 1), 2) if e - s <= widths]

    def joint(spans):
        classes = {(start, end): label + 1 for start, end, label in spans}
        return sum(log_p[s, e - s - 1, classes.get((s, e), 0)] for s, e in cells)

    decoder = ExclusiveSpanDecoder(BiaffineOptions(), "AB"[:labels], nested)
    guesses = decoder.decode(logits, None)
    best = max(labellings(cells, labels, nested), key=joint)
    assert sorted(guess[:3] for guess in guesses if guess.chosen) == sorted(best)
    expected = {
        (s, e, label): np.exp(log_p[s, e - s - 1, label + 1])
        for s, e in cells
        for label in range(labels)
    }
    kept = {key: p for key, p in expected.items() if p >= 0.05 or key in best}
    assert {guess[:3]: guess.score for guess in guesses} == pytest.approx(kept)


@pytest.mark.parametrize(("nested", "kept"), [(False, [1, 2]), (True, [0, 1, 2])])
def test_gold_that_the_head_cannot_give_is_left_out(nested, kept):
    gold = [Target(0, 3, 0), Target(0, 1, 1), Target(2, 3, 1), Target(4, 9, 0)]
    decoder = ExclusiveSpanDecoder(BiaffineOptions(max_width=4), "AB", nested)
    assert set(decoder.reachable(gold)) == {gold[index] for index in kept}
