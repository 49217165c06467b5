"""The models and word lists that a user gives `auto`, as candidates or as teachers."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from runexp.api.registry import installed
from runexp.automl.state import Entry
from runexp.errors import InputError
from runexp.io.lexicons import labels_in_table
from runexp.io.memory import Arguments
from runexp.manifest.layers import Table, read_manifest
from runexp.prediction.arguments import model_path
from runexp.prediction.model import Model
from runexp.steps import load_manifest

Given = Iterable[str | Path | Model] | Mapping[str, Mapping[str, Any]]
# The keys of models that cannot be part of `best`.
NO_LOCAL_MODEL = frozenset({"llm", "predictions"})


def lexicon_table(lexicon: Any, saved: Arguments) -> Table:
    """A manifest's `lexicon`, from a dict, or from tables and "LABEL=FILE" strings."""
    if isinstance(lexicon, Mapping):
        pairs = list(lexicon.items())
    else:
        pairs = []
        for item in lexicon if isinstance(lexicon, list | tuple) else [lexicon]:
            if isinstance(item, str) and "=" in item and not Path(item).exists():
                label, _, path = item.partition("=")
                pairs.append((label, path))
            else:
                file = _existing(saved.file(item, "lexicon", "lexicon"))
                pairs += [(label, file) for label in labels_in_table(file, installed().formats())]
    table: Table = {}
    for label, names in pairs:
        if isinstance(names, str | Path) or hasattr(names, "columns"):
            names = [{"file": str(_existing(saved.file(names, f'lexicon["{label}"]', "lexicon")))}]
        # A set has no fixed order, and the manifest must be the same each time.
        names = [names] if isinstance(names, dict) else sorted(names, key=str)
        table.setdefault(label, []).extend(names)
    return table


def _existing(file: Path) -> Path:
    if not (file := file.expanduser()).is_file():
        raise InputError(f"{file}: there is no such file. Give a word list as LABEL=FILE.")
    return file.resolve()


def require_models(given: Iterable[Entry]) -> None:
    for entry in (entry for entry in given if entry.table.keys() & NO_LOCAL_MODEL):
        raise InputError(
            f"models.{entry.name} can only teach, and there are no unlabelled texts, or labels "
            "are plentiful. Give it texts without labels, or score it with a manifest."
        )


def given_models(
    models: Given, lexicon: Table, taken: Collection[str], folder: Path
) -> list[Entry]:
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
    if lexicon:
        tables = {
            "lexicon" + "_" * ("lexicon" in tables): {"lexicon": lexicon, "loose": True}
        } | tables
    entries, steps = [], load_manifest({"models": tables}).steps if tables else {}
    for name, step in steps.items():
        keys = step.settings.model_dump(mode="json", exclude_unset=True)
        if _lies_in(folder, keys.get("from")):
            raise InputError(
                f"the model {keys['from']} is in {folder}, and this search may replace it. "
                "Give the search another --name, or copy the model elsewhere."
            )
        name = (
            f"given_{name}"
            if re.sub(r"_(\d+|text|self|tuned)$", "", name.lower()) in taken
            else name
        )
        entries.append(Entry.of("models", name, "A model that was given.", keys))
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
