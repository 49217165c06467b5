"""The settings in which a table's rows differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from runexp.data.settings import SPLITS
from runexp.evaluation.steps import Run

# The table's other columns say these, or they do not bear on a result.
_UNSHOWN = {
    *("description", "micro_batch_size", "gradient_checkpointing"),
    *("checkpoint_minutes", "checkpoint_steps", "data.normalise", "data.corpus"),
}
_FILES = {f"data.{split}" for split in SPLITS}


def differing_settings(runs: Sequence[Run]) -> list[str]:
    """For each run, its values of the keys that vary among the runs of its kind that have them."""
    flat = [dict(_flatten(run.settings | {"data": run.data}, "")) for run in runs]
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run, own in zip(runs, flat, strict=True):
        for key, value in own.items():
            values[run.kind, key].add(value)
    return [
        ", ".join(f"{k}={v}" for k, v in own.items() if v and len(values[run.kind, k]) > 1)
        for run, own in zip(runs, flat, strict=True)
    ]


def _flatten(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if key in _UNSHOWN:
        return
    if key in _FILES:
        yield key, "+".join("/".join(PurePath(file).parts[-2:]) for file in value)
    elif isinstance(value, dict) and key != "data.rename":
        for inner, item in value.items():
            yield from _flatten(item, key if inner == "name" else f"{key}.{inner}".lstrip("."))
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        yield key, "+".join(str(item.get("name")) for item in value)
        for item in value:
            options = {inner: option for inner, option in item.items() if inner != "name"}
            yield from _flatten(options, f"{key}.{item.get('name')}")
    else:
        yield key, _shown(value)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "+".join(f"{old}:{new}" for old, new in value.items())
    if isinstance(value, list):
        return "+".join(map(_shown, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
