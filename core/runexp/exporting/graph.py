"""Tracing a network into an ONNX graph, and checking its scores. Decoding stays in Python."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from runexp.api.int8 import freeze_int8
from runexp.api.nn import Batch, Scores
from runexp.errors import RunError, count
from runexp.models.description import write_description
from runexp.models.integrity import copy_files, saved_files
from runexp.models.network import Network, read_network
from runexp.models.neural import SingleModel
from runexp.models.neural_predictor import Scorer
from runexp.models.onnx_runtime import GRAPH, MASK, OUTPUTS, open_exported
from runexp.records import Example
from runexp.text.windows import Window

OPSET = 20
# One ONNX file holds 2 GB at most. Above this, the weights go in a second file.
ONE_FILE_BYTES = 1_800_000_000
# Window lengths for tracing, and for checking. A loop unrolled by tracing fails at other lengths.
TRACED = (9, 5, 7)
PROBED = ((1,), (2, 1), (13, 30, 4, 21, 8), (150, 70), (10**4,))
PROBE_TEXT = "Ada Quill left 12 Elmford Road, 青川市柳岸路 7 号, on Friday. "
# The tolerance between the graph's scores and torch's: a share of their magnitude, plus in int8 a
# multiple of the quantisation error.
FLOAT_NOISE, ROUNDING_MARGIN = 1e-3, 2
EXPORTER_LOGS = ("torch.onnx", "onnxscript", "onnx_ir")


def convert(description: SingleModel, source: Path, target: Path, int8: bool) -> None:
    """Fill the new folder `target` with one network, and check its graph."""
    network, weights = read_network(description, source), "*.safetensors*"
    if description.is_published(source):
        network.save(target)
        for file in list(target.glob(weights)):
            file.unlink()
    else:
        copy_files(source, target, (n for n in saved_files(source) if not fnmatch(n, weights)))
    fp32_scores = probe(network) if int8 else []
    if int8:
        freeze_int8(network.encoder)
    write_graph(network, target)
    exported = description.model_copy(update={"runtime": "onnx"})
    write_description(target, exported)
    check_graph(network, open_exported(exported, target, "cpu").scorer, fp32_scores)


class _Graph(nn.Module):
    def __init__(self, network: Network, names: Sequence[str]) -> None:
        super().__init__()
        self.network, self._names = network, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        scores = self.network(dict(zip(self._names, tensors[:-1], strict=True)), tensors[-1])
        return tuple(part for part in (scores.logits, scores.transitions) if part is not None)


def _batch(network: Network, lengths: Sequence[int]) -> Batch:
    """A batch of windows with these lengths, capped at the encoder's maximum."""
    predictor = network.predictor()
    pieces = predictor.windower.cut(Example("probe", PROBE_TEXT * 40))[0].pieces
    prompted, windows = predictor.decoder.reads_prompts, []
    for at, length in enumerate(lengths):
        cycled = list(islice(cycle(pieces), at, at + min(length + prompted, len(pieces))))
        windows.append(Window("probe", cycled, (), prompt=1 + len(cycled) // 3 if prompted else 0))
    return Batch.of(windows, (), network.encoder.tokenizer, network.device)


def write_graph(network: Network, folder: Path) -> None:
    batch = _batch(network, TRACED)
    tensors = (*batch.inputs.values(), batch.mask)
    graph = _Graph(network, list(batch.inputs)).eval()
    dynamic = torch.export.Dim.DYNAMIC
    with torch.no_grad(), _quiet_exporter():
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
    program.rename_axes(_axis_names(program.model.graph.inputs, network))
    for node in program.model.graph.all_nodes():
        # These hold stack traces, which would leak local paths.
        node.metadata_props.clear()
    weights = program.model.graph.initializers.values()
    size = sum(value.const_value.nbytes for value in weights if value.const_value is not None)
    program.save(folder / GRAPH, external_data=size > ONE_FILE_BYTES)


def _axis_names(inputs: Sequence[Any], network: Network) -> dict[Any, str]:
    """Names for the dynamic axes. ONNX Runtime assumes that axes with one name have one length."""
    batches = [_batch(network, lengths) for lengths in PROBED]
    widths = [[t.shape[1] for t in (*b.inputs.values(), b.mask)] for b in batches]
    *_, positions = sizes = list(zip(*widths, strict=True))
    tokens = list(dict.fromkeys(size for size in sizes if size != positions))
    names = {size: f"token{at or ''}" for at, size in enumerate(tokens)} | {positions: "position"}
    return {
        axis.value: name
        for value, size in zip(inputs, sizes, strict=True)
        for axis, name in zip(value.shape, ("batch", names[size]), strict=False)
        if not isinstance(axis, int)
    }


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide warnings of deprecations and skipped optimisations. The graph is verified later."""
    levels = {log: log.level for log in map(logging.getLogger, EXPORTER_LOGS)}
    for log in levels:
        log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


@torch.no_grad()
def probe(network: Network) -> list[Scores]:
    """The network's scores at shapes that are not traced."""
    batches = (_batch(network, lengths) for lengths in PROBED)
    return [network(batch.inputs, batch.mask) for batch in batches]


def check_graph(network: Network, scorer: Scorer, fp32_scores: Sequence[Scores] = ()) -> None:
    """Check that `scorer` matches the network at shapes that were not traced.

    For int8, `fp32_scores` is `probe` from before quantising. Float noise can flip one rounding,
    which changes all later layers, so two correct results can differ by nearly the quantisation
    error. That error is measured here, and added to the tolerance.
    """
    probed = probe(network)
    pairs = zip(probed, fp32_scores, strict=bool(fp32_scores))
    rounding = max((_rms(int8.cells() - fp32.cells()) for int8, fp32 in pairs), default=0.0)
    advice = "The encoder or head probably loops or branches on a size in Python."
    if fp32_scores:
        advice += " If it exports without int8, this CPU's int8 products are at fault."
    for lengths, scores in zip(PROBED, probed, strict=True):
        batch = _batch(network, lengths)
        shape = f"a batch of {len(lengths)} with {count(batch.mask.shape[1], 'position')}"
        try:
            logits = torch.from_numpy(scorer(batch.windows)[0])
        except RunError as error:
            raise RunError(f"the exported graph fails on {shape}. {advice}\n{error}") from error
        if logits.shape != scores.logits.shape:
            fault = f"their shape is {tuple(logits.shape)}, not {tuple(scores.logits.shape)}"
        else:
            gap = _rms(logits[scores.mask] - scores.cells())
            allowed = FLOAT_NOISE * _rms(scores.cells()) + ROUNDING_MARGIN * rounding
            if gap <= allowed:
                continue
            fault = f"they lie {gap:.2g} from torch's, and noise explains {allowed:.2g}"
        raise RunError(f"the exported graph gives other scores for {shape}: {fault}. {advice}")


def _rms(values: Tensor) -> float:
    """The root mean square."""
    return float(values.square().mean().sqrt())
