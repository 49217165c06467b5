"""Opening a model folder of any kind."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp.api.registry import Registry
from runexp.data.relabelling import Relabelling
from runexp.ensemble.members import Member
from runexp.ensemble.voting import Vote
from runexp.errors import InputError, explain_missing_dependency, suggest
from runexp.models.calibration import check_threshold
from runexp.models.finding import find_model
from runexp.models.folder import (
    RuleModel,
    SingleModel,
    VotedModel,
    member_folder,
    read_description,
    require_predictor,
)
from runexp.models.predictor import Model
from runexp.models.rules import Rules
from runexp.records import Example
from runexp.text.schemas import Schema, parse_schema

SHORTEST_WINDOW = 4
PRECISIONS = ("fp32", "bf16", "fp16")


class Ensemble(Model):
    """Several models that vote."""

    def __init__(self, vote: Vote, members: Sequence[Model]) -> None:
        self._vote, self._members = vote, members
        self.labels = sorted({label for member in members for label in member.labels})
        kinds = {member._finds for member in members}
        self._nested = vote.nested
        # It gives classes only if all of its members do.
        self._finds = next(kind for kind in ("relations", "entities", "classes") if kind in kinds)

    def _asking(self, schema: Schema) -> "Ensemble":
        members = []
        for index, member in enumerate(self._members):
            try:
                members.append(member._asking(schema))
            except InputError as error:
                raise InputError(f"{member_folder(Path(), index)} of the vote: {error}") from error
        return Ensemble(replace(self._vote, nested=True), members)

    def _label(self, examples: Sequence[Example]) -> list[Example]:
        members = [
            Member(f"member {index}", member._label(examples), tuple(member.labels))
            for index, member in enumerate(self._members)
        ]
        return self._vote.combine(members, warn=False)


class Relabelled(Model):
    """A model whose spans are renamed, or dropped."""

    def __init__(self, model: Model, change: Relabelling) -> None:
        self._model, self._change = model, change
        self.labels = change.labels(model.labels)
        self._finds, self._nested = model._finds, model._nested
        self._score_floor = model._score_floor

    def _asking(self, schema: Schema) -> Model:
        # A schema names its own labels.
        return self._model._asking(schema)

    def _label(self, examples: Sequence[Example]) -> list[Example]:
        return list(map(self._change.apply, self._model._label(examples)))


@explain_missing_dependency()
def load(
    model: str | Path,
    *,
    device: str | None = None,
    plugins: Iterable[str | Path] = (),
    schema: Any = None,
    max_length: int | None = None,
    threshold: float | None = None,
    precision: str = "fp32",
) -> Model:
    """Open a step's folder, an export or a Hugging Face token classifier, here or on the hub.

    `device` is a torch device. A torch model takes any GPU by default, and an export the CPU.
    `plugins` names the local .py files whose plugins the model uses: code is never run just
    because a model asks for it. `schema` and `threshold` are as for `Model.predict`, and hold for
    every call. `max_length` is the most tokens in a window, in place of the model's own.
    A `precision` of "bf16" or "fp16" makes a torch model faster on hardware that has it.

    A pickle of the model holds its weights, so it works where the folder is not.
    """
    check_threshold(threshold)
    if precision not in PRECISIONS:
        raise InputError(f"the precision is {precision!r}. {suggest(str(precision), PRECISIONS)}")
    if max_length is not None and (type(max_length) is not int or max_length < SHORTEST_WINDOW):
        raise InputError(f"max_length is {max_length!r}. Give {SHORTEST_WINDOW} tokens or more.")
    asked, registry = None if schema is None else parse_schema(schema), Registry(map(Path, plugins))
    folder = find_model(model, registry)
    opened = open_model(folder, registry, device, max_length, precision)
    opened = opened if asked is None else opened._asking(asked)
    check_threshold(threshold, opened._score_floor)
    opened._threshold, opened._plugin_files = threshold, registry.files
    opened.path, opened._max_length, opened._schema = folder.resolve(), max_length, schema
    return opened


def open_model(
    folder: Path,
    registry: Registry,
    device: str | None,
    max_length: int | None = None,
    precision: str = "fp32",
) -> Model:
    description = require_predictor(read_description(folder, registry), folder)
    model: Model
    if isinstance(description, VotedModel):
        members = (member_folder(folder, index) for index in range(len(description.weights)))
        opened = [open_model(member, registry, device, max_length, precision) for member in members]
        model = Ensemble(description.vote, opened)
    elif isinstance(description, RuleModel):
        model = Rules(description, folder)
    else:
        window = {"max_length": max_length or description.max_length}
        model = _open_single(description.model_copy(update=window), folder, device, precision)
    return Relabelled(model, description.relabelling) if any(description.relabelling) else model


def _open_single(
    description: SingleModel, folder: Path, device: str | None, precision: str
) -> Model:
    if description.runtime == "onnx":
        if precision != "fp32":
            raise InputError(f"{folder} is an export, whose precision is fixed. Leave that out.")
        from runexp.models.onnx_runtime import open_exported

        return open_exported(description, folder, device)
    from runexp.models.network import open_predictor

    return open_predictor(description, folder, device, precision)
