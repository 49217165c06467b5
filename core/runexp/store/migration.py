"""Finding the results and checkpoints that release 1 stored, under fingerprints of its own.

Those covered every split, read or not, and the source of the built-in plugins.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from runexp.digests import digest, digest_files, digest_path
from runexp.errors import InputError
from runexp.evaluation.results import METRICS, RECORD, Damaged, read_json
from runexp.execution.job import Workspace
from runexp.io.native import read_native
from runexp.steps.base import Step
from runexp.steps.splits import Dataset, Split
from runexp.store.entries import Store
from runexp.store.fingerprint import source_files

Ingredients = Mapping[str, Any]

# The digest that each built-in plugin's source had, which is its version 1.
SOURCES = {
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
_VERSION_1 = {*SOURCES.values(), "674ec1fb49b568936cbd8f6d"}


class Release1:
    """What a store holds from release 1. Nothing is moved or written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._records: dict[str, dict[str, Any]] = {}

    @cached_property
    def _by_settings(self) -> dict[str, list[dict[str, Any]]]:
        index = defaultdict(list)
        for name in self._store.names():
            # One from a later runexp is refused by the step that asks for it, and by no other.
            with suppress(InputError):
                record = self._store.record(name)
                if record and record["format"] == 1:
                    index[digest(record["ingredients"]["settings"])].append(record)
        return index

    def records(
        self, step: Step, dataset: Dataset, ingredients: Ingredients, shown: str | None
    ) -> Iterator[dict[str, Any]]:
        """Those of the intact results that have these ingredients, with today's keys added."""

        def closeness(record: dict[str, Any]) -> tuple[bool, bool, str]:
            # Later steps were made from one of them: most likely, that with the very same data.
            same = record["ingredients"]["data"] == dataset.digests
            return same, record["fingerprint"] == shown, record["started"]

        alike = self._by_settings.get(digest(ingredients["settings"]), ())
        for record in sorted(alike, key=closeness, reverse=True):
            name = record["fingerprint"]
            if self.translate(record, step, dataset, ingredients) == ingredients:
                if name not in self._records and self._is_intact(record):
                    self._records[name] = self._completed(record)
                yield from [self._records[name]] if name in self._records else ()

    def translate(
        self, record: dict[str, Any], step: Step, dataset: Dataset, new: Ingredients
    ) -> Ingredients:
        """A record's ingredients as they would be written today."""
        old, folder = (
            record.get("ingredients", {}),
            self._store.entry(str(record.get("fingerprint"))),
        )
        if record.get("format") != 1 or not old:
            return old
        read = set(step.reads(dataset))
        if "unlabelled" in read - old["data"].keys() and not (folder / "gold/test.jsonl").exists():
            read.add("test")  # It was the text without labels.
        # An export also listed its model's plugins, for which that model's output now answers.
        plugins = old["plugins"] if step.components() else {}
        translated = old | {
            "data": {name: split for name, split in old["data"].items() if name in read},
            "plugins": {key: 1 if code in _VERSION_1 else code for key, code in plugins.items()},
        }
        # It recorded no helper modules. One that is older than the result has not changed since.
        helpers = [file for _, part in step.components() for file in source_files(part.plugin)[1]]
        ended = (folder / RECORD).stat().st_mtime if (folder / RECORD).exists() else 0
        if helpers and all(file.stat().st_mtime < ended for file in helpers):
            translated["helpers"] = new["helpers"]
        return translated

    def _is_intact(self, record: dict[str, Any]) -> bool:
        folder = self._store.entry(record["fingerprint"])
        parts = [folder / part for part in ("model", "predictions") if (folder / part).exists()]
        try:
            read_json(folder / METRICS)
        except Damaged:
            return False
        return record["output"] == digest(
            [*map(digest_path, parts), *(record.get("fitted_on") or ())]
        )

    def _completed(self, record: dict[str, Any]) -> dict[str, Any]:
        folder = self._store.entry(record["fingerprint"])
        predictions = folder.glob("predictions/[!.]*.jsonl")
        return record | {
            "files": digest_files(folder, but=(RECORD,)),
            "splits": record["ingredients"]["data"],
            "texts": {file.stem: Split(read_native(file)).texts_digest for file in predictions},
        }

    def workspace(self, dataset: Dataset, ingredients: Ingredients) -> Workspace:
        """Where release 1 kept the checkpoints of a step with these ingredients."""
        plugins = ingredients["plugins"].items()
        old = {key: part for key, part in ingredients.items() if key != "helpers"} | {
            "data": dataset.digests,
            "plugins": {key: SOURCES.get(key) if code == 1 else code for key, code in plugins},
        }
        return self._store.workspace(digest(old))
