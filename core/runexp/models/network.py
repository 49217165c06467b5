"""An encoder with a head, as one torch module that can be saved and loaded."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from runexp.api.kernels import accelerate
from runexp.api.nn import NO_TAP, Batch, Encoder, Head, Scores, Tap
from runexp.atomic import apply_umask
from runexp.errors import InputError
from runexp.models.description import write_description
from runexp.models.integrity import damaged
from runexp.models.neural import SingleModel
from runexp.models.neural_predictor import BATCH_POSITIONS, NeuralPredictor
from runexp.text.statistics import TextStatistics
from runexp.text.windows import PROMPT, Window, Windower

HEAD_WEIGHTS = "head.safetensors"
GPU_BATCH_POSITIONS = 8192
# cuDNN's attention builds a plan for each new shape, and nearly every batch has one.
WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Network(nn.Module):
    """The torch part of a neural model: from a batch's tensors to the head's scores."""

    def __init__(
        self, description: SingleModel, encoder: Encoder, statistics: TextStatistics | None = None
    ) -> None:
        """The head is newly initialised."""
        super().__init__()
        assert description.head is not None
        self.description, self.statistics = description, statistics
        self.encoder = encoder
        head = description.head
        self.head: Head = head.factory(head.options, encoder.size, description.labels)
        # Set by `use_half_precision`. Otherwise the caller's autocast, if any, applies.
        self._half: torch.dtype | None = None
        accelerate(self)

    @classmethod
    def load(cls, description: SingleModel, folder: Path) -> "Network":
        network = cls(description, load_encoder(description, folder), TextStatistics.load(folder))
        if description.is_published(folder):
            network.head.adopt(network.encoder)
        else:
            with _reporting_damage(folder):
                load_model(network.head, folder / HEAD_WEIGHTS)
        return network.eval()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        device = self.device
        # On a GPU an LSTM's weights are views of one buffer, which safetensors refuses.
        save_model(self.head.cpu(), str(folder / HEAD_WEIGHTS))
        self.head.to(device)
        if self.statistics:
            self.statistics.save(folder)
        save_encoder(self.description, self.encoder, folder)

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Scores:
        vectors = self.encoder({k: v for k, v in inputs.items() if k != PROMPT}, mask, tap)
        return self.head(vectors, mask, *([inputs[PROMPT]] if PROMPT in inputs else []))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def use_half_precision(self, dtype: torch.dtype) -> None:
        """Predict in half precision from now on. This converts the weights in place."""
        self._half = dtype
        for module in self.encoder.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)

    def predictor(self) -> NeuralPredictor:
        model = self.description
        windower = Windower(model.rule, self.encoder.tokenizer, model.max_length, self.statistics)
        cpu_size = getattr(self.encoder.tokenizer, "batch_positions", BATCH_POSITIONS)
        size = cpu_size if self.device.type == "cpu" else GPU_BATCH_POSITIONS
        return NeuralPredictor(windower, model.decoder(), self._score, size, model.calibration)

    def _score(self, windows: Sequence[Window]) -> tuple[NDArray[Any], NDArray[Any] | None]:
        batch = Batch.of(windows, (), self.encoder.tokenizer, self.device)
        on_gpu = self.device.type == "cuda"
        half = torch.autocast(self.device.type, self._half) if self._half else nullcontext()
        with torch.no_grad(), half, sdpa_kernel(WITHOUT_CUDNN) if on_gpu else nullcontext():
            scores = self(batch.inputs, batch.mask)
        logits, transitions = scores.logits, scores.transitions
        return _array(logits), None if transitions is None else _array(transitions)


def _array(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().float().cpu().numpy()


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    """Report unreadable weights clearly, since not every model has digests to catch them."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise damaged(folder, error) from error


def load_encoder(description: SingleModel, folder: Path) -> Encoder:
    with _reporting_damage(folder):
        return description.encoder.factory.load(description.encoder.options, folder)


def save_encoder(description: SingleModel, encoder: Encoder, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    encoder.save(folder)
    for file in list(filter(Path.is_file, folder.rglob("*"))):
        apply_umask(file)
    write_description(folder, description)


def read_network(description: SingleModel, folder: Path) -> Network:
    """`Network.load`, with a clear error if the folder is an export."""
    if description.runtime != "torch":
        raise InputError(f"{folder} is already an export. Give the step that it was made from.")
    return Network.load(description, folder)


def open_predictor(
    description: SingleModel, folder: Path, device: str | None, precision: str
) -> NeuralPredictor:
    network = read_network(description, folder)
    try:
        network.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'torch cannot use the device "{device}" ({error}). Try "cpu".') from error
    if precision != "fp32":
        network.use_half_precision({"bf16": torch.bfloat16, "fp16": torch.float16}[precision])
    return network.predictor()
