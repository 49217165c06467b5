"""Finding the train, dev, test and unlabelled files of a folder by their names."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from runexp.errors import InputError, some
from runexp.io.documents import holds_documents
from runexp.io.formats import Format, folder_formats
from runexp.io.source import Source
from runexp.logs import log

_SPLIT_PATTERNS = {
    "train": "train",
    "dev": "dev|valid",
    "test": "test",
    "unlabelled": "unlabell?ed",
}
# Words that happen to contain a split's name.
_LOOKALIKES = re.compile("latest|contest|greatest|fastest|shortest|device|invalid|constrain")
# Hugging Face's shard names, such as train-00000-of-00002.parquet.
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})")

_ABOUT = ("readme", "license", "licence")


def splits_named_by(name: str) -> list[str]:
    plain = _LOOKALIKES.sub(" ", name.lower())
    splits = [split for split, mark in _SPLIT_PATTERNS.items() if re.search(mark, plain)]
    if len(splits) == 2 and "unlabelled" in splits:
        # Only a test file may lack labels, so `train_unlabelled` is extra text.
        return ["test" if "test" in splits else "unlabelled"]
    return splits


def find_splits(
    folder: Path, wanted: Collection[str], formats: Mapping[str, Format]
) -> dict[str, list[Path]]:
    """The paths of each wanted split in the folder: a file, its shards, or a subfolder."""
    entries = _entries(folder)
    named = {entry: splits_named_by(entry.name) for entry in entries}
    files = [entry for entry in entries if not entry.is_dir()]
    if (files and folder_formats(Source(folder), formats)) or _is_one_split(folder, named, formats):
        # The documents of one split may have "test" in their names by chance.
        marked = [split for file in files for split in named[file]]
        splits = set(marked if 2 * len(marked) > len(files) else ()) or {"train"}
        if len(splits) == 1:
            return {split: [folder] for split in splits if split in wanted}
    found: dict[str, list[Path]] = {}
    for split in wanted:
        candidates = [file for file in files if split in named[file]] or [
            entry
            for entry in entries
            if split in named[entry] and entry.is_dir() and _is_split(entry, formats)
        ]
        _check_candidates(folder, split, candidates)
        for entry in candidates:
            if any(entry in paths for paths in found.values()):
                raise InputError(
                    f"{entry}: the name fits the splits {' and '.join(named[entry])}. "
                    "Rename it, or name each split's file in [data]."
                )
        if candidates:
            found[split] = candidates
    if not any(named.values()) and (folder / "data").is_dir():
        return find_splits(folder / "data", wanted, formats)
    if unused := [file.name for file in files if not named[file]]:
        log.info("%s: not read, as no split is named: %s.", folder, some(unused, 5))
    for entry in entries:
        if entry.is_dir() and any(s in wanted and s not in found for s in named[entry]):
            log.info("%s: not read, as it holds no documents, BRAT or Parquet files.", entry)
    return found


def _is_split(folder: Path, formats: Mapping[str, Format]) -> bool:
    return bool(folder_formats(Source(folder), formats)) or holds_documents(Source(folder), formats)


def _is_one_split(
    folder: Path, named: Mapping[Path, list[str]], formats: Mapping[str, Format]
) -> bool:
    """Whether the folder holds documents, and nothing that may be a corpus's file or split."""
    files = [e for e in named if not (e.is_dir() or e.name.lower().startswith(_ABOUT))]
    marked = [entry for entry in named if named[entry] or entry.name == "data"]
    if len(files) == 1 or any(map(Path.is_dir, marked)) or 4 * len(marked) > len(files):
        return False
    of_records = (f for f in formats.values() if not getattr(f, "DOCUMENTS", False))
    suffixes = {suffix for f in of_records for suffix in getattr(f, "EXTENSIONS", ())}
    has_records = any(suffixes.intersection(file.suffixes) for file in files)
    return not has_records and holds_documents(Source(folder), formats)


def _entries(folder: Path) -> list[Path]:
    """The folder's entries, without hidden files and Excel's lock files (~$train.xlsx)."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}).") from error


def _check_candidates(folder: Path, split: str, candidates: Sequence[Path]) -> None:
    shards = {shard and shard.groups() for shard in (_SHARD.match(c.name) for c in candidates)}
    if len(shards) == 1 and (shard := shards.pop()):
        if int(shard[1]) != len(candidates):
            raise InputError(
                f"{folder}: the {split} split has {int(shard[1])} parts by their names, and "
                f"{len(candidates)} are here. Fetch the rest, or choose with data.{split}."
            )
    elif len(candidates) > 1:
        names = ", ".join(path.name for path in candidates[:5]) + ", ..." * (len(candidates) > 5)
        raise InputError(
            f"{folder}: several files could be the {split} split: {names}. "
            f"Move all but one away, or choose with data.{split}."
        )
