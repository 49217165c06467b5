"""The description in a model folder, `runexp.json`: all that is not weights or vocabulary."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from runexp import hub
from runexp.api.components import Component, EncoderChoice, HeadChoice, validate, walk
from runexp.api.registry import Registry
from runexp.api.specs import Options, resolve
from runexp.atomic import write_json
from runexp.data.relabelling import Relabelling
from runexp.ensemble.voting import Vote
from runexp.errors import InputError
from runexp.models.calibration import Calibration
from runexp.models.integrity import (
    DESCRIPTION,
    FORMAT,
    copy_files,
    digest_model,
    read_verified,
    saved_files,
)
from runexp.records import Task
from runexp.text.decoders import Decoder
from runexp.text.normalising import Normalisation
from runexp.text.positions import PositionRule
from runexp.text.windows import TextRule


class _Described(Options):
    """Any model's spans are renamed and dropped last of all."""

    rename: dict[str, str] = Field(default_factory=dict)
    drop: tuple[str, ...] = ()

    @property
    def relabelling(self) -> Relabelling:
        return Relabelling(self.rename, self.drop)


class SingleModel(_Described):
    """An encoder and its head, with the rules by which they read a text."""

    runtime: Literal["torch", "onnx"] = "torch"
    encoder: EncoderChoice
    # None after pretraining, which leaves an encoder alone.
    head: HeadChoice | None = None
    task: Task | None = None
    labels: tuple[str, ...] = ()
    # What a head that gives relations looks for, as a `Schema`.
    asks: dict[str, Any] = Field(default_factory=dict)
    nested: bool = False
    positions: PositionRule
    normalise: tuple[Normalisation, ...] = ()
    max_length: int | None = None
    calibration: Calibration | None = None
    # Whether its weights are those of a Hugging Face token classifier.
    published: bool = False

    def is_published(self, folder: Path) -> bool:
        """Whether the folder is still as that was published, and not as runexp saves it."""
        return self.published and not (folder / DESCRIPTION).exists()

    @property
    def rule(self) -> TextRule:
        return TextRule(self.positions, self.normalise)

    @property
    def single_label(self) -> bool:
        """Whether it gives each text exactly one class."""
        return self.task == "classes" and not self.nested

    def decoder(self) -> Decoder:
        assert self.head is not None
        decoder = resolve(self.head.spec.decoder)(self.head.options, self.labels, self.nested)
        if self.asks:
            decoder.schema = self.asks
        return decoder


class VotedModel(_Described):
    """Its members are the model folders `members/0`, `members/1` and so on."""

    runtime: Literal["vote"] = "vote"
    weights: tuple[float, ...]
    threshold: float
    hard: bool
    nested: bool
    trim: bool = False

    @property
    def vote(self) -> Vote:
        return Vote(self.weights, self.threshold, self.hard, self.nested, self.trim)


class RuleModel(_Described):
    """Patterns, and the entries of the file `lexicon.json`."""

    runtime: Literal["rules"] = "rules"
    labels: tuple[str, ...]
    patterns: dict[str, tuple[str, ...]]
    ignore_case: bool
    positions: PositionRule


class NoModel(_Described):
    """Stands in a vote for a step that has only files of predictions."""

    runtime: Literal["predictions"] = "predictions"
    step: str
    # A digest of each split's records.
    predictions: dict[str, str]


Description = SingleModel | VotedModel | RuleModel | NoModel
_RUNTIMES: dict[str, type[Description]] = {
    "vote": VotedModel,
    "rules": RuleModel,
    "predictions": NoModel,
}


def member_folder(folder: Path, index: int) -> Path:
    return folder / "members" / str(index)


def write_description(folder: Path, model: Description) -> None:
    """Call this last: it records a digest of each of the model's files, and of its members'."""
    used = [value.plugin for _, value in walk(model) if isinstance(value, Component)]
    plugins = [
        {"kind": plugin.spec.kind, "name": plugin.spec.name, "package": Path(plugin.package).name}
        for plugin in used
    ]
    content = {"format": FORMAT, **model.model_dump(mode="json"), "plugins": plugins}
    write_json(folder / DESCRIPTION, content | {"files": digest_model(folder)})


def describe_published(folder: Path, registry: Registry) -> SingleModel:
    """The description of a Hugging Face model, from the first head that knows its kind."""
    source = hub.name_of(folder) or folder.resolve()
    for reader in filter(None, (getattr(p.spec, "published", None) for p in registry.plugins)):
        if table := resolve(reader)(source):
            return validate(SingleModel, {"task": "spans", "published": True} | table, registry)
    raise InputError(
        f"the model {str(source).partition('@')[0]} is not a token classifier, so it finds no "
        "spans. To train on it, give it as a run's `encoder`. If runexp saved it, it is damaged or "
        f"incomplete: {DESCRIPTION} is missing."
    )


def read_description(folder: Path, registry: Registry) -> Description:
    """The description of a model whose files are as they were saved."""
    file = folder / DESCRIPTION
    if not file.exists() and (folder / hub.CONFIG).is_file():
        return describe_published(folder, registry)
    content = read_verified(folder)
    del content["format"], content["files"]
    for plugin in content.pop("plugins"):
        _require(plugin, folder, registry)
    try:
        model = _RUNTIMES.get(str(content.get("runtime")), SingleModel)
        description = validate(model, content, registry)
    except ValidationError as invalid:
        causes = " ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise InputError(f"{file}: {causes}") from invalid
    if model is SingleModel and description.head and description.task is None:
        return description.model_copy(update={"task": description.decoder().task})
    return description


def leaves(folder: Path, registry: Registry) -> Iterator[SingleModel | RuleModel]:
    """The model, or those that vote in it. One that cannot predict is refused."""
    model = require_predictor(read_description(folder, registry), folder)
    if isinstance(model, VotedModel):
        for index in range(len(model.weights)):
            yield from leaves(member_folder(folder, index), registry)
    else:
        yield model


def traits(folder: Path, registry: Registry) -> dict[str, Any]:
    """What a vote must know of a model: its `labels`, `nested` and `single_label`."""
    model = read_description(folder, registry)
    if isinstance(model, NoModel):
        require_predictor(model, folder)
    labels = getattr(model, "labels", ())
    nested, single_label = getattr(model, "nested", False), getattr(model, "single_label", False)
    if isinstance(model, VotedModel):
        members = [traits(member_folder(folder, at), registry) for at in range(len(model.weights))]
        labels = [label for member in members for label in member["labels"]]
        single_label = not nested and all(member["single_label"] for member in members)
    single_label = single_label and not model.drop
    labels = model.relabelling.labels(labels)
    return {"labels": labels, "nested": nested, "single_label": single_label}


def require_predictor(model: Description, folder: Path) -> SingleModel | VotedModel | RuleModel:
    if isinstance(model, NoModel):
        raise InputError(
            f"{folder}: {model.step} is files of predictions, with no model for other texts. "
            "Use a step, or a vote, without it."
        )
    if isinstance(model, SingleModel) and model.head is None:
        raise InputError(
            f"{folder} is a pretrained encoder, with no head to predict with. "
            "Give a run that names it as `init`."
        )
    return model


def copy_model(source: Path, target: Path, registry: Registry) -> None:
    """The copy has today's format, and no card, whose scores would be those of other data."""
    model = read_description(source, registry)
    copy_files(source, target, saved_files(source))
    for index in range(len(model.weights)) if isinstance(model, VotedModel) else ():
        copy_model(member_folder(source, index), member_folder(target, index), registry)
    write_description(target, model)


def _require(plugin: dict[str, Any], folder: Path, registry: Registry) -> None:
    kind, name, package = plugin["kind"], plugin["name"], plugin["package"]
    if name in registry.names(kind):
        return
    if package.endswith(".py"):
        remedy = f"It came from the file {package}: name that file with --plugins."
    else:
        remedy = f"Install the package {package}."
    broken = [f" {key} failed to load ({why})." for key, why in registry.failures.items()]
    raise InputError(f'{folder} needs the {kind} "{name}". {remedy}{"".join(broken)}')
