"""What a step is given while it is computed: its data, earlier results, and a way to run jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runexp.ensemble.members import Member
from runexp.evaluation.results import METRICS, SPLITS, read_json
from runexp.execution.executor import Executor
from runexp.execution.interruption import Interruption
from runexp.execution.job import Job, Placement, Worker, Workspace
from runexp.io.native import read_native
from runexp.manifest.steps import DeclaredStep
from runexp.models.vote import abstention
from runexp.records import Example, Splits
from runexp.steps.splits import Datasets

# What a step adds to run.json. Under "metrics", it adds to metrics.json.
Report = dict[str, Any]
# A module's function that every rank of a job calls.
JobFunction = Callable[[Worker], Report]


@dataclass(frozen=True)
class Stored:
    """A step's entry in the store, and its file of predictions for each split."""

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
        declared = {key: self.record.get(key) for key in ("labels", "nested", "single_label")}
        examples = self.predicted(split) if split else ()
        return Member(name, examples, **declared, abstains=abstention(self.model))


@dataclass(frozen=True)
class Resources:
    """Where jobs run, and what stops them."""

    executor: Executor
    placement: Placement
    stop: Interruption
    # As `time.time` counts: when training stops with a checkpoint, if it has not ended.
    train_until: float | None = None

    @property
    def one_process(self) -> "Resources":
        return replace(self, placement=replace(self.placement, nproc=1, nnodes=1))


@dataclass(frozen=True)
class StepContext:
    """What `Step.compute` and `Step.predict` work with."""

    step: DeclaredStep
    datasets: Datasets
    # The results of the steps that it needs, by name.
    needs: Mapping[str, Stored]
    # The step writes its model to `output / "model"`, and predictions by `write_predictions`.
    workspace: Workspace
    resources: Resources
    # Whether the notes of its jobs stay out of the terminal.
    quiet: bool = False

    def launch(
        self, function: JobFunction, splits: Splits, models: Mapping[str, Path] | None = None
    ) -> Report:
        """Call `function` in worker processes, and return the first rank's report.

        Its `Worker` has the step's settings, `splits` and `models`. By default, those are the
        models of the steps that this one loads.
        """
        if models is None:
            models = {name: self.needs[name].model for name in loaded_steps(self.step)}
        job, resources = make_job(self.step, self.datasets, function, models), self.resources
        job = replace(job, train_until=resources.train_until, quiet=self.quiet)
        self.workspace.lay_out(job, splits)
        return resources.executor.run(self.workspace, resources.placement, resources.stop)


def loaded_steps(step: DeclaredStep) -> list[str]:
    """The steps whose models it needs, and not only their predictions."""
    return list(dict.fromkeys(name for name, use in step.uses if use != "predictions"))


def make_job(
    step: DeclaredStep, datasets: Datasets, function: JobFunction, models: Mapping[str, Path]
) -> Job:
    manifest = datasets.manifest
    return Job(
        experiment=manifest.name,
        step=step.name,
        function=f"{function.__module__}:{function.__qualname__}",
        settings=datasets.settings(step).model_dump(mode="json"),
        plugin_files=list(map(str, manifest.plugin_files)),
        upstream={name: str(folder.resolve()) for name, folder in models.items()},
        corpus=datasets.corpus(step).name,
        trackers=[tracker.to_json() for tracker in manifest.trackers],
    )
