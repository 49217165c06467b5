"""All that runexp knows of the results that earlier releases stored. It writes nothing.

Format 1's fingerprints covered every split, read or not, and the built-in plugins' source. Its
run.json listed no files. Format 2 is today's, though keys have been added since it began.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from runexp.digests import digest, digest_files, digest_path
from runexp.errors import InputError
from runexp.evaluation.results import METRICS, RECORD, Damaged, read_json, read_record
from runexp.io.native import read_native
from runexp.steps.base import Step, components
from runexp.steps.splits import Dataset, Split
from runexp.store.plugin_sources import source_files

Ingredients = Mapping[str, Any]

# Keys that were added to a kind of step or to a plugin, with the value that acts as before.
# With that value they are left out of fingerprints, so that an upgrade retrains nothing.
ADDED_KEYS: dict[str, dict[str, Any]] = {
    "run": {
        "stop_after": None,
        "evaluate_every": None,
        "calibrate": None,
        "refit": None,
        "teachers": [],
        "fold_case": False,
        "fold_unicode": True,
    },
    "ensemble": {"calibrate": True},
    "model": {"llm": None, "labels": {}, "doubts": None, "loose": False, "splits": None},
    "pretrain": {"stop_after": None, "evaluate_every": None, "fold_unicode": True},
    "transformer": {
        "freeze_words": False,
        "own_pieces": False,
        "tagger": False,
        "frozen": False,
        "trim_vocabulary": False,
        "pooling": "first",
        "random_weights": False,
    },
    "bilstm": {"spelling": False},
    "hashed": {"start_from": None},
    "distill": {"scores": True, "texts": 0},
    "softmax": {"tags": []},
    "biaffine": {"lstm": 0},
}

# The digest that each built-in plugin's source had in format 1, which is its version 1.
_SOURCES = {
    "encoder bilstm": "daeb2a9ba9dbe17ccc528a3c",
    "encoder fused": "fc76bb95c3b26c1b4a12ea1a",
    "encoder transformer": "daefcb2cf7534b16cdfdd341",
    "head biaffine": "fdf0de9f0198082a350d62a9",
    "head classify": "85bb72873dbe8d295ffe1df3",
    "head crf": "1082d4faa772c6639f437751",
    "head global_pointer": "c0e3ffa7444decaf4f2c9281",
    "head pointer": "d54ff0cfcbcad012796724b0",
    "head prompted": "cc3827fa3e91afb297b46f13",
    "head softmax": "1082d4faa772c6639f437751",
    "loss bce": "ac842b752609b56465abfd5a",
    "loss boundary_smoothing": "c927fca964222faa6fd7ea00",
    "loss crf_nll": "78970e5e7282337eebbace88",
    "loss cross_entropy": "666656992036290e848ced6c",
    "loss dice": "fe6f49d6b463625d4d41609f",
    "loss focal": "6cb184afef7af7ea5d5bccc6",
    "loss multilabel_cross_entropy": "96eb45c0e25773a9966d5def",
    "objective electra": "612822a9dd2e72a42ed8062a",
    "objective mlm": "394cbd82662110de0b1dbcc1",
    "strategy awp": "48aabb7ac817506151ebe312",
    "strategy distill": "3a7b73db241d57185641aefe",
    "strategy ema": "1b3e1d0c438769745cbe3da1",
    "strategy embedding_dropout": "3fe3b3a5cf65ec15847222a4",
    "strategy entity_replacement": "42258a337057332cf3361c2e",
    "strategy fgm": "5e052e78cbd9eff09ade8134",
    "strategy layerwise_lr": "bf980921eb18c2629386998f",
    "strategy pgd": "770177335f0ceb167498e7c9",
    "strategy qat": "f01a3ac150dbc987cc55adf4",
    "strategy rdrop": "911d94f4b8ece5461053b32b",
    "strategy spatial_dropout": "3fe3b3a5cf65ec15847222a4",
    "strategy swa": "1b3e1d0c438769745cbe3da1",
}
# The last is that of `prompted` in a build just before the release, which gave the same results.
_VERSION_1 = {*_SOURCES.values(), "674ec1fb49b568936cbd8f6d"}


def omit_added_keys(ingredients: Ingredients) -> dict[str, Any]:
    def omit(value: Any, owner: str = "") -> Any:
        if isinstance(value, list):
            return list(map(omit, value))
        if not isinstance(value, dict):
            return value
        added = ADDED_KEYS.get(owner or str(value.get("name")), {}).items()
        return {key: omit(item) for key, item in value.items() if (key, item) not in added}

    [kind] = ingredients["core"]
    parts = {name: omit(p, kind if name == "settings" else "") for name, p in ingredients.items()}
    return {name: p for name, p in parts.items() if p or name not in ("helpers", "settled")}


def upgrade(record: dict[str, Any], folder: Path, entries: Path) -> dict[str, Any]:
    """The run.json of `folder`, an entry or a step's folder, with the keys that it has today."""
    if record["format"] != 1:
        return record
    entry = entries / record["fingerprint"]
    added = {
        "splits": record["ingredients"].get("data", {}),
        "entries": [entry.name],
        "texts": {},
        # It did not record whether a result came from a trial, with --set or other data.
        "may_be_trial": True,
    }
    if folder == entry and not _is_intact(record, entry):
        return record | added | {"files": {"model": None}}
    predictions = folder.glob("predictions/[!.]*.jsonl") if folder == entry else ()
    added["texts"] = {file.stem: Split(read_native(file)).texts_digest for file in predictions}
    return (
        record | added | {"files": digest_files(entry if entry.exists() else folder, but=(RECORD,))}
    )


def _is_intact(record: dict[str, Any], entry: Path) -> bool:
    parts = [entry / part for part in ("model", "predictions") if (entry / part).exists()]
    try:
        read_json(entry / METRICS)
    except Damaged:
        return False
    return record["output"] == digest([*map(digest_path, parts), *(record.get("fitted_on") or ())])


class OldFingerprints:
    """Finds a step's result or checkpoints under the fingerprint that they had before."""

    def __init__(self, entries: Path) -> None:
        self._entries = entries

    @cached_property
    def _by_settings(self) -> dict[str, list[dict[str, Any]]]:
        index = defaultdict(list)
        for file in self._entries.glob(f"[!.]*/{RECORD}"):
            # A damaged or newer entry is reported by the step that asks for it, and by no other.
            with suppress(InputError, KeyError):
                if (record := read_record(file.parent))["format"] == 1:
                    index[digest(record["ingredients"]["settings"])].append(record)
        return index

    def of_results(
        self, step: Step, dataset: Dataset, ingredients: Ingredients, shown: str | None
    ) -> Iterator[str]:
        """`shown` is the fingerprint in the step's folder, which is preferred."""

        def preference(record: dict[str, Any]) -> tuple[bool, bool, str]:
            # Later steps were most likely made from the one with exactly the same data.
            same = record["ingredients"]["data"] == dataset.digests
            return same, record["fingerprint"] == shown, record["started"]

        # Before votes were calibrated, one with a given threshold and weights read no split.
        if step.kind == "ensemble":
            unfitted = digest({**ingredients, "data": {}})
            with suppress(Damaged):
                if "calibrated" not in read_record(self._entries / unfitted):
                    yield unfitted
        alike = self._by_settings.get(digest(ingredients["settings"]), ())
        for record in sorted(alike, key=preference, reverse=True):
            if self.translate(record, step, dataset, ingredients) == ingredients:
                yield record["fingerprint"]

    def of_checkpoints(self, dataset: Dataset, ingredients: Ingredients) -> str:
        plugins = ingredients["plugins"].items()
        old = {key: part for key, part in ingredients.items() if key != "helpers"} | {
            "data": dataset.digests,
            "plugins": {key: _SOURCES.get(key) if code == 1 else code for key, code in plugins},
        }
        return digest(old)

    def translate(
        self, record: dict[str, Any], step: Step, dataset: Dataset, new: Ingredients
    ) -> Ingredients:
        """A record's ingredients as they would be written today."""
        old, folder = record["ingredients"], self._entries / record["fingerprint"]
        if record["format"] != 1:
            return old
        read = set(step.reads(dataset))
        if "unlabelled" in read - old["data"].keys() and not (folder / "gold/test.jsonl").exists():
            read.add("test")  # It was the text without labels.
        # An export also listed its model's plugins, which that model's output now covers.
        plugins = old["plugins"] if components(step.settings) else {}
        translated = old | {
            "data": {name: split for name, split in old["data"].items() if name in read},
            "plugins": {key: 1 if code in _VERSION_1 else code for key, code in plugins.items()},
        }
        # It recorded no helper modules. One that is older than the result has not changed since.
        helpers = [
            file for part in components(step.settings) for file in source_files(part.plugin)[1]
        ]
        ended = (folder / RECORD).stat().st_mtime if (folder / RECORD).exists() else 0
        if helpers and all(file.stat().st_mtime < ended for file in helpers):
            translated["helpers"] = new["helpers"]
        return translated
