"""[models.NAME] with `from`: a model that is already trained, here or on the hub."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from runexp import hub
from runexp.api.registry import Registry
from runexp.data.relabelling import Relabelling
from runexp.errors import InputError, RunError
from runexp.execution.job import Worker
from runexp.manifest.inheritance import Layer, Problem, flatten
from runexp.manifest.layers import Table
from runexp.manifest.steps import Kinds
from runexp.models.description import write_description
from runexp.models.finding import find_model
from runexp.models.folder import copy_model, metadata, read_description
from runexp.models.integrity import DESCRIPTION, read_verified
from runexp.models.neural import SingleModel
from runexp.models.vote import VotedModel, member_folder
from runexp.paths import locate_or_name
from runexp.steps.base import predict_splits
from runexp.steps.context import Report, StepContext
from runexp.steps.model import GivenModel
from runexp.steps.seen_texts import SeenTexts, read_seen_texts
from runexp.steps.splits import Dataset, Datasets


class SavedModel(GivenModel):
    """Copies the model into the store, and predicts with it."""

    chosen_by = ("from",)
    has_unknown_data = True

    @property
    def _source(self) -> str | Path:
        return getattr(self.settings, "from")

    def _folder(self, registry: Registry, whole: bool = True) -> Path:
        return _find(self._source, registry, whole)

    @property
    def version(self) -> int:  # type: ignore[override]
        """Version 2 changed how a published tagger reads words, and no other model."""
        source = self._source
        folder = source if isinstance(source, Path) else self._folder(Registry(), whole=False)
        models = [read_verified(file.parent) for file in folder.rglob(DESCRIPTION)]
        return 1 if models and not any(model.get("published") for model in models) else 2

    @classmethod
    def inherited_config(
        cls, tree: Table, name: str, kinds: Kinds, registry: Registry
    ) -> list[Layer]:
        place, source = ("models", name, "from"), flatten(cls.layers(tree, name, kinds, registry))
        try:
            folder = _find(locate_or_name(source["from"]), registry, whole=False)
            return [Layer(place, _starting_keys(folder, registry))]
        except (InputError, RunError, ValueError) as error:
            raise Problem(place, str(error)) from error

    def resolved_defaults(self, dataset: Dataset) -> dict[str, Any]:
        if isinstance(self._source, Path):
            return {}
        return {"commit": hub.name_of(self._folder(Registry(), whole=False))}

    def source_labels(self, datasets: Datasets) -> Collection[str]:
        registry = datasets.manifest.registry
        return datasets.shared(
            (self, "labels"), lambda: metadata(self._folder(registry, False), registry)["labels"]
        )

    def earlier_texts(self, datasets: Datasets) -> SeenTexts:
        registry = datasets.manifest.registry
        return datasets.shared(
            (self, "seen"), lambda: read_seen_texts(self._folder(registry, False), registry)
        )

    def describe(self, datasets: Datasets) -> Iterator[str]:
        yield f"The model {self._source}, as it is."
        yield from super().describe(datasets)

    def prepare(self, datasets: Datasets) -> None:
        self._folder(datasets.manifest.registry)

    def compute(self, context: StepContext) -> Report:
        registry, splits = context.datasets.manifest.registry, context.datasets.of(self).splits
        report = context.launch(copy_and_predict, splits, {"from": self._folder(registry)})
        return report | metadata(context.workspace.output / "model", registry)


def copy_and_predict(worker: Worker) -> Report:
    source, target = worker.models["from"], worker.workspace.output / "model"
    description, keys = read_description(source, worker.registry), worker.job.settings
    if isinstance(description, SingleModel) and description.is_published(source):
        from runexp.models.network import read_network

        read_network(description, source).save(target)
    else:
        copy_model(source, target, worker.registry)
    both = description.relabelling.then(Relabelling.of(keys["rename"], keys["drop"]))
    write_description(target, description.model_copy(update=both._asdict()))
    return predict_splits(worker, target)


def _find(source: str | Path, registry: Registry, whole: bool) -> Path:
    if isinstance(source, str) and Path(source).exists():
        raise InputError(
            f"{source} is in the current folder, but a path is relative to the manifest. Mend it."
        )
    return find_model(source, registry, whole=whole)


def _starting_keys(folder: Path, registry: Registry) -> Table:
    """The keys that a run takes from the model that it starts from."""
    model = read_description(folder, registry)
    if isinstance(model, VotedModel):
        raise InputError(
            f"it is a vote, which no run can start from. Give one member, such as "
            f"{member_folder(folder, 0)}."
        )
    if not isinstance(model, SingleModel) or model.runtime != "torch":
        raise InputError("it has no weights that can be trained on. Give a run's own folder.")
    encoder = model.encoder if model.is_published(folder) else model.encoder.continued(folder)
    keys = {"encoder": encoder, "head": model.head and model.head.continued(folder)}
    tables = {key: part.to_json() for key, part in keys.items() if part}
    return tables | {"positions": model.positions, "normalise": [*model.normalise]}
