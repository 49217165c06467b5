"""The results folder.

.store/<fingerprint>/        every finished result; it appears by one rename and never changes
.store/<fingerprint>.work/   a step that is being computed, or that failed
<experiment>/<step>/         a copy of the step's latest result
"""

import json
import logging
import os
import shutil
import uuid
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from runexp.atomic import sibling, write_json
from runexp.errors import InputError, RunError
from runexp.evaluation.steps import read_record
from runexp.pipeline.interruption import Interruption
from runexp.training.job import Workspace

log = logging.getLogger("runexp")

RECORD = "run.json"


@dataclass(frozen=True)
class Store:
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

    def record(self, fingerprint: str) -> dict[str, Any] | None:
        """The run.json of a finished result."""
        entry = self.entry(fingerprint)
        return read_record(entry) if entry.is_dir() else None

    def shown(self, experiment: str, step: str) -> dict[str, Any] | None:
        """The run.json in a step's folder, if it is whole. A damaged copy is simply replaced."""
        try:
            record = json.loads((self.view(experiment, step) / RECORD).read_bytes())
        except (OSError, ValueError):
            return None
        return record if isinstance(record, dict) else None

    def check_view(self, experiment: str, step: str) -> None:
        """Refuse to put a result in the place of something that runexp did not write."""
        view = self.view(experiment, step)
        if (
            view.exists()
            and not (view / RECORD).exists()
            and (view.is_file() or any(view.iterdir()))
        ):
            raise InputError(
                f"{view} exists, and is not a result of runexp. Move it, or give another --results."
            )

    @property
    def locks(self) -> Path:
        return self.entries / "locks"

    @contextmanager
    def lock(self, key: str, step: str = "", stop: Interruption | None = None) -> Iterator[None]:
        """The system frees a lock when its holder dies, so none is ever stale."""
        lock, waited = FileLock(self.locks / key), False
        while not _acquire(lock, 0.5 if waited else 0):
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
        """Held for a whole invocation, to keep `exclusively` out."""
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
                if not _acquire(lock := FileLock(file), 0):
                    raise RunError(f"another runexp is using {self.root}. Try again after it ends.")
                lock.release()
                file.unlink(missing_ok=True)
            yield

    def commit(self, fingerprint: str, record: Mapping[str, Any]) -> None:
        """Turn the workspace's output into a result. The caller holds the fingerprint's lock."""
        workspace = self.workspace(fingerprint)
        if workspace.logs.is_dir():
            shutil.copytree(workspace.logs, workspace.output / "logs", dirs_exist_ok=True)
        write_json(workspace.output / RECORD, record)
        workspace.output.rename(self.entry(fingerprint))
        # Another machine may still have its log open. `runexp clean` finds what is left.
        shutil.rmtree(workspace.root, ignore_errors=True)

    def publish(self, record: Mapping[str, Any]) -> Path:
        """Show a result in its step's folder, with `record` as its run.json."""
        view = self.view(record["experiment"], record["step"])
        entry = self.entry(record["fingerprint"])
        with self.lock("views"):
            same = self.shown(record["experiment"], record["step"]) == record
            if same and all((view / f.relative_to(entry)).exists() for f in entry.rglob("*")):
                return view
            draft, old = sibling(view), sibling(view)
            try:
                copy_result(entry, draft)
                write_json(draft / RECORD, record)
            except OSError:
                shutil.rmtree(draft, ignore_errors=True)
                raise
            if view.exists():
                view.rename(old)
            draft.rename(view)
            if old.exists():
                self._retire(old, view)
        return view

    def mark_dropped(self, experiment: str, steps: Container[str]) -> None:
        """Say which of the experiment's folders are of no step in `steps`. They stay whole."""
        with self.lock("views"):
            for file in (self.root / experiment).glob(f"[!.]*/{RECORD}"):
                record = self.shown(experiment, file.parent.name)
                if record and file.parent.name not in steps:
                    write_json(file, record | {"note": "no longer in the manifest"})

    def _retire(self, old: Path, view: Path) -> None:
        """Remove a replaced copy, but keep what the user put in it, and any only copy."""
        shown = self.shown(old.parent.name, old.name) or {}
        entry = self.entry(str(shown.get("fingerprint")))
        if "fingerprint" in shown and not entry.exists():
            old.rename(entry)
            return
        for path in sorted(old.rglob("*")):
            inside = path.relative_to(old)
            if path.is_file() and not (entry / inside).exists() and not (view / inside).exists():
                (view / inside).parent.mkdir(parents=True, exist_ok=True)
                path.rename(view / inside)
        shutil.rmtree(old)


def _acquire(lock: BaseFileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True


def copy_result(source: Path, target: Path) -> None:
    """Copy a folder, but share its weights, which are large and never edited, by hard links."""

    def copy(file: str, copied: str) -> None:
        if file.endswith((".safetensors", ".onnx")):
            try:
                return os.link(file, copied)
            except OSError as error:
                log.debug("copying %s, since it cannot be linked: %s", file, error)
        shutil.copy2(file, copied)
        return None

    shutil.copytree(source, target, copy_function=copy)
