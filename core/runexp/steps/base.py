"""What the pipeline asks of a step. A kind overrides what its defaults get wrong."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

from runexp.api.components import Component, KeyPath, walk
from runexp.api.specs import resolve
from runexp.ensemble.members import Member
from runexp.evaluation.results import METRICS, SPLITS, Result, read_json
from runexp.execution.job import Worker, Workspace
from runexp.io.native import read_native
from runexp.manifest.steps import DeclaredStep
from runexp.models.integrity import DESCRIPTION, read_verified
from runexp.records import Example, Splits
from runexp.steps.splits import Dataset, Datasets, Split
from runexp.text.normalising import Normalisation

# What a step adds to run.json. Under "metrics", it adds to metrics.json.
Report = dict[str, Any]


@dataclass(frozen=True)
class Stored:
    """What the store has of a step: its entry, and a file for each split that is predicted."""

    folder: Path
    record: dict[str, Any]
    predictions: dict[str, Path]

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def metrics(self) -> Report:
        """What the step reported for metrics.json when it was computed."""
        content = read_json(self.folder / METRICS)
        return {key: value for key, value in content.items() if key not in SPLITS}

    def predicted(self, split: str) -> list[Example]:
        return read_native(self.predictions[split])

    def member(self, name: str, split: str | None) -> Member:
        """The step as a member of a vote on that split, or on no records."""
        traits = (self.record.get(key) for key in ("labels", "nested", "single_label"))
        return Member(name, self.predicted(split) if split else (), *traits)


@dataclass(frozen=True)
class Work:
    """What a step has at hand while it is computed."""

    datasets: Datasets
    needs: Mapping[str, Stored]
    # It writes its model to `output / "model"`, and its predictions by `write_predictions`.
    workspace: Workspace
    # Has every rank call a class method with a `Worker` that holds those splits and models.
    launch: Callable[[Callable[[Worker], Report], Splits, Mapping[str, Path]], Report]


class Step(DeclaredStep, ABC):
    """One unit of a manifest's work, whose result is stored and reused."""

    # Raise it whenever a change to the core alters this kind's results.
    version: ClassVar[int] = 1
    # Kinds are listed, and run, from the lowest.
    order: ClassVar[int] = 50
    # Whether it learns from the labels of its train split, which the leak guard must know.
    learns_labels: ClassVar[bool] = False
    # Whether its jobs get all the processes and machines, and not just one.
    distributed: ClassVar[bool] = False
    # For a kind that has `work`: the settings under which that is quick, for the dry run.
    dry_run: ClassVar[Mapping[str, Any] | None] = None

    @abstractmethod
    def splits(self, datasets: Datasets) -> dict[str, Split]:
        """The records that it sees. Each split but train is scored, if it is labelled."""

    @abstractmethod
    def describe(self, datasets: Datasets) -> Iterable[str]:
        """Its lines in `runexp plan`."""

    def reads(self, dataset: Dataset) -> Collection[str]:
        """The splits that decide its model, present or not. Any other is only predicted."""
        return ("train", "dev")

    def predicts(self, dataset: Dataset) -> list[str]:
        return [name for name in dataset.splits if name != "train"]

    def settled(self, dataset: Dataset) -> dict[str, Any]:
        """Keys that the manifest leaves out, with the values that the data gives them.

        They enter its fingerprint and its jobs' settings. Leave a key out while its value is what
        earlier releases chose, so that their results stay valid.
        """
        return {}

    def complete(self, dataset: Dataset) -> Any:
        """Its settings, with those that are settled."""
        return self.settings.model_copy(update=self.settled(dataset))

    @property
    def normalise(self) -> tuple[Normalisation, ...]:
        """The rules under which two texts are the same to it."""
        return ()

    @property
    def has_unknown_data(self) -> bool:
        """Whether it learnt from data that the leak guard cannot see."""
        return False

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        """Those that it will be able to give."""
        return datasets.labels(self)

    def without_model(self, steps: Mapping[str, "Step"]) -> list[str]:
        """The steps in its model that have only predictions, so that it cannot read other texts."""
        return []

    def relation_voters(self, steps: Mapping[str, "Step"]) -> dict[str, bool]:
        """For each known model behind its predictions, whether it can give relations."""
        return {}

    def components(self) -> list[tuple[KeyPath, Component]]:
        return [(place, part) for place, part in walk(self.settings) if isinstance(part, Component)]

    def to_prepare(self) -> list[Component]:
        """The plugins that may have something to download or check first."""
        return [part for _, part in self.components()]

    def prepare(self, datasets: Datasets) -> None:
        """Download what it needs, before any step is computed."""
        for part in self.to_prepare():
            # One of our own models can be given as a Hugging Face folder.
            for value in dict(part.options).values():
                if isinstance(value, Path) and (value / DESCRIPTION).is_file():
                    read_verified(value)
            if part.spec.prepare:
                resolve(part.spec.prepare)(part.options)

    def check(self, datasets: Datasets) -> None:
        """Raise InputError, or warn, about what its data shows before any step runs."""

    def compute(self, work: Work) -> Report:
        """Write its model, and any predictions that come cheaply with it."""
        return work.launch(
            self.work, self.inputs(work), {n: work.needs[n].model for n in self.loads}
        )

    @property
    def loads(self) -> list[str]:
        """The steps whose model folders its jobs are given."""
        return list(dict.fromkeys(name for name, use in self.uses if use != "predictions"))

    def inputs(self, work: Work) -> Splits:
        """The records that `work` is given."""
        return work.datasets.of(self).splits

    @classmethod
    def work(cls, worker: Worker) -> Report:
        """What the default `compute` has each rank do."""
        raise NotImplementedError(f"{cls.__name__} needs `compute` or `work`")

    def predict(self, work: Work, model: Path, splits: Splits) -> None:
        """Write the predictions of its stored model for these splits."""
        work.launch(predict_splits, splits, {self.name: model})

    def metrics(self, datasets: Datasets, stored: Stored, needs: Mapping[str, Result]) -> Report:
        """What to put in metrics.json each time that it is scored."""
        return {}

    def annotate(self, folder: Path, datasets: Datasets, record: Report, scores: Report) -> None:
        """Add to the step's folder the files that depend on its scores."""


def predict_splits(worker: Worker, folder: Path | None = None) -> Report:
    """With that model, or else the job's only one."""
    from runexp.models.loading import open_model
    from runexp.training.world import Stopped

    folder, world = folder or next(iter(worker.models.values())), worker.world
    model = open_model(folder, worker.registry, device=None)
    for name, split in worker.splits.items():
        predicted = list(takewhile(lambda _: not world.asked_to_stop(), model.stream(split)))
        if len(predicted) < len(split):
            raise Stopped
        worker.workspace.write_predictions({name: predicted})
    return {}
