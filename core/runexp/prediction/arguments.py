"""The `model` argument of a Python call: a path, a name on the hub, or a loaded model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runexp.errors import InputError
from runexp.evaluation.results import RECORD, read_record
from runexp.io.folders import splits_named_by
from runexp.models.loading import load
from runexp.models.predictor import Model
from runexp.records import SPLITS


def as_model(model: str | Path | Model, plugins: Iterable[str | Path], **options: Any) -> Model:
    """`options` are those of `load`, which a loaded model has had already."""
    if not isinstance(model, Model):
        return load(model, plugins=plugins, **options)
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"`{name}` cannot change a loaded model. Give it to runexp.load.")
    return model


def model_path(model: str | Path | Model) -> str | Path:
    """For work that reads the model's files, and so cannot honour what `load` was given."""
    if not isinstance(model, Model):
        return model
    given = {"threshold": model._threshold, "schema": model._schema}
    for name, value in (given | {"max_length": model._max_length}).items():
        if value is not None:
            raise InputError(
                f"the model was loaded with a `{name}`, which is not kept in its folder and would "
                f"be lost here. Load it without one, or give {model.path}."
            )
    assert model.path is not None
    return model.path


def training_files(step: Path) -> list[Path]:
    """The files and folders of the [data] table that the step in that folder ran on."""
    data = read_record(step).get("data", {}) if (step / RECORD).is_file() else {}
    files = [Path(file) for key in (*SPLITS, "corrections") for file in data.get(key, ())]
    in_corpus = Path(data["corpus"]).glob("*") if data.get("corpus") else ()
    return [*files, *(entry for entry in in_corpus if splits_named_by(entry.name))]
