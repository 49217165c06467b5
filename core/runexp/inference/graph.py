"""A network as an ONNX graph that gives its scores. Decoding stays outside the graph."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from runexp.api.nn import Batch
from runexp.api.text import PromptDecoder, Window
from runexp.data.records import Example
from runexp.errors import RunError
from runexp.inference.network import Network
from runexp.inference.onnx_runtime import GRAPH, MASK, OUTPUTS
from runexp.inference.predictor import Scorer

OPSET = 20
# One ONNX file holds 2 GB at most. Above this, the weights go in a second file.
ONE_FILE_BYTES = 1_800_000_000
# The lengths in each batch. A loop that was unrolled at the traced ones fails at the others.
TRACED = (9, 5, 7)
PROBED = ((1,), (2, 1), (13, 30, 4, 21, 8), (150, 70), (10**4,))
PROBE_TEXT = "Ada Quill left 12 Elmford Road, 青川市柳岸路 7 号, on Friday. "


class _Graph(nn.Module):
    def __init__(self, network: Network, names: Sequence[str]) -> None:
        super().__init__()
        self.network, self._names = network, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        scores = self.network(dict(zip(self._names, tensors[:-1], strict=True)), tensors[-1])
        return tuple(part for part in (scores.logits, scores.transitions) if part is not None)


def _batch(network: Network, lengths: Sequence[int]) -> Batch:
    """Windows of those lengths, or as long as the encoder allows."""
    predictor = network.predictor()
    pieces = predictor.cutter.cut(Example("probe", PROBE_TEXT * 40))[0].pieces
    prompted, windows = isinstance(predictor.decoder, PromptDecoder), []
    for at, length in enumerate(lengths):
        own = list(islice(cycle(pieces), at, at + min(length + prompted, len(pieces))))
        windows.append(Window("probe", own, (), prompt=1 + len(own) // 3 if prompted else 0))
    return Batch.of(windows, (), network.encoder.tokenizer, network.device)


def write_graph(network: Network, folder: Path) -> None:
    batch = _batch(network, TRACED)
    tensors = (*batch.inputs.values(), batch.mask)
    graph = _Graph(network, list(batch.inputs)).eval()
    dynamic = torch.export.Dim.DYNAMIC
    with torch.no_grad(), _exporter_quietened():
        try:
            program = torch.onnx.export(
                graph,
                tensors,
                input_names=[*batch.inputs, MASK],
                output_names=OUTPUTS[: len(graph(*tensors))],
                dynamic_shapes=(tuple({0: dynamic, 1: dynamic} for _ in tensors),),
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise RunError(
                f"torch cannot export this encoder and head: {cause}\n"
                "Their `forward` must be free of Python loops and branches on sizes or values."
            ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        # Stack traces, with the paths of the machine that exported.
        node.metadata_props.clear()
    weights = program.model.graph.initializers.values()
    size = sum(value.const_value.nbytes for value in weights if value.const_value is not None)
    program.save(folder / GRAPH, external_data=size > ONE_FILE_BYTES)


@contextmanager
def _exporter_quietened() -> Iterator[None]:
    """It warns of its own deprecations, and of torchvision. The graph is verified afterwards."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def check_graph(network: Network, scorer: Scorer, tolerance: float) -> None:
    """Require the network's scores, to within a share of their norm, at untraced shapes."""
    for lengths in PROBED:
        batch = _batch(network, lengths)
        shape = f"a batch of {len(lengths)} with {batch.mask.shape[1]} positions"
        advice = "The encoder or head probably loops or branches on a size in Python."
        with torch.no_grad():
            scores = network(batch.inputs, batch.mask)
        try:
            logits = scorer(batch.windows)[0]
        except RunError as error:
            raise RunError(f"the exported graph fails on {shape}. {advice}\n{error}") from error
        real, expected = scores.mask.numpy(), scores.cells().numpy()
        same = logits.shape == scores.logits.shape and bool(
            np.linalg.norm(logits[real] - expected) <= tolerance * np.linalg.norm(expected)
        )
        if not same:
            raise RunError(f"the exported graph gives other scores for {shape}. {advice}")
