"""`open_model`: from a model folder of any kind to its `Predictor`."""

from collections.abc import Sequence
from pathlib import Path

from runexp.api.registry import Registry
from runexp.data.relabelling import Relabelling
from runexp.errors import InputError
from runexp.models.base import Predictor
from runexp.models.folder import read_description, require_predictor
from runexp.models.neural import SingleModel
from runexp.records import Example
from runexp.text.schemas import Schema


def open_model(
    folder: Path,
    registry: Registry,
    device: str | None,
    max_length: int | None = None,
    precision: str = "fp32",
) -> Predictor:
    """`device`, `max_length` and `precision` apply to neural models, also inside a vote."""
    description = require_predictor(read_description(folder, registry), folder)
    if isinstance(description, SingleModel):
        window = {"max_length": max_length or description.max_length}
        model = _open_neural(description.model_copy(update=window), folder, device, precision)
    else:
        folders = description.member_folders(folder)
        members = [open_model(f, registry, device, max_length, precision) for f in folders]
        model = description.open(folder, members)
    return _Relabelled(model, description.relabelling) if any(description.relabelling) else model


def _open_neural(
    description: SingleModel, folder: Path, device: str | None, precision: str
) -> Predictor:
    """Import only the runtime that the model needs, so that an export works without torch."""
    if description.runtime == "onnx":
        if precision != "fp32":
            raise InputError(f"{folder} is an export, whose precision is fixed. Leave that out.")
        from runexp.models.onnx_runtime import open_exported

        return open_exported(description, folder, device)
    from runexp.models.network import open_predictor

    return open_predictor(description, folder, device, precision)


class _Relabelled(Predictor):
    """Renames or drops the labels that another predictor gives."""

    def __init__(self, model: Predictor, relabelling: Relabelling) -> None:
        self._model, self._relabelling = model, relabelling
        self.labels = relabelling.labels(model.labels)
        self.output_kind, self.nested = model.output_kind, model.nested
        self.score_floor, self.is_remote = model.score_floor, model.is_remote
        self.is_light = model.is_light

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        return list(map(self._relabelling.apply, self._model.predict_batch(examples)))

    def cap_unfamiliar(self, examples: Sequence[Example]) -> Sequence[Example]:
        return self._model.cap_unfamiliar(examples)

    def with_schema(self, schema: Schema) -> Predictor:
        # The user chose the schema's labels, so they are not renamed.
        return self._model.with_schema(schema)
