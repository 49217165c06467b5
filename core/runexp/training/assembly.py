"""Building a task and its strategies from settings and data."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch

from runexp.api.nn import Strategy, Training
from runexp.api.registry import Registry
from runexp.api.specs import resolve
from runexp.data.corpus import raw_text
from runexp.errors import InputError
from runexp.records import Example
from runexp.training.settings import TrainingSettings
from runexp.training.task import Task
from runexp.training.teachers import Teachers


def assemble(
    settings: TrainingSettings,
    splits: Mapping[str, Sequence[Example]],
    upstream: Mapping[str, Path],
    registry: Registry,
    device: torch.device,
    check_stop: Callable[[], None] = lambda: None,
) -> tuple[Task, list[Strategy]]:
    """The untrained task and its strategies, the same on every rank."""
    torch.manual_seed(settings.seed)
    init = upstream[settings.init] if settings.init else None
    task: Task = resolve(settings.task)(settings, splits, init, registry)
    task.model.to(device)
    if settings.gradient_checkpointing and not task.encoder.checkpoint_activations():
        raise InputError(
            f'the encoder "{settings.encoder.name}" cannot do `gradient_checkpointing`. '
            "Remove the key; `micro_batch_size` also saves memory."
        )
    texts = raw_text(splits)
    teachers = Teachers(dict(upstream), registry, task, device, check_stop)
    training = Training(task.model, task.encoder, settings.seed, task.examples, texts, teachers)
    return task, [choice.factory(choice.options, training) for choice in settings.strategies]
