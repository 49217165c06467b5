"""Checking a model's files against the digests in `runexp.json`.

Format 1 recorded no digests. All handling of it is in `_format_1_digests`.
"""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runexp.digests import changed_files, digest_path, list_files
from runexp.errors import InputError, unreadable
from runexp.evaluation.results import read_declaration

FORMAT = 2
DESCRIPTION = "runexp.json"
CARD = "README.md"

# A tokenizer's files in format 1. If one is missing, transformers silently builds a wrong one.
_TOKENIZER_PARTS = (
    ("subwords.json",),
    ("tokenizer_config.json",),
    ("tokenizer.json", "vocab*", "*.model"),
)


def damaged(folder: Path, cause: object) -> InputError:
    return InputError(
        f"{folder} is damaged or incomplete: {str(cause).rstrip('.')}. Copy the model again, or "
        "run its manifest again."
    )


def digest_model(folder: Path) -> dict[str, str]:
    """A digest of each file, including a vote's members, but not cards, which users may edit."""
    return {name: digest_path(folder / name) for name in list_files(folder) if _is_model_file(name)}


def read_verified(folder: Path) -> dict[str, Any]:
    """The content of `runexp.json`, after verifying each file that it lists under `files`."""
    content = _read_json(folder, DESCRIPTION)
    try:
        version, plugins = content["format"], {plugin["name"] for plugin in content["plugins"]}
        files = dict(content["files"]) if version == FORMAT else None
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{DESCRIPTION} is not as it was saved ({error!r})") from error
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{folder / DESCRIPTION} has format {version}; this runexp reads {FORMAT}. Upgrade it."
        )
    if files is None:
        files = _format_1_digests(folder, "transformer" in plugins)
    if changed := changed_files(folder, files):
        cause = f"{', '.join(changed)} changed or went missing after the model was saved"
        raise damaged(folder, cause)
    return dict(content, files=files)


def saved_files(folder: Path) -> list[str]:
    """The files that were saved with the model, excluding those of a vote's members."""
    return [name for name in read_verified(folder)["files"] if not name.startswith("members/")]


def copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def _is_model_file(name: str) -> bool:
    *_, last = parts = name.split("/")
    return name != DESCRIPTION and last != CARD and not any(p.startswith(".") for p in parts)


def _read_json(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_bytes())
    except FileNotFoundError as error:
        raise damaged(folder, f"{name} is missing") from error
    except OSError as error:
        raise InputError(unreadable(folder / name, error)) from error
    except ValueError as error:
        raise damaged(folder, f"{name} is not valid JSON ({error})") from error


def _format_1_digests(folder: Path, has_transformer: bool) -> dict[str, str]:
    """The digests that the model's step recorded, if it has any.

    Otherwise check the JSON and tokenizer files, and digest the files as they are. Weights that
    are missing or truncated fail when they are loaded.
    """
    of_step = read_declaration(folder.absolute() / DESCRIPTION, "model").files
    inside = {n.removeprefix("model/"): of_step[n] for n in of_step if n.startswith("model/")}
    if recorded := {name: digest for name, digest in inside.items() if _is_model_file(name)}:
        return recorded
    files = digest_model(folder)
    for name in (name for name in files if name.endswith(".json")):
        _read_json(folder, name)
    marks = {parts[0] for parts in _TOKENIZER_PARTS} if has_transformer else set()
    for place in {Path(name).parent for name in files if Path(name).name in marks}:
        for patterns in _TOKENIZER_PARTS:
            if not any(any((folder / place).glob(pattern)) for pattern in patterns):
                raise damaged(folder, f"{(place / patterns[0]).as_posix()} is missing")
    return files
