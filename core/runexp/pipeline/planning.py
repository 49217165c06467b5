"""What the store has of a manifest's steps, what must be computed, and why."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from runexp.digests import digest
from runexp.errors import InputError, RunError, disk_full_message, is_disk_full
from runexp.evaluation.results import Result
from runexp.execution.job import Job, Workspace
from runexp.manifest.steps import Manifest
from runexp.pipeline.leaks import Leaks
from runexp.steps.base import Step, Stored
from runexp.steps.splits import Dataset, Datasets
from runexp.store.entries import Store
from runexp.store.fingerprint import differences, ingredients
from runexp.store.migration import Release1

library_version = cache(version)


@dataclass(frozen=True)
class Planned:
    """A step whose upstream models are all known."""

    step: Step
    dataset: Dataset
    ingredients: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return digest(self.ingredients)

    @property
    def texts(self) -> dict[str, str]:
        """A digest of each split that it predicts, labels aside."""
        splits = self.dataset.splits
        return {name: splits[name].texts_digest for name in self.step.predicts(self.dataset)}

    def prediction_ingredients(self, record: Mapping[str, Any], split: str) -> dict[str, str]:
        """What decides the predictions of the model in that entry."""
        model = {"entry": record["fingerprint"], "output": record["output"]}
        return model | {"split": split, "texts": self.dataset.splits[split].texts_digest}

    def unpredicted(self, stored: Stored) -> list[str]:
        return [split for split in self.texts if split not in stored.predictions]


class Experiment:
    """A manifest, with its data and its results so far."""

    def __init__(
        self,
        manifest: Manifest[Step],
        store: Store,
        only: str | None = None,
        limit: int | None = None,
        data: str | None = None,
        overridden: bool = False,
    ) -> None:
        self.manifest, self.store = manifest, store
        self.steps = manifest.select(only)
        self.datasets = Datasets(manifest, limit)
        self.leaks = Leaks(self.datasets)
        # What the command changes: the corpus, and whether any other key.
        self.data, self.overridden = data, overridden
        self.release1 = Release1(store)
        # Each step whose model is in the store, and each that is scored.
        self.stored: dict[str, Stored] = {}
        self.results: dict[str, Result] = {}

    @contextmanager
    def citing(self, step: Step) -> Iterator[None]:
        """Put the manifest and the step before any message from inside."""
        try:
            yield
        except (InputError, RunError) as error:
            raise type(error)(f"{self.manifest.path}: {step.key}: {error}") from error
        except OSError as error:
            cause = disk_full_message(self.store.root) if is_disk_full(error) else error
            raise RunError(f"{self.manifest.path}: {step.key}: {cause}") from error

    @property
    def origin(self) -> str:
        """The manifest's path from the results folder, so that the two can move together."""
        path, root = self.manifest.path.resolve(), self.store.root.resolve()
        return Path(os.path.relpath(path, root) if path.anchor == root.anchor else path).as_posix()

    def describe(self, step: Step) -> dict[str, Any]:
        """The part of run.json that differs between the manifests that share a result."""
        manifest = self.manifest
        corpus, behind = self._corpus(step), manifest.select(step.name)
        # Any other corpora that the steps behind it learnt from.
        earlier = {digest(other): other for other in map(self._corpus, behind) if other != corpus}
        corpus["earlier"] = list(earlier.values())
        if unknown := [other.name for other in behind if other.has_unknown_data]:
            corpus["unknown"] = unknown
        if step.needs and not any(other.learns_labels for other in behind):
            corpus["only_scored"] = True
        return {
            "kind": step.kind,
            "experiment": manifest.name,
            "manifest": self.origin,
            "step": step.name,
            "order": manifest.order[step.name],
            "needs": step.needs,
            "voters": step.voters,
            "corpus": corpus,
            "settings": step.complete(self.datasets.of(step)).model_dump(mode="json"),
            "data": manifest.data_of(step).model_dump(mode="json"),
        }

    def _corpus(self, step: Step) -> dict[str, Any]:
        corpus = self.datasets.of(step).corpus
        facts = {"name": corpus.name, "synthetic": corpus.synthetic, "credit": corpus.credit}
        return facts | {"limit": self.datasets.limit}

    def job(self, step: Step, function: Any, models: Mapping[str, Path]) -> Job:
        # A class method is named through the class that it is called on, not where it is written.
        owner = getattr(function, "__self__", None)
        name = f"{owner.__qualname__}.{function.__name__}" if owner else function.__qualname__
        return Job(
            self.manifest.name,
            step.name,
            f"{(owner or function).__module__}:{name}",
            step.complete(self.datasets.of(step)).model_dump(mode="json"),
            list(map(str, self.manifest.plugin_files)),
            {name: str(folder.resolve()) for name, folder in models.items()},
            corpus=self.datasets.corpus(step).name,
            trackers=[tracker.to_json() for tracker in self.manifest.trackers],
        )

    def shown(self, step: Step) -> dict[str, Any]:
        return self.store.shown(self.manifest.name, step.name) or {}

    def plan(self, step: Step) -> Planned | None:
        """None while the model of a step that this one needs is not known."""
        if not all(name in self.stored for name in step.needs):
            return None
        dataset = self.datasets.of(step)
        outputs = {name: self.stored[name].record["output"] for name in step.needs}
        with self.citing(step):
            return Planned(step, dataset, ingredients(step, dataset, outputs))

    def find(self, planned: Planned) -> Stored | None:
        """The step's model, if the store has it intact, with any of its predictions."""
        store, step = self.store, planned.step
        self.stored.pop(step.name, None)
        record = next((r for r in self._records(planned) if not store.damage(r)), None)
        if record is None:
            return None
        predictions = {}
        for split, texts in planned.texts.items():
            file, apart = (
                f"predictions/{split}.jsonl",
                planned.prediction_ingredients(record, split),
            )
            for holder in filter(None, (record, store.record(digest(apart)))):
                if holder["texts"].get(split) == texts and not store.damage(holder, file):
                    predictions[split] = store.entry(holder["fingerprint"]) / file
        self.stored[step.name] = Stored(store.entry(record["fingerprint"]), record, predictions)
        return self.stored[step.name]

    def _records(self, planned: Planned) -> Iterator[dict[str, Any]]:
        record = self.store.record(planned.fingerprint)
        # With no plugins and no other splits, release 1 had the same fingerprint.
        yield from [record] if record and record["format"] > 1 else ()
        shown = self.shown(planned.step).get("fingerprint")
        yield from self.release1.records(planned.step, planned.dataset, planned.ingredients, shown)

    def checkpoints(self, planned: Planned) -> Workspace | None:
        """The workspace from which the step can resume."""
        old = self.release1.workspace(planned.dataset, planned.ingredients)
        return next(
            (w for w in (self.store.workspace(planned.fingerprint), old) if w.resumable), None
        )

    def reason(self, planned: Planned) -> str:
        """Why a step whose model the store lacks must be computed."""
        shown, record = self.shown(planned.step), self.store.record(planned.fingerprint)
        if self.store.entry(planned.fingerprint).exists():
            files = self.store.damage(record) if record and "files" in record else []
            return f"its stored result is damaged ({', '.join(files) or 'run.json'})"
        if not shown:
            return "it has no result yet"
        if shown.get("kind") != planned.step.kind:
            return "it is now another kind of step"
        old = self.release1.translate(shown, planned.step, planned.dataset, planned.ingredients)
        gone = "damaged" if self.store.entry(shown["fingerprint"]).exists() else "gone"
        return "; ".join(differences(old, planned.ingredients)) or f"its stored result is {gone}"

    def reuse(self, planned: Planned, stored: Stored) -> str:
        """How much of a step with a stored model is reused, in words that follow "reused"."""
        if unpredicted := planned.unpredicted(stored):
            return f"and its stored model predicts {', '.join(unpredicted)}"
        shown = self.shown(planned.step)
        gold = shown.get("splits") or shown.get("ingredients", {}).get("data", {})
        scored = planned.dataset.scored.items()
        changed = [name for name, split in scored if gold.get(name) != split.digest]
        if changed and shown.get("fingerprint") == stored.record["fingerprint"]:
            return f"and scored again, because its gold changed ({', '.join(changed)})"
        return ""


def other_libraries(stored: Stored) -> str:
    """A sentence on the libraries that have changed since a model was computed with them."""
    then = stored.record["versions"] if "hardware" in stored.record else {}
    changed = [
        f"{name} {then[name]} (now {library_version(name)})"
        for name in ("torch", "transformers")
        if then.get(name, library_version(name)) != library_version(name)
    ]
    advice = "Its numbers could differ today; another --results computes it anew."
    return f"It was computed with {' and '.join(changed)}. {advice}" if changed else ""
