"""Checking that a model folder still has the files that were saved in it."""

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

# What format 1 saved of a transformer's tokenizer. Without a part, transformers loads another.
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
    """A digest of each file, those of a vote's members included. Cards may be edited."""
    return {name: digest_path(folder / name) for name in _model_files(folder)}


def read_verified(folder: Path) -> dict[str, Any]:
    """The content of `runexp.json`, after a check of each file that it lists under `files`.

    Format 1 has no such list, so it gets one here.
    """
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
        files = _digests_of_step(folder) or _check_format_1(folder, "transformer" in plugins)
    if changed := changed_files(folder, files):
        cause = f"{', '.join(changed)} changed or went missing after the model was saved"
        raise damaged(folder, cause)
    return dict(content, files=files)


def saved_files(folder: Path) -> list[str]:
    """The model's own files, without its members' and any that a user has added since."""
    return [name for name in read_verified(folder)["files"] if not name.startswith("members/")]


def copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def _model_files(folder: Path) -> list[str]:
    return [name for name in list_files(folder) if _is_model_file(name)]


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


def _digests_of_step(folder: Path) -> dict[str, str]:
    """Those that the step around a model lists, if it has been run since release 1."""
    published = read_declaration(folder.absolute() / DESCRIPTION, "model").files
    inside = {n.removeprefix("model/"): published[n] for n in published if n.startswith("model/")}
    return {name: digest for name, digest in inside.items() if _is_model_file(name)}


def _check_format_1(folder: Path, has_transformer: bool) -> dict[str, str]:
    """Refuse what can be seen without digests, and return those of the files as they are.

    Weights that are missing or cut short fail when they are loaded.
    """
    files = digest_model(folder)
    for name in (name for name in files if name.endswith(".json")):
        _read_json(folder, name)
    marks = {parts[0] for parts in _TOKENIZER_PARTS} if has_transformer else set()
    for place in {Path(name).parent for name in files if Path(name).name in marks}:
        for patterns in _TOKENIZER_PARTS:
            if not any(any((folder / place).glob(pattern)) for pattern in patterns):
                raise damaged(folder, f"{(place / patterns[0]).as_posix()} is missing")
    return files
