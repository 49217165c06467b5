"""A DistributedDataParallel wrapper that all-reduces gradients in a separate step.

A rank that fails inside a synchronised backward pass hangs its peers. So every real pass runs
under `no_sync`, and gradients are reduced afterwards by a pass that cannot run out of memory.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from runexp.api.nn import Outcome


class _Touch(torch.autograd.Function):
    """Reaches every parameter in the backward pass, and adds nothing to its gradient."""

    @staticmethod
    def forward(context: Any, *parameters: Tensor) -> Tensor:
        context.count = len(parameters)
        return parameters[0].new_zeros(())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[None, ...]:
        return (None,) * context.count


class _Wrapper(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, compute: Callable[[], Any]) -> Any:
        return compute()


def _sum_hook(_: object, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    # DDP would average, but each rank's loss is already its share of the whole step's.
    work = dist.all_reduce(bucket.buffer(), async_op=True)
    return work.get_future().then(lambda done: done.value()[0])


class Replica:
    """This rank's copy of the model. With one process, DDP is not used."""

    def __init__(self, model: nn.Module, ranks: int) -> None:
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self._ddp: DistributedDataParallel | None = None
        # These gradients are zeroed in place. The others are set to None, which saves an addition.
        self._zeroed = {m.weight for m in model.modules() if isinstance(m, nn.Embedding)}
        if ranks > 1:
            self._zeroed = set(self.parameters)
            self._ddp = DistributedDataParallel(
                _Wrapper(model), forward_sync_buffers=False, gradient_as_bucket_view=True
            )
            self._ddp.register_comm_hook(None, _sum_hook)
        # DDP rebuilds its buckets with a collective in its second forward pass. Trigger that
        # now, because in a real step a rank with no windows makes no pass.
        self.reduce()
        self.reduce()

    def local(self) -> AbstractContextManager[None]:
        """A context in which gradients accumulate on this rank, without being reduced."""
        return self._ddp.no_sync() if self._ddp else nullcontext()

    def forward(self, compute: Callable[[], Outcome]) -> Outcome:
        return self._ddp(compute) if self._ddp else compute()

    def reduce(self) -> None:
        """Replace each gradient by its sum over all ranks. Every parameter then has one."""
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            elif parameter.grad.is_sparse:
                parameter.grad = torch.zeros_like(parameter).add_(parameter.grad)
        if self._ddp:
            self._ddp(lambda: _Touch.apply(*self.parameters)).backward()

    @property
    def gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.parameters if parameter.grad is not None]

    def clear(self) -> None:
        for parameter in self.parameters:
            parameter.grad = parameter.grad if parameter in self._zeroed else None
        if kept := self.gradients:
            torch._foreach_zero_(kept)
