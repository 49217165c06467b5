"""Choosing the device, and the precision that all ranks train in."""

import os
import shutil
import warnings
from collections.abc import Sequence

import torch
from torch import nn

from runexp.errors import InputError
from runexp.training.settings import Precision

# On a CPU, bf16 is faster only if some linear layer has at least this many weights.
WIDE_LAYER = 2**19
_INDEX = "https://download.pytorch.org/whl"


def unusable_gpu() -> str | None:
    """If there is an NVIDIA GPU that torch cannot use: why, and what to install."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or has_gpu():
        return None
    if torch.version.cuda is None:
        cause = "this torch was built without CUDA" if shutil.which("nvidia-smi") else None
    else:
        cause = _cuda_failure() if torch.cuda.device_count() else None
    return cause and _advice(cause)


def _advice(cause: str) -> str:
    release = torch.__version__.partition("+")[0]
    command = f"pip install --force-reinstall torch=={release} --index-url {_INDEX}/cu126"
    return (
        f"there is a GPU, but it cannot be used: {cause}. Install a torch that suits it and its "
        f"driver; for an older one of either, `{command}`. Or give --device cpu."
    )


def _require_kernels(device: torch.device) -> None:
    """CUDA starts even on a card that this torch was not built for."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        raise InputError(_advice("this torch has no kernels for that card")) from error


def has_gpu() -> bool:
    """`device_count` asks the driver, and may see GPUs that this torch's CUDA cannot start."""
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.is_available()


def _cuda_failure() -> str:
    cause = f"this torch's CUDA {torch.version.cuda} does not start"
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return f"{cause} ({str(error).partition('. ')[0]})"
    return cause


def choose_device(wanted: str | None, local_rank: int) -> torch.device:
    if wanted in (None, "cuda") and has_gpu():
        torch.cuda.set_device(local_rank)
        # cuDNN attention builds a plan for each new shape, and batch shapes vary a lot.
        torch.backends.cuda.enable_cudnn_sdp(False)
        _require_kernels(device := torch.device("cuda", local_rank))
        return device
    if wanted == "cuda":
        raise InputError(unusable_gpu() or "--device cuda needs a GPU, and none is visible.")
    if wanted == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps needs a Mac with a GPU that torch supports. Leave it out.")
    return torch.device(wanted or "cpu")


def choose_dtype(precision: Precision, device: torch.device, model: nn.Module) -> torch.dtype:
    """Half precision if the hardware has it. `auto` keeps a small model on a CPU in fp32."""
    if precision not in ("auto", "mixed"):
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    gains = precision == "mixed" or any(
        m.weight.numel() >= WIDE_LAYER for m in model.modules() if isinstance(m, nn.Linear)
    )
    is_half = device.type == "cpu" and gains and _cpu_has_bfloat16()
    return torch.bfloat16 if is_half else torch.float32


def common_dtype(choices: Sequence[torch.dtype]) -> torch.dtype:
    """A dtype that all ranks support. They must agree, since only fp16 scales the loss."""
    return next(t for t in (torch.float32, torch.float16, torch.bfloat16) if t in choices)


def _cpu_has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    half = dtype != torch.float32
    return torch.autocast(device.type, dtype if half else None, enabled=half)
