"""What the store has of a manifest's steps, what must be computed, and why."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from runexp.digests import digest
from runexp.errors import InputError, RunError, disk_full_message, is_disk_full
from runexp.evaluation.results import Result
from runexp.execution.job import Workspace
from runexp.manifest.steps import Manifest
from runexp.steps.base import Step
from runexp.steps.context import Stored
from runexp.steps.leaks import Leaks
from runexp.steps.splits import Datasets
from runexp.steps.teachers import first_teachers
from runexp.store.cleaning import manifest_digest
from runexp.store.entries import Store
from runexp.store.fingerprint import PlannedStep, plan_step

library_version = cache(version)


class Experiment:
    """The steps of a manifest that are to run, with their data and their results so far."""

    def __init__(
        self,
        manifest: Manifest[Step],
        store: Store,
        *,
        only: str | None = None,
        limit: int | None = None,
        other_data: str | None = None,
        is_overridden: bool = False,
        cache: dict[Hashable, Any] | None = None,
    ) -> None:
        """`other_data` is the command's --data, and `is_overridden` whether it has --set."""
        self.manifest, self.store = manifest, store
        self.steps = manifest.select(only)
        self.datasets = Datasets(manifest, limit, cache)
        self.leaks = Leaks.of(self.datasets)
        self.other_data, self.is_overridden = other_data, is_overridden
        # Each step whose model is in the store, and each that is scored.
        self.stored: dict[str, Stored] = {}
        self.results: dict[str, Result] = {}

    @cached_property
    def source(self) -> str | None:
        return manifest_digest(self.manifest.path)

    @contextmanager
    def error_context(self, step: Step) -> Iterator[None]:
        """Start the message of any error in the block with the manifest and the step."""
        try:
            yield
        except (InputError, RunError) as error:
            raise type(error)(f"{self.manifest.path}: {step.key}: {error}") from error
        except OSError as error:
            cause = disk_full_message(self.store.root) if is_disk_full(error) else error
            raise RunError(f"{self.manifest.path}: {step.key}: {cause}") from error

    def describe(self, step: Step) -> dict[str, Any]:
        """The part of run.json that differs between the manifests that share a result."""
        manifest = self.manifest
        corpus, behind = self._corpus(step), manifest.select(step.name)
        # Any other corpora that the steps behind it learnt from.
        earlier = {digest(other): other for other in map(self._corpus, behind) if other != corpus}
        corpus["earlier"] = list(earlier.values())
        if unknown := [other.name for other in behind if other.has_unknown_data]:
            corpus["unknown"] = unknown
        if teachers := first_teachers(step, self.datasets):
            corpus["teachers"] = teachers
        if step.needs and not any(other.learns_labels for other in behind):
            corpus["only_scored"] = True
        return {
            "kind": step.kind,
            "experiment": manifest.name,
            "manifest": self.store.relative(manifest.path),
            "step": step.name,
            "order": manifest.order[step.name],
            "needs": step.needs,
            "voters": step.voters,
            "corpus": corpus,
            "settings": self.datasets.settings(step).model_dump(mode="json"),
            "data": manifest.data_of(step).model_dump(mode="json"),
        }

    def _corpus(self, step: Step) -> dict[str, Any]:
        corpus = self.datasets.of(step).corpus
        facts = {"name": corpus.name, "synthetic": corpus.synthetic, "credit": corpus.credit}
        return facts | {"limit": self.datasets.limit}

    def shown(self, step: Step) -> dict[str, Any]:
        """The run.json in the step's folder, or an empty dict."""
        return self.store.shown(self.manifest.name, step.name) or {}

    def plan(self, step: Step) -> PlannedStep | None:
        """None while the model of a step that this one needs is not known."""
        if not all(name in self.stored for name in step.needs):
            return None
        dataset = self.datasets.of(step)
        outputs = {name: self.stored[name].record["output"] for name in step.needs}
        with self.error_context(step):
            return plan_step(step, dataset, outputs)

    def find(self, planned: PlannedStep) -> Stored | None:
        """Look the step up in the store, and remember the answer for the steps that need it."""
        self.stored.pop(planned.step.name, None)
        if stored := self.store.find(planned, self.shown(planned.step).get("fingerprint")):
            self.stored[planned.step.name] = stored
        return stored

    def why_retry(self, step: Step, stored: Stored) -> str | None:
        """A step reports `retry` if its result is usable, but another attempt may be better.

        It is kept if it led to the `doubts` of an LLM, which would then pay for other texts.
        """
        later = (other for other in self.manifest.dependents(step) if other is not step)
        is_pinned = any(getattr(other.settings, "doubts", None) for other in later)
        return None if is_pinned else stored.record.get("retry")

    def checkpoints(self, name: str) -> Workspace | None:
        """The workspace of that step, if it was interrupted and can resume."""
        planned = self.plan(self.manifest.steps[name])
        return self.store.checkpoints(planned) if planned else None

    def why_missing(self, planned: PlannedStep) -> str:
        return self.store.why_missing(planned, self.shown(planned.step))

    def how_reused(self, planned: PlannedStep, stored: Stored) -> str:
        """What is still to do for a step whose model is stored, in words that follow "reused"."""
        if splits := unpredicted(planned, stored):
            return f"and its stored model predicts {', '.join(splits)}"
        shown, scored = self.shown(planned.step), planned.dataset.scored.items()
        changed = [n for n, split in scored if shown.get("splits", {}).get(n) != split.digest]
        if changed and shown.get("fingerprint") == stored.record["fingerprint"]:
            return f"and scored again, because its gold changed ({', '.join(changed)})"
        return ""


def unpredicted(planned: PlannedStep, stored: Stored) -> list[str]:
    return [split for split in planned.texts if split not in stored.predictions]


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
