"""Telling a data folder's splits by the names of its files."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

from runexp.errors import InputError

log = logging.getLogger("runexp")

_MARKS = {"train": "train", "dev": "dev|valid", "test": "test", "unlabelled": "unlabell?ed"}
# Words that hold a mark by chance.
_LOOKALIKES = re.compile("latest|contest|greatest|fastest|shortest|device|invalid|constrain")


def splits_named_by(name: str) -> list[str]:
    plain = _LOOKALIKES.sub(" ", name.lower())
    splits = [split for split, mark in _MARKS.items() if re.search(mark, plain)]
    if len(splits) == 2 and "unlabelled" in splits:
        # Only a test file may lack labels, so `train_unlabelled` is extra text.
        return ["test" if "test" in splits else "unlabelled"]
    return splits


def find_splits(folder: Path, wanted: Collection[str]) -> dict[str, Path]:
    """The file of each wanted split that the folder has."""
    try:
        files = sorted(p for p in folder.iterdir() if not p.name.startswith(".") and not p.is_dir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}).") from error
    named = {file: splits_named_by(file.name) for file in files}
    found: dict[str, Path] = {}
    for split in wanted:
        candidates = [file for file in files if split in named[file]]
        if len(candidates) > 1:
            raise InputError(
                f"{folder}: several files could be the {split} split: "
                f"{', '.join(file.name for file in candidates)}. "
                f"Move all but one away, or choose with data.{split}."
            )
        for file in candidates:
            if file in found.values():
                raise InputError(
                    f"{file}: the name fits the splits {' and '.join(named[file])}. "
                    "Rename it, or name each split's file in [data]."
                )
            found[split] = file
    if unused := [file.name for file in files if not named[file]]:
        more = f" and {len(unused) - 5:,} more" if len(unused) > 5 else ""
        log.info("%s: not read, as no split is named: %s%s.", folder, ", ".join(unused[:5]), more)
    return found
