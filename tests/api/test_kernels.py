import copy

import pytest
import torch
from torch import nn

from runexp.api import kernels


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
def test_the_faster_layers_give_torchs_outputs_and_gradients(monkeypatch):
    monkeypatch.setattr(kernels, "_prefers_onednn", lambda: True)
    monkeypatch.setattr(kernels, "LARGE_PRODUCT", 0)
    monkeypatch.setattr(kernels, "LARGE_TABLE", 0)
    torch.manual_seed(0)
    plain = nn.Sequential(
        nn.Embedding(9, 8, padding_idx=0), nn.Linear(8, 5), nn.Linear(5, 3, False)
    )
    fast = copy.deepcopy(plain)
    kernels.accelerate(fast)
    ids = torch.tensor([[1, 2, 2, 0], [8, 2, 0, 0]])
    for model in (plain, fast) * 2:
        model(ids).square().sum().backward()
    assert "OneDnn" in fast(ids).grad_fn.next_functions[0][0].name()
    torch.testing.assert_close(fast(ids), plain(ids))
    for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


def test_dropout_drops_at_its_rate_keeps_the_mean_and_follows_the_seed():
    ones = torch.ones(1001, 201)
    torch.manual_seed(0)
    first, second = kernels.dropout(ones, 0.3), kernels.dropout(ones, 0.3)
    assert float((first == 0).float().mean()) == pytest.approx(0.3, abs=0.005)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(ones, 0.3), first) and not torch.equal(first, second)
