"""The `model` argument of a Python call: a path, a name on the hub, or a loaded model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runexp.errors import InputError
from runexp.evaluation.results import RECORD, read_record
from runexp.io.folders import splits_named_by
from runexp.prediction.model import Model, load
from runexp.records import SPLITS


def as_model(model: str | Path | Model, plugins: Iterable[str | Path], **options: Any) -> Model:
    """Load the model with these options of `load`. A loaded model accepts none."""
    if not isinstance(model, Model):
        return load(model, plugins=plugins, **options)
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"`{name}` cannot change a loaded model. Give it to runexp.load.")
    return model


def model_path(model: str | Path | Model) -> str | Path:
    """The model's folder, for commands that read its files and so cannot apply overrides."""
    if not isinstance(model, Model):
        return model
    for name in model.overrides:
        raise InputError(
            f"the model was loaded with a `{name}`, which is not kept in its folder and would "
            f"be lost here. Load it without one, or give {model.path}."
        )
    assert model.path is not None
    return model.path


def training_files(step: Path) -> list[Path]:
    """The data files and folders of the step that is stored in the folder `step`."""
    data = read_record(step).get("data", {}) if (step / RECORD).is_file() else {}
    files = [Path(file) for key in (*SPLITS, "corrections") for file in data.get(key, ())]
    in_corpus = Path(data["corpus"]).glob("*") if data.get("corpus") else ()
    return [*files, *(entry for entry in in_corpus if splits_named_by(entry.name))]
