"""Computing the gradient of one optimiser step. All backward passes happen here."""

from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runexp.api.nn import Batch, Embedded, Outcome, Perturbation, Progress, Strategy, Tap
from runexp.errors import RunError, is_out_of_memory
from runexp.logs import log
from runexp.models.splitting import Splitter
from runexp.text.windows import Window
from runexp.training.devices import autocast, choose_dtype, common_dtype
from runexp.training.replica import Replica
from runexp.training.settings import TrainingSettings
from runexp.training.task import Task
from runexp.training.world import World

# A CPU gains nothing from larger micro-batches, and attention and span heads pay for padding.
CPU_LIMITS = {"positions": 2048, "most_padding": 1024}


class _Pass:
    """One forward pass on a batch. It applies the strategies' hooks and records the embeddings."""

    def __init__(self, strategies: Sequence[Strategy], batch: Batch, shift: Perturbation) -> None:
        self._strategies, self._batch, self._shift = strategies, batch, shift
        self.embedded: list[Embedded] = []

    def edit(self, embedded: Embedded) -> Tensor:
        for strategy in self._strategies:
            vectors = strategy.embeddings(embedded, self._batch)
            embedded = Embedded(vectors, embedded.ids, embedded.rows)
        return embedded.vectors

    def perturb(self, embedded: Embedded) -> Tensor:
        vectors = embedded.vectors
        if self._shift:
            vectors = vectors + self._shift[len(self.embedded)]
        if not vectors.requires_grad:
            # The embeddings are frozen, but adversarial training still needs their gradient.
            vectors = vectors.detach().requires_grad_()
        self.embedded.append(Embedded(vectors, embedded.ids, embedded.rows))
        return vectors

    @property
    def vectors(self) -> list[Tensor]:
        return [embedded.vectors for embedded in self.embedded]


class Gradient:
    """Accumulates a whole step's gradient in `.grad`, across micro-batches and ranks."""

    def __init__(
        self, task: Task, strategies: Sequence[Strategy], settings: TrainingSettings, world: World
    ) -> None:
        self._task, self._strategies, self._world = task, strategies, world
        limits: dict[str, Any] = CPU_LIMITS if world.device.type == "cpu" else {}
        self._seed, self._splitter = settings.seed, Splitter(settings.micro_batch_size, **limits)
        local_dtype = choose_dtype(settings.precision, world.device, task.model)
        self.dtype = common_dtype(world.collect([local_dtype]))
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=self.dtype == torch.float16)
        # GradScaler initialises on first use, and a rank may have no window in the first step.
        self.scaler.scale(torch.zeros((), device=world.device))
        self.replica = Replica(task.model, world.size)

    def compute(self, windows: Sequence[Window], progress: Progress) -> float:
        """Return the step's mean loss, before any perturbation."""
        size = sum(map(self._task.size, windows))
        adversaries = [s for s in self._strategies if s.perturbs_embeddings(progress)]
        passes = 1 + len(adversaries)
        loss = self._sweep(windows, progress, 1 / (size * passes), adversaries)
        for strategy in self._strategies:
            perturbed = strategy.perturb_weights(progress)
            if perturbed is None:
                continue
            with perturbed:
                so_far = torch._foreach_mul(self.replica.gradients, passes / (passes + 1))
                passes += 1
                self._sweep(windows, progress, 1 / (size * passes), ())
            torch._foreach_add_(self.replica.gradients, so_far)
        return loss / size

    def _sweep(
        self,
        windows: Sequence[Window],
        progress: Progress,
        weight: float,
        adversaries: Sequence[Strategy],
    ) -> float:
        """Accumulate this rank's gradients and all-reduce. Return the loss summed over ranks."""
        indices = list(self._world.share(range(len(windows))))
        loss = None
        # This loop has no collective, so one rank can retry while the others wait below.
        while loss is None:
            loss = self._try_sweep(windows, indices, progress.step, weight, adversaries)
        [loss] = self._world.add([loss])
        self.replica.reduce()
        return loss

    def _try_sweep(
        self,
        windows: Sequence[Window],
        indices: Sequence[int],
        step: int,
        weight: float,
        adversaries: Sequence[Strategy],
    ) -> float | None:
        """Return this rank's loss, or None after running out of memory and lowering the limit."""
        # Reseeding at each step means that a checkpoint needs no random state.
        entropy = np.random.SeedSequence([self._seed, step, self._world.rank])
        # torch.manual_seed also seeds every GPU backend, which is slow if none is in use.
        generators = torch.default_generator if self._world.device.type == "cpu" else torch
        generators.manual_seed(int(entropy.generate_state(1)[0]))
        self.replica.clear()
        parts: list[tuple[list[Window], Tensor]] = []
        for part in self._splitter.split(windows, indices):
            chunk, keys = [windows[i] for i in part], [(self._seed, step, i) for i in part]
            try:
                batch = Batch.of(chunk, keys, self._task.encoder.tokenizer, self._world.device)
                with self.replica.local():
                    parts.append((chunk, self._accumulate(batch, weight, adversaries)))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self._splitter.shrink(chunk)
                log.warning(
                    "rank %d ran out of memory on %d windows at step %d, and retries in smaller "
                    "parts. The gradient stays the same.",
                    *(self._world.rank, len(chunk), step + 1),
                    extra={"rank": self._world.rank},
                )
                return None
        return _read_loss(parts)

    def _accumulate(self, batch: Batch, weight: float, adversaries: Sequence[Strategy]) -> Tensor:
        """Add the batch's gradient, and return the loss of each window."""
        clean, losses = self._forward(batch, ())
        if adversaries and not clean.vectors:
            raise RunError(
                "the encoder passes no embeddings through `tap.output`, so an adversarial "
                "strategy has nothing to perturb. Remove the strategy, or mend the encoder."
            )
        for vectors in clean.vectors if adversaries else ():
            vectors.retain_grad()
        self._scaled(losses, weight).backward()
        for strategy in adversaries:
            gradients = [_or_zeros(vectors.grad, vectors) for vectors in clean.vectors]
            probe = partial(self._gradients_at, batch, weight)
            shift = strategy.perturb_embeddings(clean.embedded, gradients, probe)
            self._scaled(self._forward(batch, shift)[1], weight).backward()
        return losses.detach()

    def _gradients_at(self, batch: Batch, weight: float, shift: Perturbation) -> list[Tensor]:
        probe, losses = self._forward(batch, shift)
        found = torch.autograd.grad(self._scaled(losses, weight), probe.vectors, allow_unused=True)
        return list(map(_or_zeros, found, probe.vectors))

    def _scaled(self, losses: Tensor, weight: float) -> Tensor:
        return self.scaler.scale(losses.sum() * weight)

    def _forward(self, batch: Batch, shift: Perturbation) -> tuple[_Pass, Tensor]:
        tapped = _Pass(self._strategies, batch, shift)
        tap = Tap(tapped.edit, tapped.perturb)
        forward: Callable[[], Outcome] = partial(self._task.forward, batch, tap)
        for strategy in self._strategies:
            forward = partial(strategy.objective, forward, batch)
        with autocast(self._world.device, self.dtype):
            losses = self.replica.forward(forward).losses
        return tapped, losses


def _read_loss(parts: Sequence[tuple[Sequence[Window], Tensor]]) -> float:
    """Sum the losses. This is the only device sync, after all passes have been queued."""
    losses = torch.cat([values for _, values in parts]).tolist() if parts else []
    pairs = zip((window for chunk, _ in parts for window in chunk), losses, strict=True)
    if bad := dict.fromkeys(window.record for window, loss in pairs if not isfinite(loss)):
        raise RunError(
            f"the loss is not finite for the records with ids {', '.join(bad)}. "
            'Check those records, lower the learning rates, or set precision = "fp32".'
        )
    return sum(losses)


def _or_zeros(gradient: Tensor | None, like: Tensor) -> Tensor:
    return torch.zeros_like(like) if gradient is None else gradient
