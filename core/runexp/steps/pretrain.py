"""[pretrain.NAME]: teach an encoder an objective on text without labels."""

from collections.abc import Collection, Iterator

from runexp.errors import InputError
from runexp.execution.job import Worker
from runexp.steps.context import Report, StepContext
from runexp.steps.splits import Dataset, Datasets, Split
from runexp.steps.training import TrainingStep, TrainingStepSettings, named, train
from runexp.training.settings import PretrainingSettings


class PretrainSettings(PretrainingSettings, TrainingStepSettings):
    """The keys of [pretrain.NAME]."""


def pretrain(worker: Worker) -> Report:
    return train(worker, PretrainSettings)


class Pretrain(TrainingStep):
    """Leaves an encoder for other steps to start from."""

    kind, section, order = "pretrain", "pretrain", 10
    Settings = PretrainSettings
    offers, predicts = ("encoder",), ()
    dry_run = pretrain, {"steps": 0}
    settings: PretrainSettings

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        corpus, splits = datasets.corpus(self), datasets.splits(self)
        if "train" not in splits and corpus.raw_split is None:
            raise InputError(f"it has no train or unlabelled text in {corpus.name}.")
        names = {"train": "train", "dev": "dev", corpus.raw_split: "unlabelled"}
        return {names[name]: split.texts for name, split in splits.items() if name in names}

    def reads(self, dataset: Dataset) -> Collection[str]:
        return ("train", "dev", "unlabelled")

    def describe_task(self, datasets: Datasets) -> Iterator[str]:
        objective, raw = self.settings.objective, datasets.corpus(self).raw_split
        yield f"Objective: {named(objective)}. {objective.spec.summary}."
        yield f"It learns from the train{f' and {raw}' if raw else ''} text, without labels."

    def compute(self, context: StepContext) -> Report:
        return context.launch(pretrain, context.datasets.of(self).splits)
