"""Faster CPU versions of three torch layers, with the same behaviour and state dicts."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Below these sizes the plain layers are as fast.
LARGE_TABLE = 2**20
LARGE_PRODUCT = 2**24


def accelerate(model: nn.Module) -> None:
    """Replace the layers by their faster versions, which fall back on a GPU and during export."""
    faster: dict[type, type] = {
        nn.Linear: FastLinear,
        nn.Dropout: _Dropout,
        nn.Embedding: FastEmbedding,
    }
    for module in model.modules():
        module.__class__ = faster.get(type(module), type(module))


def _on_cpu(tensor: Tensor) -> bool:
    return tensor.device == torch.device("cpu") and not torch.compiler.is_compiling()


def dropout(values: Tensor, rate: float) -> Tensor:
    """Dropout with 16 random bits per value. torch's CPU version is as slow as a linear layer."""
    if rate == 0:
        return values
    dropped = round(rate * 2**16)
    if not _on_cpu(values) or not 0 < dropped < 2**16:
        return nn.functional.dropout(values, rate)
    # Seeded from torch's generator, so that seeding and activation checkpointing still hold.
    source = np.random.PCG64(int(torch.randint(2**62, (), device="cpu").numpy()))
    bits = source.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    keep = torch.from_numpy((bits >= dropped).view(np.uint8)).view(values.shape)
    return values * keep.to(values.dtype) * (2**16 / (2**16 - dropped))


class _Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


class FastEmbedding(nn.Embedding):
    """An embedding table whose gradient is sparse on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        # A sparse gradient adds only its rows to an existing dense `.grad`. A dense one would
        # first allocate a second table of zeros.
        weight = self.weight
        if not _on_cpu(weight) or weight.grad is None or weight.numel() < LARGE_TABLE:
            return super().forward(input)
        settings = (self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return nn.functional.embedding(input, weight, *settings, sparse=True)


@cache
def _prefers_onednn() -> bool:
    """torch multiplies fp32 with MKL, which leaves AVX-512 unused on AMD processors."""
    cpu = torch.cpu.get_capabilities()
    wide_amd = "AMD" in str(cpu.get("cpu_name")) and bool(cpu.get("avx512_f"))
    return wide_amd and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left @ right.T + bias"""
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = context.saved_tensors
        gradient, needs = outputs[0], context.needs_input_grad
        return (
            _product(gradient, weight.T) if needs[0] else None,
            _product(gradient.T, rows.T) if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
        )


def linear(values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    single = values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (_on_cpu(values) and single and _prefers_onednn()):
        return nn.functional.linear(values, weight, bias)
    if values.numel() * len(weight) < LARGE_PRODUCT:
        return nn.functional.linear(values, weight, bias)
    rows = values.reshape(-1, values.shape[-1])
    return _OneDnnLinear.apply(rows, weight, bias).view(*values.shape[:-1], -1)


class FastLinear(nn.Linear):
    """A linear layer that multiplies with oneDNN where that is faster."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
