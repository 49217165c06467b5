"""Running a bidirectional LSTM layer on a padded batch: on a CPU, on a GPU and in ONNX."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from runexp.api.nn import on_host, upload

# On a CPU, a padded batch of up to this many times its real size is faster than a packed one.
MAX_PADDING = 4


def run_lstm(lstm: nn.Module, vectors: Tensor, mask: Tensor) -> Tensor:
    """Run one layer so that the backward direction starts at each text's end, not its padding."""
    if torch.onnx.is_in_onnx_export():
        return _as_onnx(lstm, vectors, mask.sum(1))
    real = on_host(mask)
    is_dense = vectors.device.type == "cpu" and real.size <= MAX_PADDING * real.sum()
    with torch.autocast(vectors.device.type, enabled=False):
        return (_padded if is_dense else _packed)(lstm, vectors.float(), real) * mask[..., None]


def _padded(lstm: Any, vectors: Tensor, real: NDArray[np.bool_]) -> Tensor:
    """Run each direction separately, the second on reversed texts, to use oneDNN's kernel."""
    places = np.arange(real.size).reshape(real.shape)
    ends = places[:, :1] + real.sum(1, keepdims=True) - 1
    mirror = upload(np.where(real, ends - np.arange(real.shape[1]), places).ravel(), vectors.device)
    start = vectors.new_zeros(1, len(vectors), lstm.hidden_size)

    def mirrored(values: Tensor) -> Tensor:
        return values.flatten(0, 1).index_select(0, mirror).view(values.shape)

    def one_way(values: Tensor, weights: list[Tensor]) -> Tensor:
        is_training = torch.is_grad_enabled()
        return torch.lstm(values, (start, start), weights, True, 1, 0, is_training, False, True)[0]

    forward, backward = lstm.all_weights
    return torch.cat([one_way(vectors, forward), mirrored(one_way(mirrored(vectors), backward))], 2)


def _packed(lstm: Any, vectors: Tensor, real: NDArray[np.bool_]) -> Tensor:
    """The equivalent of `pack_padded_sequence`, without a device sync."""
    longest_first = np.argsort(-real.sum(1), kind="stable")
    columns, rows = real[longest_first].T.nonzero()
    places = upload(longest_first[rows] * real.shape[1] + columns, vectors.device)
    sizes = torch.from_numpy(np.bincount(columns))
    states = lstm(PackedSequence(vectors.flatten(0, 1).index_select(0, places), sizes))[0].data
    spread = states.new_zeros(real.size, states.shape[1]).index_copy(0, places, states)
    return spread.view(*real.shape, -1)


def _as_onnx(lstm: Any, vectors: Tensor, lengths: Tensor) -> Tensor:
    """Emit ONNX's LSTM operator with lengths, since torch cannot export a packed sequence."""

    def both_ways(name: str) -> Tensor:
        weights = torch.stack([getattr(lstm, f"{name}_l0{way}") for way in ("", "_reverse")])
        input_gate, forget, cell, output = weights.chunk(4, 1)
        return torch.cat([input_gate, output, forget, cell], 1)

    biases = torch.cat([both_ways("bias_ih"), both_ways("bias_hh")], 1)
    weights = (both_ways("weight_ih"), both_ways("weight_hh"), biases)
    states = torch.onnx.ops.symbolic(
        "LSTM",
        (vectors.transpose(0, 1), *weights, lengths.int()),
        {"direction": "bidirectional", "hidden_size": lstm.hidden_size},
        dtype=vectors.dtype,
        shape=(vectors.shape[1], 2, vectors.shape[0], lstm.hidden_size),
    )
    return states.permute(2, 0, 1, 3).flatten(2)
