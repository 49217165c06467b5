"""Choosing the floating-point type of forward passes."""

import torch

from runexp.manifest.schema import Precision


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is mixed on a GPU and fp32 on a CPU. `mixed` is half wherever hardware has it."""
    if precision in ("auto", "mixed") and device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if precision == "mixed" and _cpu_has_bfloat16():
        return torch.bfloat16
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)


def _cpu_has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    half = dtype != torch.float32
    return torch.autocast(device.type, dtype if half else None, enabled=half)
