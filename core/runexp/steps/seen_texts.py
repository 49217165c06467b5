"""Hashes of the texts that a model learnt from, for the leak guard of a later manifest.

They are kept in the step's folder, beside `model/`, so that a shipped model does not carry them.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runexp.api.registry import Registry
from runexp.atomic import write_json
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.digests import digest
from runexp.errors import InputError
from runexp.evaluation.results import RECORD, Damaged, read_json, read_record
from runexp.io.native import read_native
from runexp.logs import log
from runexp.records import Example
from runexp.text.normalising import identity

SEEN = "seen.json"


def text_hash(example: Example) -> str:
    return digest(identity(example.text, ()))[:16]


@dataclass
class SeenTexts:
    """The texts that a model was trained on, and those that chose its epoch, weights or scores."""

    trained: set[str] = field(default_factory=set)
    fitted: set[str] = field(default_factory=set)

    def update(self, other: "SeenTexts") -> None:
        self.trained |= other.trained
        self.fitted |= other.fitted

    def leaked(self, split: str, examples: Iterable[Example]) -> set[str]:
        """The ids of leaked records. Every run is fitted on dev, so there that is no leak."""
        hashes = self.trained if split == "dev" else self.trained | self.fitted
        return {e.id for e in examples if text_hash(e) in hashes} if hashes else set()

    def write(self, folder: Path) -> None:
        write_json(folder / SEEN, {"trained": sorted(self.trained), "fitted": sorted(self.fitted)})


def read_seen_texts(model: Path, registry: Registry) -> SeenTexts:
    """What the step that holds this model, or this member of a vote, has seen."""
    model = model.resolve()
    steps = (folder.parent for folder in (model, *model.parents) if folder.name == "model")
    step = next((step for step in steps if (step / RECORD).is_file()), None)
    return _read_step(step, registry, set()) if step else SeenTexts()


def _read_step(step: Path, registry: Registry, visited: set[Path]) -> SeenTexts:
    visited.add(step)
    if (step / SEEN).is_file():
        content = read_json(step / SEEN)
        try:
            return SeenTexts(set(content["trained"]), set(content["fitted"]))
        except (KeyError, TypeError) as error:
            raise Damaged(f"{step / SEEN} is damaged. Run its manifest again.") from error
    # An export has no such file, and nor has a result of an earlier release.
    record, seen = read_record(step), SeenTexts()
    if record.get("kind") == "run":
        seen.trained |= {*map(text_hash, _train_split(step, record, registry))}
    if record.get("voters") == "folds":
        seen.trained |= _gold_hashes(step, "oof")
    if record.get("kind") == "run" or "dev" in (record.get("fitted_on") or ()):
        seen.fitted |= _gold_hashes(step, "dev")
    upstream = record.get("ingredients", {}).get("upstream", ())
    for need in (step.parent / name for name in record.get("needs", ())):
        # A step that it needed may be gone, or show another result by now.
        with suppress(Damaged):
            if need not in visited and read_record(need).get("output") in upstream:
                seen.update(_read_step(need, registry, visited))
    return seen


def _gold_hashes(step: Path, split: str) -> set[str]:
    file = step / "gold" / f"{split}.jsonl"
    return set(map(text_hash, read_native(file))) if file.is_file() else set()


def _train_split(step: Path, record: dict[str, Any], registry: Registry) -> Iterable[Example]:
    """The run's train split, as its files give it today."""
    try:
        settings = DataSettings.model_validate(record["data"])
        corpus = load_corpus(settings, registry.formats(), record["corpus"].get("limit"))
    except (InputError, ValueError, KeyError) as error:
        log.info("the leak guard cannot read what %s was trained on: %s", step, error)
        return ()
    return corpus.splits.get("train", ())
