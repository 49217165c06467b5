"""What decides a step's model. Names, paths and the number of processes do not."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from runexp.api.components import Component, StepReference
from runexp.api.specs import resolve
from runexp.digests import digest, digest_path
from runexp.steps.base import Step, components
from runexp.steps.splits import Dataset
from runexp.store.migration import omit_added_keys
from runexp.store.plugin_sources import digest_sources, source_files


@dataclass(frozen=True)
class PlannedStep:
    """A step whose upstream models are all known, and which therefore has a fingerprint."""

    step: Step
    dataset: Dataset
    ingredients: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return digest(self.ingredients)

    @property
    def texts(self) -> dict[str, str]:
        """A digest of the texts of each split that it predicts."""
        splits = self.dataset.splits.items()
        return {name: split.texts_digest for name, split in splits if name in self.step.predicts}

    def prediction_ingredients(self, record: Mapping[str, Any], split: str) -> dict[str, str]:
        """What decides the predictions of the model whose run.json is `record`."""
        model = {"entry": record["fingerprint"], "output": record["output"]}
        return model | {"split": split, "texts": self.dataset.splits[split].texts_digest}


def plan_step(step: Step, dataset: Dataset, outputs: Mapping[str, str]) -> PlannedStep:
    """`outputs` has a digest of the model of each step that this one needs."""
    settings, defaults = step.settings, step.resolved_defaults(dataset)
    parts = components(settings)
    parts += [value for value in defaults.values() if isinstance(value, Component)]
    plugins: dict[str, str | int] = {}
    helpers: dict[str, str] = {}
    for part in parts:
        key, (sources, others) = f"{part.spec.kind} {part.name}", source_files(part.plugin)
        plugins[key] = digest_sources(sources) if part.spec.version is None else part.spec.version
        helpers |= {key: digest_sources(others)} if others else {}
    keys = {k: v for k, v in _plain(settings).items() if k not in settings.incidental}
    read = step.reads(dataset)
    ingredients = {
        "core": {step.kind: step.version},
        "settings": keys,
        "data": {name: split.digest for name, split in dataset.splits.items() if name in read},
        "upstream": [outputs[name] for name, _ in step.uses],
        "plugins": plugins,
        "revisions": [resolve(p.spec.revision)(p.options) for p in parts if p.spec.revision],
        "helpers": helpers,
        "settled": _plain(defaults),
    }
    return PlannedStep(step, dataset, omit_added_keys(ingredients))


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return {"name": value.name, **_plain(value.options)}
    if isinstance(value, BaseModel | dict):
        return {str(key): _plain(item) for key, item in dict(value).items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, Path):
        return {"content": digest_path(value)}
    if isinstance(value, StepReference):
        return "(a step)"
    return value if isinstance(value, str | int | float | None) else str(value)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """In plain words, why two sets of ingredients give different fingerprints."""

    def changed(part: str) -> str:
        before, after = old.get(part, {}), new.get(part, {})
        return ", ".join(key for key in before | after if before.get(key) != after.get(key))

    wording = {
        "settings": f"its settings changed ({changed('settings')})",
        "data": f"its data changed ({changed('data')})",
        "settled": f"a key that it leaves out is now chosen otherwise ({changed('settled')})",
        "upstream": "a step that it needs has another result",
        "plugins": f"plugin code changed ({changed('plugins')})",
        "helpers": f"code that a plugin imports changed ({changed('helpers')})",
        "revisions": "its model has another revision",
        "core": "this version of runexp computes it differently",
    }
    return [words for part, words in wording.items() if old.get(part) != new.get(part)]
