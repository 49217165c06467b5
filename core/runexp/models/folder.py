"""Reading and copying a model folder of any kind."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from runexp import hub
from runexp.api.components import validate
from runexp.api.registry import Registry
from runexp.api.specs import PROJECT, resolve
from runexp.errors import InputError
from runexp.models.description import Description, write_description
from runexp.models.integrity import DESCRIPTION, copy_files, read_verified, saved_files
from runexp.models.llm import LanguageModel
from runexp.models.neural import SingleModel
from runexp.models.rules import RuleModel
from runexp.models.vote import VotedModel


class NoModel(Description):
    """A placeholder for a vote's member that has only files of predictions."""

    runtime: Literal["predictions"] = "predictions"
    step: str
    # A digest of each split's records.
    predictions: dict[str, str]


# Every kind of model, by its `runtime`. "torch" and "onnx" are a `SingleModel`, the default.
_KINDS: dict[str, type[Description]] = {
    "vote": VotedModel,
    "rules": RuleModel,
    "llm": LanguageModel,
    "predictions": NoModel,
}


def describe_published(folder: Path, registry: Registry) -> SingleModel:
    """Describe a Hugging Face model, using the first head plugin that recognises it."""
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
    """Read a model's description, after checking its files' digests and its plugins."""
    file = folder / DESCRIPTION
    if not file.exists() and (folder / hub.CONFIG).is_file():
        return describe_published(folder, registry)
    content = read_verified(folder)
    del content["format"], content["files"]
    plugins = content.pop("plugins")
    built_in = {(p["kind"], p["name"]) for p in plugins if p["package"] == PROJECT}
    registry = registry.without_overrides(built_in)
    for plugin in plugins:
        _require_plugin(plugin, folder, registry)
    try:
        kind = _KINDS.get(str(content.get("runtime")), SingleModel)
        description = validate(kind, content, registry)
    except ValidationError as invalid:
        causes = " ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise InputError(f"{file}: {causes}") from invalid
    if isinstance(description, SingleModel) and description.head and description.task is None:
        return description.model_copy(update={"task": description.decoder().task})
    return description


def leaves(folder: Path, registry: Registry) -> Iterator[Description]:
    """The model itself or, for a vote, its members at any depth. All must be able to predict."""
    model = require_predictor(read_description(folder, registry), folder)
    if not (members := model.member_folders(folder)):
        yield model
    for member in members:
        yield from leaves(member, registry)


def metadata(folder: Path, registry: Registry) -> dict[str, Any]:
    """A model's `labels`, `nested` and `single_label`, without loading its weights."""
    model = read_description(folder, registry)
    if isinstance(model, NoModel):
        require_predictor(model, folder)
    labels = getattr(model, "labels", ())
    nested, single_label = getattr(model, "nested", False), getattr(model, "single_label", False)
    if members := [metadata(member, registry) for member in model.member_folders(folder)]:
        labels = [label for member in members for label in member["labels"]]
        single_label = not nested and all(member["single_label"] for member in members)
    single_label = single_label and not model.drop
    labels = model.relabelling.labels(labels)
    return {"labels": labels, "nested": nested, "single_label": single_label}


def require_predictor(model: Description, folder: Path) -> Description:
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
    """Copy in the current format. The card is left out, as its scores are for other data."""
    model = read_description(source, registry)
    copy_files(source, target, saved_files(source))
    for member in model.member_folders(Path()):
        copy_model(source / member, target / member, registry)
    write_description(target, model)


def _require_plugin(plugin: dict[str, Any], folder: Path, registry: Registry) -> None:
    kind, name, package = plugin["kind"], plugin["name"], plugin["package"]
    # A built-in plugin does not stand in for an outside one of the same name.
    was_built_in = package == PROJECT
    if name in registry.names(kind) and registry.get(kind, name).is_built_in == was_built_in:
        return
    if package.endswith(".py"):
        remedy = f"It came from the file {package}: name that file with --plugins."
    else:
        remedy = f"Install the package {package}."
    broken = [f" {key} failed to load ({why})." for key, why in registry.failures.items()]
    raise InputError(f'{folder} needs the {kind} "{name}". {remedy}{"".join(broken)}')
