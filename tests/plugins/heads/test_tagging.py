import itertools
import re
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from runexp.api import Window
from runexp.api.nn import Scores
from runexp_plugins.heads import HeadOptions, bioes
from runexp_plugins.heads.tag_decoding import ChainDecoder, TagDecoder
from runexp_plugins.heads.tagging import Crf
from runexp_plugins.losses.crf_nll import CrfNll

NAMES = bioes.names("xy")
LEGAL = re.compile(r"(O|S-.|B-(.)(I-\2)*E-\2)*")
PATHS = {
    length: [
        path
        for path in itertools.product(range(len(NAMES)), repeat=length)
        if LEGAL.fullmatch("".join(NAMES[tag] for tag in path))
    ]
    for length in range(1, 5)
}


def spans_of(path):
    found = get_entities([NAMES[tag] for tag in path])
    return {(start, last + 1, "xy".index(label)) for label, start, last in found}


def chain(seed, scale):
    torch.manual_seed(seed)
    head = Crf(HeadOptions(dropout=0), len(NAMES), "xy")
    for parameter in head.parameters():
        parameter.data.normal_()
    mask = torch.arange(4) < torch.tensor([[1], [4], [2], [3]])
    with torch.no_grad():
        scores = head(torch.randn(4, 4, len(NAMES)) * scale, mask)

    def paths(row):
        logits = scores.logits[row].double()
        return {
            path: float(
                (head.first[path[0]] + head.last[path[-1]]).detach()
                + sum(logits[i, tag] for i, tag in enumerate(path))
                + sum(head.between[move].detach() for move in itertools.pairwise(path))
            )
            for path in PATHS[int(mask[row].sum())]
        }

    return scores, [paths(row) for row in range(4)]


@settings(max_examples=15)
@given(st.integers(0, 9999), st.sampled_from([0.3, 1.0, 10.0]))
def test_the_crf_equals_enumeration(seed, scale):
    scores, enumerated = chain(seed, scale)
    gold = [list(paths)[seed % len(paths)] for paths in enumerated]
    padded = torch.tensor([[*path, *[0] * (4 - len(path))] for path in gold])
    losses = CrfNll(None)(
        Scores("chain", scores.logits, scores.mask, scores.transitions), padded, None
    )
    for row, paths in enumerate(enumerated):
        log_z = np.logaddexp.reduce(list(paths.values()))
        assert float(losses[row]) == pytest.approx(log_z - paths[gold[row]], abs=1e-4, rel=1e-5)
        marginals = Counter()
        for path, total in paths.items():
            marginals.update(dict.fromkeys(spans_of(path), np.exp(total - log_z)))
        best = spans_of(max(paths, key=paths.get))
        logits = scores.logits[row][scores.mask[row]].numpy()
        guesses = ChainDecoder(None, "xy", False).decode(logits, scores.transitions.numpy())
        assert {guess[:3] for guess in guesses if guess.chosen} == best
        expected = {span: p for span, p in marginals.items() if p >= 0.05 or span in best}
        assert {guess[:3]: guess.score for guess in guesses} == pytest.approx(expected, abs=1e-4)


@given(st.integers(1, 4), st.integers(0, 9999))
def test_softmax_decodes_to_the_best_legal_sequence(length, seed):
    logits = np.random.default_rng(seed).normal(0, 3, (length, len(NAMES)))
    best = max(PATHS[length], key=lambda path: logits[range(length), path].sum())
    chosen = [guess for guess in TagDecoder(None, "xy", False).decode(logits, None) if guess.chosen]
    assert {guess[:3] for guess in chosen} == spans_of(best)
    own = torch.tensor(logits).softmax(1)[range(length), list(best)].numpy()
    assert [g.score for g in chosen] == pytest.approx([own[g.start : g.end].prod() for g in chosen])
    assert bioes.to_tags([guess[:3] for guess in chosen], length) == list(best)


@pytest.mark.parametrize("kind", [TagDecoder, ChainDecoder])
@given(st.lists(st.integers(1, 9), min_size=2, max_size=5), st.integers(0, 9999))
def test_a_window_is_decoded_alike_alone_and_beside_any_padding(kind, lengths, seed):
    rng, decoder = np.random.default_rng(seed), kind(None, "xy", False)
    logits = rng.normal(0, 3, (len(lengths), max(lengths), len(NAMES)))
    transitions = rng.normal(size=(len(NAMES) + 1,) * 2)
    windows = [Window("0", "a" * length, ()) for length in lengths]
    together = decoder.read_batch(windows, logits, transitions)
    for row, length, found in zip(logits, lengths, together, strict=True):
        assert found == pytest.approx(
            np.reshape(decoder.decode(row[:length], transitions), (-1, 5))
        )
