"""What decides a step's result. Names, paths and the number of processes do not."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from runexp.api.components import Component, StepReference, walk
from runexp.api.specs import resolve
from runexp.manifest.steps import Step
from runexp.pipeline.digests import digest_path, digest_source

# Raise a kind's version whenever a change to the core alters that kind of step's results.
VERSIONS = {"pretrain": 1, "run": 1, "ensemble": 1, "export": 1}


def ingredients(step: Step, data: Mapping[str, str], upstream: Mapping[str, str]) -> dict[str, Any]:
    """`data` has a digest for each split, and `upstream` one for each needed step's output."""
    settings = step.settings
    parts = [part for _, part in walk(settings) if isinstance(part, Component)]
    return {
        "core": {settings.kind: VERSIONS[settings.kind]},
        "settings": {
            key: _plain(value) for key, value in settings if key not in settings.incidental
        },
        "data": dict(data),
        "upstream": [upstream[name] for name in _references(step)],
        "plugins": {f"{part.spec.kind} {part.name}": digest_source(part.plugin) for part in parts},
        "revisions": [resolve(p.spec.revision)(p.options) for p in parts if p.spec.revision],
    }


def _references(step: Step) -> list[str]:
    return [value for _, value in walk(step.settings) if isinstance(value, StepReference)]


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
        before, after = old.get(part, {}), new[part]
        return ", ".join(key for key in before | after if before.get(key) != after.get(key))

    wording = {
        "settings": f"its settings changed ({changed('settings')})",
        "data": f"its data changed ({changed('data')})",
        "upstream": "a step that it needs has another result",
        "plugins": f"plugin code changed ({changed('plugins')})",
        "revisions": "its model has another revision",
        "core": "this version of runexp computes it differently",
    }
    return [words for part, words in wording.items() if old.get(part) != new[part]]
