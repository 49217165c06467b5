"""[exports.NAME]: another step's model as a verified ONNX folder."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from pydantic import StrictBool

from runexp.api.components import StepName
from runexp.api.registry import Registry
from runexp.evaluation.results import METRICS, read_json
from runexp.execution.job import Worker, Workspace
from runexp.exporting import MAX_F1_LOSS, VERIFYING_RECORDS
from runexp.manifest.steps import Product, StepSettings
from runexp.models.folder import leaves
from runexp.models.rules import RuleModel
from runexp.records import Splits
from runexp.steps.base import Step
from runexp.steps.context import Report, StepContext
from runexp.steps.splits import Datasets, Split
from runexp.training.settings import Amount


class ExportSettings(StepSettings):
    """The keys of [exports.NAME]."""

    model: StepName
    """Name the run, model or ensemble to export."""
    int8: StrictBool = False
    """Quantise the encoder, which makes it about a quarter of the size."""
    max_f1_loss: Amount = MAX_F1_LOSS
    """The points of F1, out of 100, that int8 may lose before the step fails."""


def _export(
    settings: ExportSettings, source: Path, splits: Splits, workspace: Workspace, registry: Registry
) -> Report:
    from runexp.exporting.converting import export_model
    from runexp.models.loading import open_model

    split, target = next(name for name in splits if name != "test"), workspace.output / "model"
    predicted, comparison = export_model(
        *(source, target, registry, split, splits[split]),
        int8=settings.int8,
        max_f1_loss=settings.max_f1_loss,
    )
    predictions = {split: predicted}
    if test := splits.get("test"):
        predictions["test"] = list(open_model(target, registry, "cpu").stream(test))
    workspace.write_predictions(predictions)
    return {"export": comparison}


def export_in_worker(worker: Worker) -> Report:
    settings = ExportSettings(**worker.job.settings)
    source = worker.models[settings.model]
    report = _export(settings, source, worker.splits, worker.workspace, worker.registry)
    return report | {"hardware": worker.world.describe()}


class Export(Step):
    """Converts a model, and checks the result against it."""

    kind, section, order = "export", "exports", 90
    Settings = ExportSettings
    offers = ()
    consumes: ClassVar[Mapping[str, Product]] = {"model": "model"}
    takes_data = False
    predicts = ("train", *Step.predicts)
    dry_run = export_in_worker, {"max_f1_loss": 100}
    settings: ExportSettings

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        splits = datasets.splits(self)
        # Test is scored, but must not decide whether a model ships.
        if "dev" in splits:
            checked = {"dev": splits["dev"]}
        elif "train" in splits:
            checked = {"train": Split(splits["train"][:VERIFYING_RECORDS])}
        else:
            texts = (splits.get("unlabelled") or splits["test"]).texts
            checked = {"unlabelled": Split(texts[:VERIFYING_RECORDS])}
        return checked | ({"test": splits["test"]} if "test" in splits else {})

    def describe(self, datasets: Datasets) -> Iterator[str]:
        yield f"Exports {self.settings.model} to ONNX, and verifies it against the torch model."
        if self.settings.int8:
            yield f"It is int8, and fails if that loses more than {self.settings.max_f1_loss:g} F1."

    def compute(self, context: StepContext) -> Report:
        source, keys = context.needs[self.settings.model], ("labels", "nested", "single_label")
        registry, splits = context.datasets.manifest.registry, context.datasets.of(self).splits
        # Rules need no torch, and so no worker.
        if all(isinstance(model, RuleModel) for model in leaves(source.model, registry)):
            report = _export(self.settings, source.model, splits, context.workspace, registry)
        else:
            report = context.launch(export_in_worker, splits)
        return report | {key: source.record.get(key) for key in (*keys, "fitted_on")}

    def annotate(self, folder: Path, datasets: Datasets, record: Report, scores: Report) -> None:
        from runexp.exporting.card import write_card

        registry = datasets.manifest.registry
        # `clean` is None where the model was trained on the whole split, as `refit` is on dev.
        scores = {split: score for split, score in scores.items() if score.get("clean", True)}
        corpus = record["corpus"] | {"agreement": read_json(folder / METRICS).get("agreement")}
        write_card(folder / "model", registry, scores, record["export"], corpus)
