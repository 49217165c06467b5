"""The base class of steps."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

from runexp.api.components import Component, walk
from runexp.api.specs import resolve
from runexp.evaluation.results import Result
from runexp.execution.job import Worker
from runexp.manifest.steps import DeclaredStep
from runexp.models.integrity import DESCRIPTION, read_verified
from runexp.records import Splits
from runexp.steps.context import JobFunction, Report, StepContext, Stored
from runexp.steps.seen_texts import SeenTexts
from runexp.steps.splits import Dataset, Datasets, Split


class Step(DeclaredStep, ABC):
    """One unit of a manifest's work, whose result is stored and reused.

    A kind implements `splits`, `describe` and `compute`. The other methods have defaults.
    """

    # Raise it whenever a change to the core alters this kind's results.
    version: ClassVar[int] = 1
    # Kinds are listed, and run, from the lowest.
    order: ClassVar[int] = 50
    # The splits that it predicts, of those that it has.
    predicts: ClassVar[Collection[str]] = ("oof", "dev", "test", "unlabelled")
    # For the leak guard: whether it learns the labels of train, or learnt from unknown data.
    learns_labels: ClassVar[bool] = False
    has_unknown_data: ClassVar[bool] = False
    # Whether it can predict other texts than those of its corpus.
    has_model: ClassVar[bool] = True
    # Whether `compute` gets all the processes and machines, and not just one.
    distributed: ClassVar[bool] = False
    # For the dry run: the function that `compute` launches, and settings that make it quick.
    dry_run: ClassVar[tuple[JobFunction, Mapping[str, Any]] | None] = None

    @abstractmethod
    def splits(self, datasets: Datasets) -> dict[str, Split]:
        """The records that it sees. Each split but train is scored, if it is labelled."""

    def reads(self, dataset: Dataset) -> Collection[str]:
        """The splits that its model depends on. A change to any other does not retrain it."""
        return ("train", "dev")

    def resolved_defaults(self, dataset: Dataset) -> dict[str, Any]:
        """Values that the data decides, where they differ from the defaults of `Settings`."""
        return {}

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        """The labels that it will be able to predict."""
        return datasets.labels(self)

    def earlier_texts(self, datasets: Datasets) -> SeenTexts:
        """For the leak guard: the texts that its model saw before this manifest."""
        return SeenTexts()

    @abstractmethod
    def describe(self, datasets: Datasets) -> Iterable[str]:
        """Its lines in `runexp plan`."""

    def check(self, datasets: Datasets) -> None:
        """Raise InputError, or warn, about what its data shows before any step runs."""

    def prepare(self, datasets: Datasets) -> None:
        """Download what it needs, before any step is computed."""
        prepare_plugins(components(self.settings))

    @abstractmethod
    def compute(self, context: StepContext) -> Report:
        """Write its model, and any predictions that come cheaply with it."""

    def predict(self, context: StepContext, model: Path, splits: Splits) -> None:
        """Write the predictions of its stored model for these splits."""
        context.launch(predict_splits, splits, {self.name: model})

    def metrics(self, datasets: Datasets, stored: Stored, needs: Mapping[str, Result]) -> Report:
        """What to put in metrics.json each time that it is scored."""
        return {}

    def annotate(self, folder: Path, datasets: Datasets, record: Report, scores: Report) -> None:
        """Add to the step's folder the files that depend on its scores."""


def components(settings: Any) -> list[Component]:
    """The plugins that some settings name, nested ones included."""
    return [part for _, part in walk(settings) if isinstance(part, Component)]


def prepare_plugins(parts: Iterable[Component]) -> None:
    for part in parts:
        # One of our own models can be given as a Hugging Face folder.
        for value in dict(part.options).values():
            if isinstance(value, Path) and (value / DESCRIPTION).is_file():
                read_verified(value)
        if part.spec.prepare:
            resolve(part.spec.prepare)(part.options)


def leaf_steps(step: Step, steps: Mapping[str, Step]) -> list[Step]:
    """The step itself or, for a vote or a choice, the steps that finally make it up."""
    members = (steps[name] for name in getattr(step.settings, "members", ()))
    return [leaf for member in members for leaf in leaf_steps(member, steps)] or [step]


def without_model(step: Step, steps: Mapping[str, Step]) -> list[str]:
    """The names of its leaves that are only files of predictions."""
    return [leaf.name for leaf in leaf_steps(step, steps) if not leaf.has_model]


def predict_splits(worker: Worker, folder: Path | None = None) -> Report:
    """A job: predict with the model in `folder`, or else with the job's only model."""
    from runexp.models.loading import open_model
    from runexp.training.progress import Stopped

    folder, world = folder or next(iter(worker.models.values())), worker.world
    model = open_model(folder, worker.registry, device=None)
    for name, split in worker.splits.items():
        predicted = list(takewhile(lambda _: not world.asked_to_stop(), model.stream(split)))
        if len(predicted) < len(split):
            raise Stopped
        worker.workspace.write_predictions({name: predicted})
    return {"texts_per_second": model.texts_per_second}
