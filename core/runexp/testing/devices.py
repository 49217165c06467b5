"""A simulated GPU, to find tensors on the wrong device on a machine without one.

Its name is `cpu:0`, which torch accepts and treats as `cpu`. This mode remembers which tensors
were put there, and raises where a GPU would.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

DEVICE = torch.device("cpu", 0)

# Functions that may be given indices, or a source to copy, from the host.
_TAKE_HOST_ARGUMENTS = {"__getitem__", "__setitem__", "copy_"}
# The argument that must be on the host, and the result that is, for packed sequences.
_LENGTHS = {"_pack_padded_sequence": 1, "_pad_packed_sequence": 1}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


@contextmanager
def moved_modules() -> Iterator[list[nn.Module]]:
    """Record the modules that are moved to the simulated device: the model, and any teacher."""
    modules, move = [], nn.Module.to

    def remember(module: nn.Module, *args: Any, **kwargs: Any) -> nn.Module:
        if DEVICE in (*args, *kwargs.values()):
            modules.append(module)
        return move(module, *args, **kwargs)

    with patch.object(nn.Module, "to", remember):
        yield modules


class PretendDevice(TorchFunctionMode):
    def __init__(self, placed: Iterable[Tensor]) -> None:
        super().__init__()
        self._placed = WeakIdKeyDictionary(dict.fromkeys(placed))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func == Tensor.device.__get__:
            return DEVICE if args[0] in self._placed else func(*args)
        inputs = list(_tensors((args, kwargs)))
        on_device = [tensor in self._placed for tensor in inputs]
        target = kwargs.get("device")
        if name == "to":
            target = target or next((a for a in args if isinstance(a, torch.device | str)), None)
        if name == "cpu" or target is not None:
            placed = name != "cpu" and torch.device(target or "cpu") == DEVICE
        elif name in ("to", "type_as"):
            placed = on_device[-1]
        else:
            self._check(name, inputs, on_device)
            placed = on_device[0] if name in _TAKE_HOST_ARGUMENTS else any(on_device)
        result = func(*args, **kwargs)
        if inputs and result is inputs[0] and placed != on_device[0] and not name.endswith("_"):
            result = result.clone()
        for index, tensor in enumerate(_tensors(result)):
            if placed and index != _LENGTHS.get(name):
                self._placed[tensor] = None
        return result

    def _check(self, name: str, inputs: list[Tensor], on_device: list[bool]) -> None:
        if name in ("numpy", "__array__") and on_device[0]:
            raise AssertionError("on a GPU, .numpy() would fail here. Call .cpu() first.")
        if name in _LENGTHS and on_device[_LENGTHS[name]]:
            raise AssertionError(f"on a GPU, {name} would fail: its lengths must be on the CPU.")
        if name in _LENGTHS or name in _RECURRENT:
            inputs, on_device = [inputs[0], *inputs[2:]], [on_device[0], *on_device[2:]]
        on_cpu = [t for t, placed in zip(inputs, on_device, strict=True) if not placed and t.dim()]
        allowed = name == "copy_" or (name in _TAKE_HOST_ARGUMENTS and on_device[0])
        if any(on_device) and on_cpu and not allowed:
            raise AssertionError(
                f"on a GPU, {name} would be given a CPU tensor of shape {tuple(on_cpu[0].shape)}. "
                "Make it with device=, or register it as a buffer."
            )
