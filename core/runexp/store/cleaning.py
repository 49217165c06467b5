"""`runexp clean`: what the store holds that no step shows and no manifest asks for."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from runexp.atomic import write_json
from runexp.digests import digest
from runexp.errors import InputError
from runexp.evaluation.results import RECORD, Damaged, read_json
from runexp.execution.job import Workspace
from runexp.manifest.layers import read_manifest
from runexp.paths import size_of
from runexp.store.entries import Store, remove


def keep(
    store: Store,
    source: str | None,
    record: Mapping[str, Any],
    other_data: str | None,
    is_overridden: bool,
) -> None:
    """Claim the entries in a step's run.json for its manifest, in place of the earlier claim.

    `source` is the `manifest_digest`, and `other_data` the command's --data. A run with --set
    counts only until the step is run as the manifest has it.
    """
    origin, name, step = record["manifest"], record["experiment"], record["step"]
    file = store.kept / f"{digest([origin, name, step, other_data])}.json"
    claim = {
        "experiment": name,
        "step": step,
        "corpus": record["corpus"]["name"],
        "entries": record["entries"],
        "manifest": origin,
        "source": source,
        "as_written": not is_overridden,
    }
    # The file's time is that of the result, so a run that only reuses leaves it alone.
    earlier = _read_claim(file)
    if claim != earlier and not (is_overridden and earlier.get("as_written")):
        write_json(file, claim)


def manifest_digest(manifest: Path) -> str | None:
    """A digest of what the manifest and those that it extends say, or None if unreadable."""
    try:
        return digest(repr(read_manifest(manifest)))
    except InputError:
        return None


def _read_claim(file: Path) -> dict[str, Any]:
    try:
        return read_json(file)
    except Damaged:
        # With no claim, a step's results are all kept until it has been run again.
        return {}


@dataclass(frozen=True)
class Leftover:
    """A folder that `clean` lists."""

    path: Path
    what: str
    # An interrupted step that the same command would continue.
    resumable: bool = False
    # A result that its manifest may still ask for.
    doubtful: bool = False

    @property
    def size(self) -> int:
        return size_of(self.path)


def clean(
    results: Path, *, delete: bool = False, unfinished: bool = False
) -> list[tuple[Leftover, int, bool]]:
    """Each leftover, its bytes, and whether it was removed."""
    store = Store(results)
    if not store.entries.is_dir():
        raise InputError(f"{results} is not a results folder of runexp. Name one.")
    with store.exclusively():
        listing = [
            (x, x.size, delete and not x.doubtful and (unfinished or not x.resumable))
            for x in _leftovers(store)
        ]
        for leftover, _, doomed in listing:
            if doomed:
                remove(leftover.path)
    return listing


def _leftovers(store: Store) -> Iterator[Leftover]:
    for path in sorted(store.root.glob("*/.*.tmp")):
        if path.is_dir():
            yield Leftover(path, "an interrupted copy")
    wanted: set[str | None] = set()
    finished: dict[tuple[str, ...], float] = {}
    claimed, doubtful, source = set(), set(), cache(manifest_digest)
    views = {
        file.parent: store.shown(*file.parts[-3:-1]) or {}
        for file in store.root.glob(f"[!.]*/[!.]*/{RECORD}")
    }
    for shown in views.values():
        wanted.update(shown.get("entries") or [shown.get("fingerprint")])
    for file in store.kept.glob("*.json"):
        if not (claim := _read_claim(file)):
            continue
        name, manifest = (
            (claim["experiment"], claim["step"]),
            store.root.resolve() / claim["manifest"],
        )
        claimed.add(name)
        # Deleting a step's folder gives up its results.
        if store.view(*name).exists():
            wanted.update(claim["entries"])
        if manifest.is_file() and source(manifest) != claim["source"]:
            doubtful.add(name)
        elif claim["as_written"]:
            finished[*name, claim["corpus"]] = file.stat().st_mtime
    for entry in (entry for entry in store.names() if entry not in wanted):
        if (record := store.record(entry)) is None:
            yield Leftover(store.entry(entry), "a damaged result")
            continue
        name, corpus = (record["experiment"], record["step"]), record["corpus"]
        is_rerun = (*name, corpus["name"]) in finished
        unknown = name in doubtful or not (
            is_rerun if "may_be_trial" in record else name in claimed
        )
        what = f"result of {'/'.join(name)}, on {corpus['name']}"
        if unknown and corpus.get("limit") is None and store.view(*name).exists():
            advice = "Its manifest may still ask for it: run that, and clean again"
            yield Leftover(store.entry(entry), f"an earlier {what}. {advice}", doubtful=True)
        else:
            yield Leftover(store.entry(entry), f"a superseded {what}")
    for path in sorted(store.entries.glob("[!.]*.work")):
        yield _unfinished(Workspace(path), finished)


def _unfinished(workspace: Workspace, finished: dict[tuple[str, ...], float]) -> Leftover:
    if not workspace.resumable:
        return Leftover(workspace.root, "the logs of a step that did not finish")
    job = json.loads(workspace.job.read_bytes())
    name = f"{job['experiment']}/{job['step']}"
    key = (job["experiment"], job["step"], job.get("corpus", ""))
    if finished.get(key, 0) > workspace.job.stat().st_mtime:
        return Leftover(workspace.root, f"stale checkpoints of {name}, which has finished since")
    return Leftover(workspace.root, f"checkpoints of {name}, which can be resumed", resumable=True)
