"""Host-to-device transfers that avoid GPU synchronisation.

Reading a GPU tensor, as `nonzero` and boolean indexing do, waits for all queued kernels. So an
uploaded tensor keeps its NumPy original, and indices are computed from that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

_ORIGINAL = "_runexp_original"


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """Copy `values` to the device, keeping the original for `on_host`."""
    array = np.ascontiguousarray(values)
    tensor = torch.from_numpy(array)
    if on_gpu := device.type == "cuda":
        tensor = tensor.pin_memory()
    return _with_original(tensor.to(device, non_blocking=on_gpu), array)


def on_host(tensor: Tensor) -> NDArray[Any]:
    """The tensor as an array, not to be modified. It syncs unless the tensor was uploaded."""
    original = _original(tensor)
    return tensor.detach().cpu().numpy() if original is None else original


def derive(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Apply a cheap function. If all arguments were uploaded, the result keeps a host copy too."""
    originals, result = list(map(_original, tensors)), function(*tensors)
    if any(original is None for original in originals):
        return result
    return _with_original(result, function(*map(torch.from_numpy, originals)).numpy())


def true_places(mask: Tensor) -> Tensor:
    """The indices at which the flattened mask is true."""
    return upload(np.flatnonzero(on_host(mask)), mask.device)


def true_rows(mask: Tensor) -> Tensor:
    """The row index of each true element of the mask."""
    counts = on_host(mask).reshape(len(mask), -1).sum(1)
    return upload(np.arange(len(mask)).repeat(counts), mask.device)


def _with_original(tensor: Tensor, array: NDArray[Any]) -> Tensor:
    if not tensor.is_inference():
        setattr(tensor, _ORIGINAL, (array, tensor._version))
    return tensor


def _original(tensor: Tensor) -> NDArray[Any] | None:
    """None once the tensor has been changed in place, and while a graph is being traced."""
    array, version = getattr(tensor, _ORIGINAL, (None, None))
    is_valid = array is not None and not torch.compiler.is_compiling()
    return array if is_valid and version == tensor._version else None
