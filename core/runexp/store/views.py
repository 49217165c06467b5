"""A step's folder, `RESULTS/<experiment>/<step>`, which shows a result of the store.

It is a copy, so nothing that a user does to it reaches the store.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from runexp.atomic import sibling, write_json
from runexp.digests import changed_files, digest, digest_files, list_files
from runexp.errors import InputError
from runexp.evaluation.results import RECORD
from runexp.logs import log
from runexp.manifest.steps import Manifest
from runexp.models.integrity import DESCRIPTION
from runexp.steps.context import Stored
from runexp.store.entries import DISPENSABLE, Store

# The folders that runexp fills in a step's.
PARTS = ("model/", *DISPENSABLE)


def is_current(store: Store, record: dict[str, Any]) -> bool:
    """Whether the step's folder already shows that run.json, with all its files unchanged."""
    view = store.view(record["experiment"], record["step"])
    with store.lock("views"):
        shown = store.shown(record["experiment"], record["step"]) or {}
        if changed := changed_files(view, shown.pop("files", {})):
            note = "%s: these files were changed or lost, and are replaced: %s"
            log.warning(note, view, ", ".join(changed))
        return shown == record and not changed


@contextmanager
def replacing_view(store: Store, stored: Stored, record: dict[str, Any]) -> Iterator[Path]:
    """Yield a copy of the stored result to add files to. It then becomes the step's folder."""
    view = store.view(record["experiment"], record["step"])
    names = (name for name in stored.record["files"] if name.startswith("model/"))
    sources = {name: stored.folder / name for name in names}
    sources |= {f"logs/{file.name}": file for file in stored.folder.glob("logs/*")}
    sources |= {f"predictions/{split}.jsonl": file for split, file in stored.predictions.items()}
    draft = sibling(view)
    try:
        for name, source in sources.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft / name)
        yield draft
        write_json(draft / RECORD, record | {"files": digest_files(draft)})
        with store.lock("views"):
            old = view.rename(sibling(view)) if view.exists() else None
            draft.rename(view)
            if old:
                _retire(store, old, view)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _retire(store: Store, old: Path, view: Path) -> None:
    """Remove a replaced folder. Keep the user's files, and a result that the store lacks."""
    shown = store.shown(old.parent.name, old.name) or {}
    entry = store.entry(str(shown.get("fingerprint")))
    only_copy = bool(shown) and not entry.exists()
    written = shown.get("files") or [name for name in list_files(old) if name.startswith(PARTS)]
    for path in sorted(old.rglob("*")):
        inside = path.relative_to(old)
        is_theirs = (path.is_file() or path.is_symlink()) and inside.as_posix() not in written
        if is_theirs and not (view / inside).exists():
            (view / inside).parent.mkdir(parents=True, exist_ok=True)
            path.rename(view / inside)
    home = store.entry(digest(shown.get("ingredients")))
    if only_copy and not home.exists():
        write_json(old / RECORD, shown | {"fingerprint": home.name})
        old.rename(home)
    else:
        shutil.rmtree(old)


def check_views(store: Store, manifest: Manifest[Any], steps: Collection[str]) -> None:
    """Refuse to replace what runexp did not write, and warn of another manifest's results."""
    origin = store.relative(manifest.path)
    for view in (store.view(manifest.name, step) for step in steps):
        ours = any(
            any(view.glob(sign)) for sign in (RECORD, f"model/{DESCRIPTION}", "gold/*.jsonl")
        )
        if view.exists() and not ours and (view.is_file() or any(view.iterdir())):
            raise InputError(
                f"{view} exists, and is not a result of runexp. Move it, or give another --results."
            )
    others = {record.get("manifest", origin) for _, record in _views(store, manifest.name)} - {
        origin
    }
    for other in sorted((store.root.resolve() / other).resolve() for other in others):
        if other.exists():
            log.warning(
                '%s holds results of %s, which those of %s replace. To keep both, put name = "..." '
                "at the top of one manifest. Running the other again brings its results back.",
                *(store.root / manifest.name, other, manifest.path),
            )


def mark_dropped(store: Store, manifest: Manifest[Any]) -> None:
    """Put a note in the folders of steps that the manifest no longer has. They stay whole."""
    with store.lock("views"):
        for folder, record in _views(store, manifest.name):
            if folder.name not in manifest.steps:
                write_json(folder / RECORD, record | {"note": "no longer in the manifest"})


def _views(store: Store, name: str) -> list[tuple[Path, dict[str, Any]]]:
    folders = (file.parent for file in (store.root / name).glob(f"[!.]*/{RECORD}"))
    return [(folder, record) for folder in folders if (record := store.shown(name, folder.name))]
