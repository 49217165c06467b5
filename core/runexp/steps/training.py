"""What pretraining steps and runs share: `init`, and the training loop."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from runexp.api.components import Component, validate
from runexp.api.registry import Registry
from runexp.errors import count
from runexp.execution.job import Worker
from runexp.logs import log
from runexp.manifest.inheritance import Layer, Problem, flatten, lineage
from runexp.manifest.layers import UNSET, Table
from runexp.manifest.steps import Kinds, Product, StepSettings, top_layers
from runexp.steps.base import Step, components, prepare_plugins
from runexp.steps.context import Report
from runexp.steps.splits import Dataset, Datasets
from runexp.training.defaults import Choice, choose_for_any
from runexp.training.settings import Conflict, TrainingSettings


class TrainingStepSettings(StepSettings):
    """Marks the loop's keys that do not change a result."""

    incidental: ClassVar[frozenset[str]] = StepSettings.incidental | {
        *("micro_batch_size", "gradient_checkpointing", "checkpoint_minutes", "checkpoint_steps")
    }


class TrainingStep(Step):
    """A step that trains a model in the loop."""

    consumes: ClassVar[Mapping[str, Product]] = {"init": "encoder"}
    distributed = True
    keys_from_data = ("normalise",)
    # The keys that it takes from the step that is its `init`.
    inherited: ClassVar[tuple[str, ...]] = ("encoder", "positions", "normalise")
    settings: TrainingSettings

    @classmethod
    def layers(cls, tree: Table, name: str, kinds: Kinds, registry: Registry) -> list[Layer]:
        """With `init`, that step's `inherited` keys override [defaults]."""
        top = [Layer((), {"seed": tree["seed"]}), *top_layers(cls, tree)]
        written = lineage(tree, cls.section, name)
        init = flatten([*top, *written]).get("init")
        if not isinstance(init, str) or init not in kinds or "encoder" not in kinds[init].offers:
            # A missing or circular `init` is reported with the other references between steps.
            return [*top, *written]
        setter = max((i for i, layer in enumerate(written) if "init" in layer.table), default=0)
        for layer in written[setter:] if init != name else ():
            if layer.table.get("encoder", UNSET) != UNSET:
                raise Problem(
                    (*layer.place, "encoder"),
                    f'cannot be set, because init = "{init}" brings that step\'s encoder. '
                    'Remove one of the two; a value of "" takes an inherited key away.',
                )
        others = {other: kind for other, kind in kinds.items() if other != name}
        source = kinds[init].inherited_config(tree, init, others, registry)
        return [
            *(layer.without("encoder") for layer in top),
            *(layer for key in cls.inherited for layer in _only(source, key)),
            *(layer.without("encoder") for layer in written),
        ]

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterable[Conflict]:
        return settings.conflicts() if settings else ()

    def prepare(self, datasets: Datasets) -> None:
        # With `init`, the encoder comes from that step, and is not downloaded.
        skipped = "encoder" if self.settings.init else None
        prepare_plugins(components({k: v for k, v in self.settings if k != skipped}))

    def choices(self, dataset: Dataset) -> Iterator[Choice]:
        return choose_for_any(self.settings, dataset.corpus)

    def resolved_defaults(self, dataset: Dataset) -> dict[str, Any]:
        chosen = {choice.key: choice.value for choice in self.choices(dataset)}
        return {key: value for key, value in chosen.items() if value != getattr(self.settings, key)}

    def describe(self, datasets: Datasets) -> Iterator[str]:
        settings, dataset = datasets.settings(self), datasets.of(self)
        start = f", as {settings.init} leaves it" if settings.init else ""
        yield f"Encoder: {named(settings.encoder)}{start}."
        yield from self.describe_task(datasets)
        if settings.strategies:
            yield f"Strategies: {', '.join(map(named, settings.strategies))}."
        steps, size = settings.steps, settings.batch_size
        length = count(settings.epochs, "epoch") if steps is None else count(steps, "step")
        yield f"{length} in batches of {size}, at a rate of {settings.learning_rate:g}."
        for key, value, reason in self.choices(dataset):
            shown = json.dumps(named(value) if isinstance(value, Component) else value)
            yield f"{key} = {shown}, because {reason}."

    @abstractmethod
    def describe_task(self, datasets: Datasets) -> Iterable[str]: ...


def train(worker: Worker, kind: type[TrainingSettings]) -> Report:
    """One rank's part of training: build the model, run the loop, then predict and save."""
    from runexp.execution.tracking import final_scores, tracking
    from runexp.training.assembly import assemble
    from runexp.training.checkpoints import Checkpoints
    from runexp.training.devices import unusable_gpu
    from runexp.training.loop import Loop
    from runexp.training.progress import Stopped

    world, workspace, registry = worker.world, worker.workspace, worker.registry
    settings = validate(kind, worker.job.settings, registry)
    checkpoints = Checkpoints(workspace.checkpoints)
    if saved := checkpoints.load():
        # The vocabulary is built again, so the text must be read as it was for these weights.
        settings = settings.model_copy(update={"fold_unicode": saved.get("fold_unicode", False)})
    task, strategies = assemble(
        settings, worker.splits, worker.models, registry, world.device, world.stop_if_asked
    )
    loop = Loop(task, strategies, settings, world, worker.meter, checkpoints)
    hardware = world.describe() | {"precision": str(loop.gradient.dtype).removeprefix("torch.")}
    log.info("on %(device)s in %(precision)s; processes: %(processes)d", hardware)
    if world.device.type == "cpu" and (trouble := unusable_gpu()):
        log.warning("%s", trouble)
    if saved:
        loop.resume(saved)
        saved.clear()
    with tracking(worker, loop.state.step) as track:
        try:
            loop.run(worker.job.train_until, track)
            predictions, metrics = task.finish(world, workspace.output, loop.best_evaluation)
        except Stopped:
            loop.checkpoint()
            log.info("stopped, with a checkpoint at step %d", loop.state.step)
            raise
        if worker.job.trackers:
            track(final_scores(worker.splits, predictions, metrics), loop.state.step)
    if world.leads:
        workspace.write_predictions(predictions)
    return {
        "labels": task.description.labels,
        "nested": task.description.nested,
        "single_label": task.description.single_label,
        "hardware": hardware,
        "skipped_steps": loop.state.skipped,
        "history": loop.state.history,
        "best_epoch": loop.state.best_epoch or None,
        "seconds_before_resuming": round(loop.earlier_seconds, 1),
        "texts_per_second": task.texts_per_second,
        "metrics": metrics,
        **({"fitted_on": ["dev"]} if task.description.calibration else {}),
    }


def _only(layers: list[Layer], key: str) -> list[Layer]:
    kept = [Layer(layer.place, {key: layer.table[key]}) for layer in layers if key in layer.table]
    return [Layer((), {key: UNSET}), *kept] if kept else []


def named(part: Component) -> str:
    given = part.options.model_dump(mode="json", exclude_unset=True)
    options = ", ".join(f"{key} = {value}" for key, value in given.items())
    return f"{part.name} ({options})" if options else part.name
