"""The training loop."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf, isfinite
from time import monotonic, time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runexp.api.nn import Progress, Strategy
from runexp.errors import InputError, RunError, count
from runexp.logs import log
from runexp.text.windows import Window
from runexp.training.checkpoints import Checkpoints
from runexp.training.devices import autocast
from runexp.training.gradient import Gradient
from runexp.training.optimiser import gradient_norm, make_optimiser, set_rates
from runexp.training.progress import Meter, Stopped, Track
from runexp.training.settings import TrainingSettings
from runexp.training.task import Evaluation, Task
from runexp.training.world import World

MAX_SKIPPED = 10
# In fp16, steps are also skipped while the loss's scale comes down from 2**16.
SCALE_HALVINGS = 16


@dataclass
class State:
    """The loop's progress. With the seed, it determines data order and randomness."""

    step: int = 0
    epoch: int = 0
    # Steps taken in this epoch, and the sum of their losses.
    taken: int = 0
    loss: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    # The best selection metric so far. Checkpoints hold it under this name.
    best_merit: float | None = None
    # Counted from 1, as in `history`.
    best_epoch: int = 0
    best_weights: dict[str, Tensor] | None = None
    # Steps whose gradient was not finite, and which changed no weight.
    skipped: int = 0
    skipped_in_a_row: int = 0


class Loop:
    """Trains a task with its strategies, keeps the best epoch's weights, and can resume."""

    def __init__(
        self,
        task: Task,
        strategies: Sequence[Strategy],
        settings: TrainingSettings,
        world: World,
        meter: Meter,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self._task, self.strategies, self._settings = task, strategies, settings
        self.world, self._meter = world, meter
        self.gradient = Gradient(task, strategies, settings, world)
        self.optimiser = make_optimiser(task, strategies, settings)
        self.state = State()
        self._last_step = min(
            inf if settings.steps is None else settings.steps, settings.stop_after or inf
        )
        # The cached fp32 evaluation of the best weights. It is not saved in checkpoints.
        self.best_evaluation: Evaluation | None = None
        self._checkpoints = checkpoints
        self.earlier_seconds = 0.0
        self._began = self._saved_at = monotonic()

    def checkpoint(self) -> None:
        """Rank 0 saves the state. All ranks share it, so any number of them can resume."""
        self._saved_at = monotonic()
        if self._checkpoints and self.world.leads:
            state = {
                "loop": vars(self.state),
                "model": self._task.model.state_dict(),
                "optimiser": self.optimiser.state_dict(),
                "scaler": self.gradient.scaler.state_dict(),
                "strategies": [strategy.state_dict() for strategy in self.strategies],
                "fold_unicode": self._settings.fold_unicode,
                "seconds": self.earlier_seconds + self._saved_at - self._began,
            }
            self._checkpoints.save(self.state.step, state)

    def resume(self, saved: Mapping[str, Any]) -> None:
        self.state, self.earlier_seconds = State(**saved["loop"]), saved["seconds"]
        self._task.model.load_state_dict(saved["model"])
        self.optimiser.load_state_dict(saved["optimiser"])
        if saved["scaler"]:
            self.gradient.scaler.load_state_dict(saved["scaler"])
        for strategy, state in zip(self.strategies, saved["strategies"], strict=True):
            strategy.load_state_dict(state)
        log.info("resuming after step %d", self.state.step)

    def _checkpoint_if_due(self) -> None:
        every = self._settings.checkpoint_steps
        overdue = monotonic() - self._saved_at >= 60 * self._settings.checkpoint_minutes
        if overdue or (every and self.state.step % every == 0):
            self.checkpoint()

    def run(self, until: float | None = None, track: Track = lambda figures, at: None) -> None:
        """Train, and leave the best (or else the final) weights in the model.

        If steps remain at the Unix time `until`, raise `Stopped`.
        """
        state = self.state
        while not self._finished():
            batches = self.batches(state.epoch)
            self._task.model.train()
            while state.taken < len(batches) and state.step < self._last_step:
                loss = self.step(batches[state.taken], len(batches))
                rate = self.optimiser.param_groups[0]["lr"]
                track({"train/loss": loss, "train/learning_rate": rate}, state.step)
                self.world.stop_if_asked()
                if until and state.step < self._last_step and self.world.add([time() > until])[0]:
                    raise Stopped
                self._checkpoint_if_due()
            metrics = self._close_epoch()
            track({f"epoch/{name}": value for name, value in metrics.items()}, state.step)
        if state.skipped:
            level = logging.INFO if self.gradient.scaler.is_enabled() else logging.WARNING
            log.log(
                level, "skipped, as the gradient was not finite: %s", count(state.skipped, "step")
            )
        self._task.model.eval()
        if state.best_weights is not None:
            log.info("keeping the weights of epoch %d", state.best_epoch)
            self._task.model.load_state_dict(state.best_weights)
        else:
            self._task.model.load_state_dict(self._strategy_weights(), strict=False)

    def _finished(self) -> bool:
        state, settings = self.state, self._settings
        patience = settings.facts().patience
        if patience and state.best_epoch and state.epoch - state.best_epoch >= patience:
            log.info("stopping early: nothing has improved since epoch %d", state.best_epoch)
            return True
        return state.taken == 0 and self._ends_with(state.epoch)

    def _ends_with(self, epoch: int) -> bool:
        is_last = self._settings.steps is None and epoch >= self._settings.epochs
        return is_last or self.state.step >= self._last_step

    def batches(self, epoch: int) -> list[list[Window]]:
        examples = self._task.examples
        for strategy in self.strategies:
            examples = strategy.examples(examples, epoch)
        windows = [window for example in examples for window in self._task.windows(example, epoch)]
        if not windows:
            raise InputError("every training text is blank. Check the train split.")
        order = np.random.default_rng([self._settings.seed, epoch]).permutation(len(windows))
        size = self._settings.batch_size
        return [[windows[i] for i in order[at : at + size]] for at in range(0, len(order), size)]

    def step(self, windows: Sequence[Window], steps_in_epoch: int) -> float:
        state, settings = self.state, self._settings

        def progress(ahead: float = 0) -> Progress:
            done = (state.epoch + (state.taken + ahead) / steps_in_epoch) / settings.epochs
            if settings.steps is not None:
                done = (state.step + ahead) / settings.steps
            return Progress(state.step, state.epoch, done)

        set_rates(self.optimiser, progress(0.5).done, settings.warmup)
        loss = self.gradient.compute(windows, progress())
        self._update_weights()
        state.step, state.taken, state.loss = state.step + 1, state.taken + 1, state.loss + loss
        for strategy in self.strategies:
            strategy.after_step(progress())
        self._meter.update(state.step, progress().done, loss)
        return loss

    def _update_weights(self) -> None:
        """Clip and step, unless the gradient is not finite. All ranks make the same decision."""
        state, scaler, limit = self.state, self.gradient.scaler, self._settings.clip
        scaler.unscale_(self.optimiser)
        gradients = self.gradient.replica.gradients
        if isfinite(norm := gradient_norm(gradients)):
            if limit and norm > limit:
                torch._foreach_mul_(gradients, limit / norm)
            scaler.step(self.optimiser)
            state.skipped_in_a_row = 0
        else:
            state.skipped, state.skipped_in_a_row = state.skipped + 1, state.skipped_in_a_row + 1
        scaler.update()
        if state.skipped_in_a_row >= MAX_SKIPPED + SCALE_HALVINGS * scaler.is_enabled():
            raise RunError(
                f"the gradient was not finite in {state.skipped_in_a_row} steps in a row, up to "
                f"step {state.step + 1}. The weights are unharmed. Lower the learning rates, set "
                'precision = "fp32", or check any plugin of your own.'
            )

    def evaluate(self, is_last: bool = False) -> Evaluation:
        """Evaluate the current (or averaged) weights, and remember them if they are the best."""
        state, model = self.state, self._task.model
        model.eval()
        # The last weights are usually the best, and fp32 predictions can be reused as the result.
        dtype = torch.float32 if is_last else self.gradient.dtype
        with self._weights_to_evaluate():
            with autocast(self.world.device, dtype):
                evaluation = self._task.evaluate(self.world)
            metric = evaluation.selection_metric
            if metric is not None and (state.best_merit is None or metric > state.best_merit):
                state.best_merit, state.best_epoch = metric, state.epoch + 1
                state.best_weights = _copy(model.state_dict())
                self.best_evaluation = evaluation if dtype == torch.float32 else None
        return evaluation

    def _close_epoch(self) -> dict[str, float]:
        state, every = self.state, self._settings.evaluate_every or 1
        is_last = self._ends_with(state.epoch + 1)
        is_due = is_last or (state.epoch + 1) % every == 0
        evaluation = self.evaluate(is_last) if is_due else Evaluation({})
        metrics = {"loss": state.loss / state.taken, **evaluation.figures}
        state.epoch, state.taken, state.loss = state.epoch + 1, 0, 0.0
        state.history.append({"epoch": state.epoch, "step": state.step, **metrics})
        shown = ", ".join(f"{key.replace('_', ' ')} {value:.4f}" for key, value in metrics.items())
        log.log(logging.INFO if is_due else logging.DEBUG, "epoch %d: %s", state.epoch, shown)
        return metrics

    def _strategy_weights(self) -> Mapping[str, Tensor]:
        return {name: w for s in self.strategies for name, w in (s.weights() or {}).items()}

    @contextmanager
    def _weights_to_evaluate(self) -> Iterator[None]:
        model, supplied = self._task.model, self._strategy_weights()
        current = _copy({name: model.get_parameter(name) for name in supplied})
        model.load_state_dict(supplied, strict=False)
        try:
            yield
        finally:
            model.load_state_dict(current, strict=False)


def _copy(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}
