"""From a job to its output, on one rank."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from runexp.api.components import validate
from runexp.api.nn import Strategy, Training
from runexp.api.registry import Registry
from runexp.atomic import write_json
from runexp.data.corpus import raw_text
from runexp.data.native import read_native
from runexp.data.records import Example
from runexp.errors import InputError
from runexp.manifest.schema import SECTIONS, PretrainSettings, RunSettings, TrainingSettings
from runexp.training.checkpoints import Checkpoints
from runexp.training.extraction import Extraction
from runexp.training.job import Workspace
from runexp.training.loop import Loop
from runexp.training.pretraining import Pretraining
from runexp.training.progress import Meter
from runexp.training.task import Task
from runexp.training.teachers import Teachers
from runexp.training.world import Stopped, World

log = logging.getLogger("runexp")


def assemble(
    settings: TrainingSettings,
    splits: Mapping[str, Sequence[Example]],
    upstream: Mapping[str, Path],
    registry: Registry,
    device: torch.device,
) -> tuple[Task, list[Strategy]]:
    """The untrained task and its strategies, the same on every rank."""
    torch.manual_seed(settings.seed)
    init = upstream[settings.init] if settings.init else None
    task: Task
    if isinstance(settings, RunSettings):
        task = Extraction(settings, splits, init, registry)
    else:
        assert isinstance(settings, PretrainSettings)
        task = Pretraining(settings, splits, init, registry)
    task.model.to(device)
    if settings.gradient_checkpointing and not task.encoder.checkpoint_activations():
        raise InputError(
            f'the encoder "{settings.encoder.name}" cannot do `gradient_checkpointing`. '
            "Remove the key; `micro_batch_size` also saves memory."
        )
    unlabelled = raw_text(splits)
    earlier = Teachers(dict(upstream), registry, task, device)
    training = Training(task.model, task.encoder, settings.seed, task.examples, unlabelled, earlier)
    return task, [choice.factory(choice.options, training) for choice in settings.strategies]


def unpack(workspace: Workspace) -> tuple[Any, dict[str, list[Example]], dict[str, Path], Registry]:
    """A step's settings, its splits, the models of the steps that it names, and the plugins."""
    job = workspace.read_job()
    registry = Registry(map(Path, job.plugin_files))
    settings = validate(SECTIONS[job.section], job.settings, registry)
    splits = {file.stem: read_native(file) for file in sorted(workspace.data.glob("*.jsonl"))}
    return settings, splits, {name: Path(path) for name, path in job.upstream.items()}, registry


def train(workspace: Workspace, world: World, meter: Meter) -> None:
    settings, splits, upstream, registry = unpack(workspace)
    task, strategies = assemble(settings, splits, upstream, registry, world.device)
    loop = Loop(task, strategies, settings, world, meter, Checkpoints(workspace.checkpoints))
    loop.resume()
    try:
        loop.run()
        task.finish(world, workspace.output, loop.best_evaluation)
    except Stopped:
        loop.checkpoint()
        log.info("stopped, with a checkpoint at step %d", loop.state.step)
        raise
    if world.leads:
        precision = str(loop.gradient.dtype).removeprefix("torch.")
        report = {
            "labels": task.description.labels,
            "nested": task.description.nested,
            "single_label": task.description.single_label,
            "hardware": world.describe() | {"precision": precision},
            "history": loop.state.history,
            "best_epoch": loop.state.best_epoch or None,
            "seconds_before_resuming": round(loop.earlier_seconds, 1),
        }
        write_json(workspace.report, report)
