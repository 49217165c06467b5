"""Each loss against a value worked by hand. The CRF's is in the heads' tests."""

from math import exp, log

import pytest
import torch

from runexp.api.nn import Batch, Scores
from runexp.api.registry import installed
from runexp.api.specs import resolve


def loss(name, scores, gold, batch=None, **options):
    spec = installed().get("loss", name).spec
    return resolve(spec.factory)(spec.options(**options))(scores, gold, batch).tolist()


def sigmoid(x):
    return 1 / (1 + exp(-x))


# The second window's second cell is padding.
MASK = torch.tensor([[True, True], [True, False]])
P = torch.tensor([[[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], [[0.6, 0.2, 0.2], [0.01, 0.98, 0.01]]])
TAGS, CLASSES = Scores("tags", P.log() + 3, MASK), torch.tensor([[1, 2], [0, 0]])
LOGITS = torch.tensor([[[1.0, -2], [0.5, 3]], [[-1, 2], [9, 9]]])
MANY, WANTED = Scores("pointers", LOGITS, MASK), torch.tensor([[[1, 0], [1, 0]], [[0, 0], [1, 0]]])
RIGHT = [list(map(sigmoid, row)) for row in ([1, 2, 0.5, -3], [1, -2])]


def test_cross_entropy():
    assert loss("cross_entropy", TAGS, CLASSES) == pytest.approx([-log(0.24), -log(0.6)])
    smoothed = -0.8 * log(0.6) - 0.1 * log(0.2) - 0.1 * log(0.2)
    assert loss("cross_entropy", TAGS, CLASSES, label_smoothing=0.3)[1] == pytest.approx(smoothed)


def test_negative_sampling_keeps_every_entity_and_a_share_of_the_rest():
    scores = Scores("tags", torch.zeros(2, 2000, 2), torch.ones(2, 2000, dtype=torch.bool))
    gold = torch.tensor([[1], [0]]).expand(2, 2000)
    batch = Batch((), {}, scores.mask, [(0, 0, 0), (0, 0, 1)])
    entities, others = loss("cross_entropy", scores, gold, batch, negative_rate=0.3)
    assert entities == pytest.approx(2000 * log(2), rel=1e-4)
    assert others == pytest.approx(600 * log(2), rel=0.1)


@pytest.mark.parametrize(
    ("scores", "gold", "right"), [(TAGS, CLASSES, [[0.3, 0.8], [0.6]]), (MANY, WANTED, RIGHT)]
)
def test_focal(scores, gold, right):
    expected = [sum(-((1 - p) ** 1.5) * log(p) for p in row) for row in right]
    assert loss("focal", scores, gold, gamma=1.5) == pytest.approx(expected, rel=1e-5)


def test_dice():
    first = 1 - (2 * (0.3 + 0.8) + 1) / (0.09 + 0.04 + 0.01 + 0.64 + 2 + 1)
    assert loss("dice", TAGS, CLASSES) == pytest.approx([first, 1 - 1 / 1.08], rel=1e-5)
    empty = 1 - 2 / (sigmoid(-1) ** 2 + sigmoid(2) ** 2 + 2)
    assert loss("dice", MANY, WANTED, smoothing=2)[1] == pytest.approx(empty)


def test_bce():
    plain = [-sum(map(log, row)) for row in RIGHT]
    assert loss("bce", MANY, WANTED) == pytest.approx(plain)
    extra = -2 * log(sigmoid(1) * sigmoid(0.5))
    assert loss("bce", MANY, WANTED, positive_weight=3)[0] == pytest.approx(plain[0] + extra)


def test_multilabel_cross_entropy():
    first = log(1 + exp(-1) + exp(-0.5)) + log(1 + exp(-2) + exp(3))
    second = log(1 + exp(-1)) + log(1 + exp(2))
    assert loss("multilabel_cross_entropy", MANY, WANTED) == pytest.approx([first, second])


def test_boundary_smoothing():
    torch.manual_seed(0)
    mask = torch.tensor([[[1, 1, 1], [1, 1, 0], [1, 0, 0]]]).bool()
    scores, gold = Scores("exclusive_spans", torch.randn(1, 3, 3, 2), mask), mask * 0
    gold[0, 0, 1] = 1
    # The span 0-2 has three neighbours. The share of the fourth, at -1, stays with it.
    shares = {(0, 1): 0.85, (0, 0): 0.05, (0, 2): 0.05, (1, 0): 0.05, (1, 1): 0, (2, 0): 0}
    log_p = scores.logits[0].log_softmax(-1)
    expected = -sum(q * log_p[cell][1] + (1 - q) * log_p[cell][0] for cell, q in shares.items())
    assert loss("boundary_smoothing", scores, gold, epsilon=0.2) == pytest.approx([float(expected)])
