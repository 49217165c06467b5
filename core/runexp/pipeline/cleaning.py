"""`runexp clean`: what a results folder holds that no step shows."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runexp.atomic import sibling
from runexp.errors import InputError
from runexp.pipeline.store import RECORD, Store
from runexp.training.job import Workspace


@dataclass(frozen=True)
class Leftover:
    path: Path
    what: str
    # An interrupted step that the same command would continue.
    resumable: bool = False

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())


def clean(
    results: Path, *, delete: bool = False, unfinished: bool = False
) -> list[tuple[Leftover, int, bool]]:
    """Each leftover, its bytes, and whether it was removed."""
    store = Store(results)
    if not store.entries.is_dir():
        raise InputError(f"{results} is not a results folder of runexp. Name one.")
    with store.exclusively():
        found = [(leftover, leftover.size) for leftover in _leftovers(store)]
        listing = [(x, size, delete and (unfinished or not x.resumable)) for x, size in found]
        for leftover, _, doomed in listing:
            if doomed:
                # Renamed first, so that half of a result is never taken for a whole one.
                shutil.rmtree(leftover.path.rename(sibling(leftover.path)))
    return listing


def _leftovers(store: Store) -> Iterator[Leftover]:
    for path in sorted(store.root.glob("*/.*.tmp")):
        if path.is_dir():
            yield Leftover(path, "an interrupted copy")
    views = [file.parent for file in store.root.glob(f"[!.]*/[!.]*/{RECORD}")]
    shown = {(store.shown(v.parent.name, v.name) or {}).get("fingerprint") for v in views}
    for path in sorted(store.entries.glob("[!.]*")):
        if path.suffix == ".work":
            yield _unfinished(store, Workspace(path))
        elif path.name not in (*shown, "locks") and (record := store.record(path.name)):
            name = f"{record['experiment']}/{record['step']}"
            yield Leftover(path, f"a superseded result of {name}, on {record['corpus']['name']}")


def _unfinished(store: Store, workspace: Workspace) -> Leftover:
    if not any(workspace.checkpoints.glob("*.pt")):
        return Leftover(workspace.root, "the logs of a step that did not finish")
    job = workspace.read_job()
    name, view = f"{job.experiment}/{job.step}", store.view(job.experiment, job.step) / RECORD
    if view.exists() and view.stat().st_mtime > workspace.job.stat().st_mtime:
        return Leftover(workspace.root, f"stale checkpoints of {name}, which has finished since")
    return Leftover(workspace.root, f"checkpoints of {name}, which can be resumed", resumable=True)
