import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runexp.api import Target
from runexp.api.registry import installed
from runexp.api.specs import resolve
from runexp_plugins.heads import BiaffineOptions, GlobalPointerOptions, SpanOptions
from runexp_plugins.heads.biaffine import Biaffine
from runexp_plugins.heads.global_pointer import GlobalPointer
from runexp_plugins.heads.pointer_decoding import PointerDecoder

SPANS = st.tuples(st.integers(0, 7), st.integers(1, 4), st.integers(0, 2)).map(
    lambda t: Target(t[0], min(8, t[0] + t[1]), t[2])
)


@pytest.mark.parametrize("name", ["biaffine", "global_pointer", "crf", "softmax", "pointer"])
@settings(max_examples=40)
@given(spans=st.lists(SPANS, unique=True, max_size=6), nested=st.booleans())
def test_a_head_that_scores_its_targets_decodes_to_them(name, spans, nested):
    spec = installed().get("head", name).spec
    head = resolve(spec.factory)(spec.options(), 4, "abc")
    decoder = resolve(spec.decoder)(spec.options(), "abc", nested)
    reachable = decoder.reachable(spans)
    assert set(reachable) <= set(spans) and bool(reachable) == bool(spans)
    scores = head(torch.zeros(1, 8, 4), torch.ones(1, 8, dtype=torch.bool))
    gold = head.targets([reachable], scores)[0]
    ideal = torch.nn.functional.one_hot(gold, scores.logits.shape[-1]) if scores.exclusive else gold
    transitions = None if scores.transitions is None else scores.transitions.detach().numpy()
    guesses = decoder.decode(ideal.float().numpy() * 40 - 20, transitions)
    assert sorted(guess[:3] for guess in guesses) == sorted(reachable)
    assert all(guess.chosen and 0.99 < guess.score <= 1 for guess in guesses)


def test_biaffine_scores_are_the_bilinear_form():
    torch.manual_seed(0)
    head = Biaffine(BiaffineOptions(size=3, max_width=2, dropout=0), 4, "ab")
    vectors = torch.randn(1, 5, 4)
    scores = head(vectors, torch.arange(5)[None] < 4)
    assert scores.mask[0].tolist() == [[True, True]] * 3 + [[True, False], [False, False]]
    projected = torch.nn.functional.gelu(head.project(vectors[0]))
    start, end = (torch.cat([x, torch.ones(1)]) for x in (projected[2, :3], projected[3, 3:]))
    torch.testing.assert_close(
        scores.logits[0, 2, 1], head.bilinear @ end @ start + head.width_bias[1]
    )


@pytest.mark.parametrize("efficient", [False, True])
def test_global_pointer_scores_depend_on_width_but_not_on_place(efficient):
    torch.manual_seed(0)
    options = GlobalPointerOptions(size=2, efficient=efficient, dropout=0)
    head, vector = GlobalPointer(options, 4, "ab"), torch.randn(4)
    logits = head(vector.expand(1, 6, 4), torch.ones(1, 6, dtype=torch.bool)).logits[0]
    torch.testing.assert_close(logits[0, :3], logits[3, :3])
    pair = head.shared(vector) if efficient else head.weight[1] @ vector
    query, key = torch.view_as_complex(pair.view(2, 2))
    expected = (query.conj() * key * complex(math.cos(2), math.sin(2))).real / 2**0.5 - 4
    torch.testing.assert_close(
        logits[1, 2, 1], expected + efficient * (head.weight[1] @ pair).sum() / 2
    )


def test_a_pointer_pair_is_scored_by_its_ends_and_by_what_lies_between():
    p = np.array([[[0.9], [0.2]], [[0.1], [0.8]]])  # (position, start or end, label)
    guesses = PointerDecoder(SpanOptions(), "a", False).decode(np.log(p / (1 - p)), None)
    assert [guess[:2] for guess in guesses if guess.chosen] == [(0, 2)]
    expected = {(0, 1): 0.18**0.5, (0, 2): 0.72**0.5 * 0.8 * 0.9, (1, 2): 0.08**0.5}
    assert {guess[:2]: guess.score for guess in guesses} == pytest.approx(expected)
