"""Int8 quantisation for export, and its simulation for quantisation-aware training.

Every row has a scale of its own: each row of a table, each output of a linear layer, and each
token's activations. So a text's result does not depend on the others in its batch.
"""

import torch
from torch import Tensor, nn

from runexp.api.kernels import FastEmbedding, FastLinear, linear

LEVELS = 127
# Without VNNI, x86 adds pairs of products in 16 bits. 2 * 255 * 63 fits; 2 * 255 * 127 would not.
WEIGHT_LEVELS = 63
# The fast kernels take activations as unsigned bytes.
ZERO_POINT = 128
SMALLEST_RANGE = 1e-12


def simulate_int8(encoder: nn.Module) -> None:
    """Make `encoder` apply the int8 export's rounding whenever it is in training mode."""
    for module in encoder.modules():
        if type(module) in (nn.Linear, FastLinear):
            module.__class__ = _SimulatedLinear
        elif type(module) in (nn.Embedding, FastEmbedding):
            module.__class__ = _SimulatedEmbedding


def freeze_int8(encoder: nn.Module) -> None:
    """Make `encoder` round in every mode, and export as integer weights and products."""
    simulate_int8(encoder)
    for module in encoder.modules():
        frozen: type[nn.Module]
        if isinstance(module, _SimulatedLinear):
            levels, scales = _quantise(module.weight.detach(), WEIGHT_LEVELS)
            frozen, levels, scales = _FrozenLinear, levels.T, scales.T
        elif isinstance(module, _SimulatedEmbedding):
            levels, scales = _quantise(module.weight.detach(), LEVELS)
            frozen = _FrozenEmbedding
        else:
            continue
        object.__setattr__(module, "__class__", frozen)
        module.register_buffer("levels", levels.to(torch.int8).contiguous())
        module.register_buffer("scales", scales.contiguous())


def _scales(values: Tensor, levels: int) -> Tensor:
    extent = torch.maximum(values.amax(-1, keepdim=True), -values.amin(-1, keepdim=True))
    return extent.clamp(min=SMALLEST_RANGE) / levels


def _quantise(values: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    scales = _scales(values, levels)
    return (values / scales).round_(), scales


class _Rounded(torch.autograd.Function):
    """Fake quantisation, with a straight-through gradient."""

    @staticmethod
    def forward(context: object, values: Tensor, levels: int) -> Tensor:
        integers, scales = _quantise(values.float(), levels)
        return integers.mul_(scales).to(values.dtype)

    @staticmethod
    def backward(context: object, *outputs: Tensor) -> tuple[Tensor, None]:
        return outputs[0], None


def _rounded_product(input: Tensor, layer: nn.Linear) -> Tensor:
    weight = _Rounded.apply(layer.weight, WEIGHT_LEVELS)
    return linear(_Rounded.apply(input, LEVELS), weight, layer.bias)


class _SimulatedLinear(FastLinear):
    def forward(self, input: Tensor) -> Tensor:
        return _rounded_product(input, self) if self.training else super().forward(input)


class _SimulatedEmbedding(FastEmbedding):
    def forward(self, input: Tensor) -> Tensor:
        rows = super().forward(input)
        return _Rounded.apply(rows, LEVELS) if self.training else rows


class _FrozenEmbedding(nn.Embedding):
    levels: Tensor  # (row, channel)
    scales: Tensor  # (row, 1)

    def forward(self, input: Tensor) -> Tensor:
        look_up = nn.functional.embedding
        return look_up(input, self.levels).float() * look_up(input, self.scales)


class _FrozenLinear(nn.Linear):
    levels: Tensor  # (input, output)
    scales: Tensor  # (1, output)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return _rounded_product(input, self)
        rows = input.flatten(0, -2)
        scales = _scales(rows, LEVELS)
        zero = torch.tensor(ZERO_POINT, dtype=torch.uint8)
        integers = torch.onnx.ops.symbolic(
            "QuantizeLinear",
            (rows, scales[:, 0], zero.expand(rows.shape[0])),
            {"axis": 0},
            dtype=torch.uint8,
            shape=rows.shape,
        )
        sums = torch.onnx.ops.symbolic(
            "MatMulInteger",
            (integers, self.levels, zero),
            dtype=torch.int32,
            shape=(rows.shape[0], self.out_features),
        )
        # In this form, ONNX Runtime fuses the cast and the scaling into the product.
        output = (sums.float() * (scales * self.scales[0])).unflatten(0, input.shape[:-1])
        return output if self.bias is None else output + self.bias
