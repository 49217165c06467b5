"""The store, in `RESULTS/.store`: every model and prediction that was computed, by fingerprint.

<fingerprint>/        an entry. It appears by one rename, and its run.json has its files' digests
<fingerprint>.work/   a step that is being computed, or that failed
.kept/                for each step of each manifest, the entries that the manifest asks for
"""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runexp.atomic import sibling, write_json
from runexp.digests import changed_files, digest, digest_files
from runexp.errors import RunError
from runexp.evaluation.results import FORMAT, RECORD, Damaged, read_record
from runexp.execution.interruption import Interruption
from runexp.execution.job import Workspace
from runexp.logs import log
from runexp.steps.context import Stored
from runexp.store.fingerprint import PlannedStep, differences
from runexp.store.migration import OldFingerprints, upgrade

if TYPE_CHECKING:
    from filelock import BaseFileLock


# The parts of an entry that its model does not need. Losing them does not retrain it.
DISPENSABLE = ("predictions/", "gold/", "logs/")


@dataclass(frozen=True)
class Store:
    """The store of the results folder `root`. Several invocations can use it at once."""

    root: Path

    @property
    def entries(self) -> Path:
        return self.root / ".store"

    def entry(self, fingerprint: str) -> Path:
        return self.entries / fingerprint

    def workspace(self, fingerprint: str) -> Workspace:
        return Workspace(self.entries.resolve() / f"{fingerprint}.work")

    def view(self, experiment: str, step: str) -> Path:
        return self.root / experiment / step

    @property
    def kept(self) -> Path:
        return self.entries / ".kept"

    @property
    def locks(self) -> Path:
        return self.entries / "locks"

    def relative(self, manifest: Path) -> str:
        """A manifest's path from the results folder, so that the two can move together."""
        path, root = manifest.resolve(), self.root.resolve()
        return Path(os.path.relpath(path, root) if path.anchor == root.anchor else path).as_posix()

    def names(self) -> list[str]:
        folders = (path for path in self.entries.glob("[!.]*") if path.is_dir())
        return sorted(
            path.name for path in folders if path.suffix != ".work" and path != self.locks
        )

    def record(self, fingerprint: str) -> dict[str, Any] | None:
        """An entry's run.json, unless that is missing or damaged."""
        return self._read(self.entry(fingerprint))

    def shown(self, experiment: str, step: str) -> dict[str, Any] | None:
        """The run.json in a step's folder, likewise."""
        return self._read(self.view(experiment, step))

    def _read(self, folder: Path) -> dict[str, Any] | None:
        try:
            record = read_record(folder)
        except Damaged:
            return None
        keys = {"format", "fingerprint", "ingredients", "experiment", "step", "corpus"}
        # An entry of predictions has no model, and so no output.
        keys |= set() if "split" in record.get("ingredients", ()) else {"output"}
        if not record.keys() >= keys:
            return None
        record = upgrade(record, folder, self.entries)
        return record if record.keys() >= {"files", "texts"} else None

    @cached_property
    def _old(self) -> OldFingerprints:
        return OldFingerprints(self.entries)

    def find(self, planned: PlannedStep, shown: str | None) -> Stored | None:
        """The step's model, if it is here and intact, with any predictions of today's texts.

        `shown` is the fingerprint of the result that the step's folder shows.
        """
        old = self._old.of_results(planned.step, planned.dataset, planned.ingredients, shown)
        records = filter(None, map(self.record, chain([planned.fingerprint], old)))
        if (record := next((r for r in records if not self.damage(r)), None)) is None:
            return None
        predictions = {}
        for split, texts in planned.texts.items():
            file = f"predictions/{split}.jsonl"
            separate = self.record(digest(planned.prediction_ingredients(record, split)))
            for holder in filter(None, (record, separate)):
                if holder["texts"].get(split) == texts and not self.damage(holder, file):
                    predictions[split] = self.entry(holder["fingerprint"]) / file
        return Stored(self.entry(record["fingerprint"]), record, predictions)

    def checkpoints(self, planned: PlannedStep) -> Workspace | None:
        """The workspace from which the step can resume."""
        names = planned.fingerprint, self._old.of_checkpoints(planned.dataset, planned.ingredients)
        return next((found for found in map(self.workspace, names) if found.resumable), None)

    def adopt_checkpoints(self, planned: PlannedStep, source: Workspace | None = None) -> None:
        """Move the step's checkpoints, or those of `source`, to its workspace."""
        source, target = source or self.checkpoints(planned), self.workspace(planned.fingerprint)
        if source and source != target:
            shutil.rmtree(target.root, ignore_errors=True)
            source.root.rename(target.root)

    def why_missing(self, planned: PlannedStep, shown: dict[str, Any] | None) -> str:
        """Why the step must be computed, given the run.json that its folder shows."""
        if self.entry(planned.fingerprint).exists():
            record = self.record(planned.fingerprint)
            files = ", ".join(self.damage(record)) if record else ""
            return f"its stored result is damaged ({files or RECORD})"
        if not shown:
            return "it has no result yet"
        if shown.get("kind") != planned.step.kind:
            return "it is now another kind of step"
        old = self._old.translate(shown, planned.step, planned.dataset, planned.ingredients)
        gone = "damaged" if self.entry(shown["fingerprint"]).exists() else "gone"
        return "; ".join(differences(old, planned.ingredients)) or f"its stored result is {gone}"

    def damage(self, record: Mapping[str, Any], file: str | None = None) -> list[str]:
        """The changed or missing files among those of the entry's model, or just `file`."""
        files = record["files"]
        names = [file] if file else [name for name in files if not name.startswith(DISPENSABLE)]
        folder = self.entry(record["fingerprint"])
        return changed_files(folder, {name: files.get(name) for name in names})

    def commit(self, draft: Path, record: Mapping[str, Any]) -> None:
        """Turn a folder into an entry, in place of a damaged one. The caller holds the lock."""
        entry, files = self.entry(record["fingerprint"]), digest_files(draft)
        write_json(draft / RECORD, {"format": FORMAT, **record, "files": files})
        if entry.exists():
            remove(entry)
        draft.rename(entry)

    @contextmanager
    def lock(self, key: str, step: str = "", stop: Interruption | None = None) -> Iterator[None]:
        """The system frees a lock when its holder dies, so none is ever stale."""
        waited = False
        while not (lock := try_lock(self.locks / key, 0.5 if waited else 0)):
            if step and not waited:
                log.info("%s: waiting for another run that is computing the same step", step)
            waited = True
            if stop:
                stop.check()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A shared lock for a whole command, so that `runexp clean` cannot run beside it."""
        key = f"in-use-{uuid.uuid4().hex}"
        with ExitStack() as held:
            held.callback((self.locks / key).unlink, missing_ok=True)
            with self.lock("entrance"):
                held.enter_context(self.lock(key))
            yield

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with self.lock("entrance"):
            for file in self.locks.glob("in-use-*"):
                if not (lock := try_lock(file)):
                    raise RunError(f"another runexp is using {self.root}. Try again after it ends.")
                lock.release()
                file.unlink(missing_ok=True)
            yield


def remove(folder: Path) -> None:
    # Renamed first, so that half of a result is never taken for a whole one.
    shutil.rmtree(folder.rename(sibling(folder)))


def try_lock(file: Path, seconds: float = 0) -> "BaseFileLock | None":
    """The lock, now held, or None if another process holds it for longer than that."""
    # Imported here, so that a wrong manifest is refused quickly.
    from filelock import FileLock, Timeout

    try:
        (lock := FileLock(file)).acquire(timeout=seconds)
    except Timeout:
        return None
    return lock
