import math

import pytest
import torch

from runexp.api.nn import Scores
from runexp.testing import CHECKS, Subject
from runexp_example import PolyOptions
from runexp_example.poly import Poly

PLUGINS = {
    "encoder": "hashed_cnn",
    "head": "io_tags",
    "loss": "poly",
    "strategy": "embedding_noise",
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", PLUGINS)
def test_conformance(kind, check):
    check(Subject(**{kind: PLUGINS[kind]}))


def test_poly_at_an_even_guess():
    scores = Scores("tags", torch.zeros(1, 1, 4), torch.ones(1, 1, dtype=torch.bool))
    loss = Poly(PolyOptions(epsilon=2))(scores, torch.tensor([[1]]), None)
    assert loss.item() == pytest.approx(math.log(4) + 2 * 0.75)
