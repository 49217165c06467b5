"""Checkpoints: `step-<number>-<hash of the content>.pt`, of which the last two are kept."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from runexp.atomic import replacing
from runexp.errors import InputError
from runexp.logs import log

FORMAT = 1


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@dataclass
class Checkpoints:
    """The folder in which one step saves its state."""

    folder: Path
    # The latest checkpoint that is known to be intact.
    _latest: Path | None = None

    def save(self, step: int, state: Mapping[str, Any]) -> None:
        unnamed = self.folder / "unnamed"
        with replacing(unnamed) as draft, draft.open("wb") as file:
            torch.save({"format": FORMAT, **state}, file)
        saved = unnamed.replace(self.folder / f"step-{step:09}-{_digest(unnamed)}.pt")
        for other in set(self.folder.iterdir()) - {saved, self._latest}:
            other.unlink()
        self._latest = saved

    def load(self) -> dict[str, Any] | None:
        """Load the newest checkpoint whose hash matches its content."""
        for path in sorted(self.folder.glob("step-*.pt"), reverse=True):
            if not path.stem.endswith(_digest(path)):
                log.warning("the checkpoint %s is damaged, so an earlier state is used", path)
                continue
            state = torch.load(path, map_location="cpu", weights_only=True)
            if state["format"] > FORMAT:
                raise InputError(f"{path} is from a later runexp. Upgrade it, or delete the file.")
            self._latest = path
            return state
        return None
