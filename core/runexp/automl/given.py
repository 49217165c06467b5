"""Models that a user already has, as further candidates for `auto`."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from runexp.automl.state import Entry
from runexp.errors import InputError
from runexp.manifest.layers import Table, read_manifest
from runexp.prediction.arguments import model_path
from runexp.prediction.model import Model
from runexp.steps import load_manifest

Given = Iterable[str | Path | Model] | Mapping[str, Mapping[str, Any]]


def given_models(models: Given, taken: Collection[str], folder: Path) -> list[Entry]:
    """Each is a model, or a TOML file of [models.NAME] tables. A dict holds such tables.

    A model inside `folder` is refused, since the search may replace it.
    """
    if isinstance(models, Mapping):
        tables = dict(models)
    else:
        tables = {}
        for model in [models] if isinstance(models, str | Path | Model) else models:
            for name, table in _tables(model).items():
                while name in tables:
                    name += "_"
                tables[name] = table
    entries, steps = [], load_manifest({"models": tables}).steps if tables else {}
    for name, step in steps.items():
        if not step.has_model:
            raise InputError(f"models.{name} has only predictions, and `auto` leaves a model.")
        keys = step.settings.model_dump(mode="json", exclude_unset=True)
        if _lies_in(folder, keys.get("from")):
            raise InputError(
                f"the model {keys['from']} is in {folder}, and this search may replace it. "
                "Give the search another --name, or copy the model elsewhere."
            )
        name = f"given_{name}" if re.sub(r"_(\d+|text)$", "", name.lower()) in taken else name
        comment = "A model that was given."
        entries.append(Entry(name=name, comment=comment, tables={f"models.{name}": keys}))
    return entries


def _lies_in(folder: Path, model: str | None) -> bool:
    return bool(model) and folder.resolve() in (p.resolve() for p in Path(str(model)).parents)


def _tables(model: str | Path | Model) -> Table:
    if isinstance(model, Model):
        folder = Path(model_path(model))
        model = folder.parent if folder.name == "model" else folder
    if Path(model).suffix != ".toml":
        name = re.sub(r"\W+", "_", Path(model).name.partition("@")[0]).strip("_") or "model"
        return {name: {"from": str(model)}}
    tables = read_manifest(Path(model)).get("models")
    if not isinstance(tables, dict) or not tables:
        raise InputError(f"{model} has no [models.NAME] table. Add one.")
    return tables
