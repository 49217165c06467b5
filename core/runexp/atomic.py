"""Files that appear whole or not at all."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def sibling(path: Path) -> Path:
    """An unused hidden name beside `path`, so that a rename onto `path` stays on one disk."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write. It takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = sibling(path)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, chunks: Iterable[str]) -> None:
    """Stream `chunks` to `path` as UTF-8, with line ends as given."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as out:
        out.writelines(chunks)


def write_json(path: Path, value: Any) -> None:
    write_text(path, [json.dumps(value, ensure_ascii=False, indent=2), "\n"])
