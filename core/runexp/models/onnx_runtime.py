"""Running an exported neural model on ONNX Runtime, without torch."""

import mmap
import shutil
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from runexp.errors import InputError, RunError
from runexp.models.neural import SingleModel
from runexp.models.neural_predictor import NeuralPredictor
from runexp.text.statistics import TextStatistics
from runexp.text.windows import Tokenizer, Window, Windower, encode
from runexp.threads import count_threads

GRAPH = "model.onnx"
MASK = "position_mask"
OUTPUTS = ("logits", "transitions")
# Smaller than for torch: the graph computes on padding too, and small batches fit the CPU's cache.
BATCH_POSITIONS = 512
# On a CPU, one more call of the graph costs about as much as this share of a full batch.
CALL_SHARE = 1 / 32


class Session:
    """An ONNX graph that scores windows. A pickle of it includes the graph's files."""

    def __init__(self, folder: Path, tokenizer: Tokenizer, device: str | None) -> None:
        self._tokenizer, self._device = tokenizer, device
        self._stamps = {file.absolute(): _stamp(file) for file in folder.glob(f"{GRAPH}*")}
        providers = _providers(folder, device)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # By default it would pin a thread to each of the host's cores, ignoring CPU limits.
        options.intra_op_num_threads = count_threads()
        # On a CPU, this fused operator takes four times as long as the two that it replaces.
        slow = [] if len(providers) > 1 else ["SkipLayerNormFusion"]
        with _reporting_damage(folder):
            self._session = onnxruntime.InferenceSession(
                folder / GRAPH, options, providers, disabled_optimizers=slow
            )
        if len(providers) > 1:
            _require_gpu(self._session)
        self._names = [node.name for node in self._session.get_inputs()]

    def __call__(self, windows: Sequence[Window]) -> tuple[NDArray[Any], NDArray[Any] | None]:
        inputs, mask = encode(windows, self._tokenizer)
        inputs[MASK] = mask
        try:
            logits, *transitions = self._session.run(None, {n: inputs[n] for n in self._names})
        except Exception as error:
            raise RunError(f"ONNX Runtime failed: {error}") from error
        return logits, transitions[0] if transitions else None

    def __reduce__(self) -> tuple[Any, ...]:
        # ONNX Runtime cannot serialise a session, and a copy in memory would double its size.
        for file, stamp in self._stamps.items():
            if not file.exists() or _stamp(file) != stamp:
                raise InputError(
                    f"{file} changed or went missing after the model was loaded, so the model "
                    "cannot be pickled. Load it again."
                )
        files = {file.name: file.read_bytes() for file in self._stamps}
        return _unpickle, (files, self._tokenizer, self._device)


def _stamp(file: Path) -> tuple[int, int]:
    return file.stat().st_size, file.stat().st_mtime_ns


def _unpickle(files: Mapping[str, bytes], tokenizer: Tokenizer, device: str | None) -> Session:
    folder = Path(mkdtemp(prefix="runexp-"))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    session = Session(folder, tokenizer, device)
    weakref.finalize(session, shutil.rmtree, folder, ignore_errors=True)
    return session


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"{folder} is damaged or incomplete: {error}. Copy it again.") from error


def open_exported(description: SingleModel, folder: Path, device: str | None) -> NeuralPredictor:
    with _reporting_damage(folder):
        tokenizer = description.encoder.load_tokenizer(folder)
        statistics = TextStatistics.load(folder)
    windower = Windower(description.rule, tokenizer, description.max_length, statistics)
    session = Session(folder, tokenizer, device)
    size, on_cpu = getattr(tokenizer, "batch_positions", BATCH_POSITIONS), device in (None, "cpu")
    return NeuralPredictor(
        *(windower, description.decoder(), session, size, description.calibration),
        most_padding=int(CALL_SHARE * size) if on_cpu else size,
        is_light=on_cpu,
    )


def _providers(folder: Path, device: str | None) -> list[Any]:
    if device in (None, "cpu"):
        return ["CPUExecutionProvider"]
    kind, _, index = str(device).partition(":")
    if kind == "cuda" and _is_int8(folder):
        # CUDA's MatMulInteger has no kernel for uint8 activations.
        raise InputError(
            f"{folder} is an int8 export, whose products ONNX Runtime computes only on the CPU. "
            "Leave the device out, or export the model without int8 for a GPU."
        )
    if kind != "cuda" or "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise InputError(
            f'this ONNX Runtime cannot use the device "{device}". Leave the device out, or '
            'install onnxruntime-gpu in its place and ask for "cuda".'
        )
    # This finds pip's CUDA and cuDNN libraries, which the system's loader misses.
    onnxruntime.preload_dlls()
    return [("CUDAExecutionProvider", {"device_id": index or "0"}), "CPUExecutionProvider"]


def _is_int8(folder: Path) -> bool:
    with (
        _reporting_damage(folder),
        (folder / GRAPH).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph,
    ):
        return graph.find(b"MatMulInteger") >= 0


def _require_gpu(session: onnxruntime.InferenceSession) -> None:
    """By default, ONNX Runtime silently falls back to the CPU whenever CUDA fails."""
    session.disable_fallback()
    if "CUDAExecutionProvider" not in session.get_providers():
        raise InputError(
            "ONNX Runtime could not start CUDA, and would run on the CPU. Check the driver, and "
            'run `pip install "onnxruntime-gpu[cuda,cudnn]"`. Or leave the device out.'
        )
