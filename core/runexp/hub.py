"""Finding a checkpoint on disk or on the Hugging Face hub. Once it is cached, this is offline.

A name on the hub may end in `@` and a branch, a tag or a commit.
"""

import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal

from runexp.errors import InputError, RunError
from runexp.logs import log

CONFIG = "config.json"
_TEXT_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_VOCABULARIES = ("tokenizer.json", "vocab*", "*.model")


@contextmanager
def _explain_hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors, is_offline_mode
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # Hide the two warnings that it logs for each retry. The final error is enough.
    retries = logging.getLogger("huggingface_hub.utils._http")
    level = retries.level
    retries.setLevel(logging.ERROR)
    try:
        # It would draw its progress bars into a log file too.
        with nullcontext() if sys.stderr and sys.stderr.isatty() else disable_progress_bars():
            yield
    except Exception as error:  # The HTTP client's own errors share no base with the hub's.
        chain = (error, error.__cause__)
        statuses = {getattr(getattr(e, "response", None), "status_code", None) for e in chain}
        if isinstance(error, errors.HFValidationError) or statuses & {401, 403, 404}:
            raise InputError(
                f'the model "{name}" is neither a folder nor a model that the hub will give. Check '
                f"its spelling{' and its revision' * ('@' in name)}, and for a private or gated "
                "model run `hf auth login`."
            ) from error
        if is_offline_mode():
            raise RunError(
                f'the model "{name}" is not a folder or in the cache, and HF_HUB_OFFLINE forbids '
                "downloading it. Unset that variable, or give a folder that holds the model."
            ) from error
        raise RunError(
            f'the model "{name}" is not a folder or in the cache, and could not be downloaded '
            f"({type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}). "
            "Check the network and HF_ENDPOINT, or give a folder that holds the model."
        ) from error
    finally:
        retries.setLevel(level)


def _split_revision(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or None


def cached(name: str, file: str) -> Path | None:
    """The model's snapshot folder in the cache, if it contains `file`."""
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _split_revision(name)
    with _explain_hub_errors(name):
        found = try_to_load_from_cache(repository, file, revision=revision)
    return Path(found).parents[file.count("/")] if isinstance(found, str) else None


def is_downloaded(name: str) -> bool:
    """Whether the model's weights are in the cache."""
    folder = cached(name, CONFIG)
    return folder is not None and _has_weights(folder)


def download(name: str, patterns: Sequence[str]) -> Path:
    """Download the model's files that match `patterns`, and return its snapshot folder."""
    from huggingface_hub import snapshot_download

    repository, revision = _split_revision(name)
    with _explain_hub_errors(name):
        return Path(snapshot_download(repository, revision=revision, allow_patterns=[*patterns]))


def name_of(folder: Path) -> str | None:
    """`owner/name@commit`, for a folder of the cache."""
    kind, *name = folder.parent.parent.name.split("--")
    is_cached = kind == "models" and folder.parent.name == "snapshots"
    return f"{'/'.join(name)}@{folder.name}" if is_cached else None


def checkpoint(
    model: str | Path, up_to: Literal["config", "tokenizer", "weights", "all"] = "all"
) -> Path:
    """The local folder of a Hugging Face model. A hub model's folder is named after its commit.

    `up_to` says what it must contain: config.json alone, with the tokenizer, with the weights,
    or with both.
    """
    folder = _with_config(model)

    def missing_part() -> str | None:
        if up_to in ("weights", "all") and not _has_weights(folder):
            return "weights"
        has_tokenizer = any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)
        return "tokenizer" if up_to in ("tokenizer", "all") and not has_tokenizer else None

    if isinstance(model, str) and missing_part():
        log.info("downloading the %s of %s", missing_part(), model)
        weights = () if up_to == "tokenizer" else (["model*.safetensors"], ["pytorch_model*.bin"])
        for patterns in (_TEXT_FILES, *weights):
            if missing_part():
                download(f"{_split_revision(model)[0]}@{folder.name}", patterns)
    if missing := missing_part():
        raise InputError(f"the model {model} has no {missing}. Give a complete checkpoint.")
    return folder


def _with_config(model: str | Path) -> Path:
    if isinstance(model, Path):
        if not (model / CONFIG).is_file():
            cause = f"has no {CONFIG}" if model.is_dir() else "is not a folder"
            raise InputError(
                f"the model {model} {cause}. Give a folder that save_pretrained wrote."
            )
        return model
    if folder := cached(model, CONFIG):
        return folder
    from huggingface_hub import hf_hub_download

    repository, revision = _split_revision(model)
    with _explain_hub_errors(model):
        return Path(hf_hub_download(repository, CONFIG, revision=revision)).parent


def _has_weights(folder: Path) -> bool:
    for index in ("model.safetensors.index.json", "pytorch_model.bin.index.json"):
        if (folder / index).is_file():
            shards = json.loads((folder / index).read_bytes())["weight_map"].values()
            if all((folder / shard).is_file() for shard in set(shards)):
                return True
    return (folder / "model.safetensors").is_file() or (folder / "pytorch_model.bin").is_file()
