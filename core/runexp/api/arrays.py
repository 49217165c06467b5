"""Windows as the arrays that a network reads, in torch or in ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api.text import Tokenizer, Window

# The input that marks the prompts' positions, in a batch that has prompts.
PROMPT = "prompt_mask"


def encode(
    windows: Sequence[Window], tokenizer: Tokenizer
) -> tuple[dict[str, NDArray[Any]], NDArray[np.bool_]]:
    """The inputs by name, and the mask (batch, position) of the real positions."""
    inputs = tokenizer.encode([window.pieces for window in windows])
    lengths, prompts = np.array([(len(window.pieces), window.prompt) for window in windows]).T
    positions = np.arange(lengths.max())
    if prompts.any():
        inputs[PROMPT] = positions < prompts[:, None]
    return inputs, positions < lengths[:, None]
