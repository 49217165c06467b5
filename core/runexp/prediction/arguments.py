"""The `model` argument of a Python call: a path, a name on the hub, or a loaded model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runexp.errors import InputError
from runexp.evaluation.results import RECORD, read_json, read_record
from runexp.io.documents import are_documents
from runexp.io.folders import splits_named_by
from runexp.io.native import read_native
from runexp.models.integrity import DESCRIPTION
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


def reads_documents(model: Model) -> bool:
    """Whether the model was trained on documents, so that a .txt file is one text to it.

    A vote goes by most of its members. If the model does not say, its step's gold does.
    """
    if model.path is None:
        return False
    described = map(read_json, model.path.glob(f"**/{DESCRIPTION}"))
    if said := [flag for entry in described if (flag := entry.get("documents")) is not None]:
        return 2 * sum(said) >= len(said)
    gold = sorted(model.path.parent.glob("gold/*.jsonl")) if model.path.name == "model" else []
    return any(are_documents(read_native(file)) for file in gold[:1])


def training_files(step: Path) -> list[Path]:
    """The data files and folders of the step that is stored in the folder `step`."""
    data = read_record(step).get("data", {}) if (step / RECORD).is_file() else {}
    files = [Path(file) for key in (*SPLITS, "corrections") for file in data.get(key, ())]
    in_corpus = Path(data["corpus"]).glob("*") if data.get("corpus") else ()
    return [*files, *(entry for entry in in_corpus if splits_named_by(entry.name))]
