"""runexp's two exception types, helpers for messages, and detection of resource errors."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """A file, key or flag is wrong. The message says where, why and what to do. Exit status 2."""


class RunError(RuntimeError):
    """The input was valid, but the work failed. Exit status 1."""

    # Set by `runexp.run`: the results table, with the unfinished steps marked.
    table: Any = None


def unreadable(path: Path, error: OSError) -> str:
    denied = isinstance(error, PermissionError)
    remedy = "Ask its owner for permission to read it." if denied else "Check the path."
    return f"{path} cannot be read: {error.strerror}. {remedy}"


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest of `choices`, or else lists them."""
    known = sorted(choices)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def count(number: int, noun: str) -> str:
    """`1 record`, `2,000 records`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 10) -> str:
    """`a, b`, or for a longer list `a, b and 5 more`."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


# Each library has its own message for running out of memory or disk space.
_NO_MEMORY = (
    *("out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "bad allocation"),
    # cuBLAS and cuDNN.
    *("ALLOC_FAILED", "ALLOCATION_FAILED"),
    # ONNX Runtime.
    *("Failed to allocate memory", "is smaller than requested bytes"),
)
_NO_SPACE = ("No space left on device", "not enough space on the disk", "Disk quota exceeded")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def is_out_of_memory(error: BaseException) -> bool:
    typed = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return typed or (isinstance(error, RuntimeError) and any(w in str(error) for w in _NO_MEMORY))


def is_disk_full(error: BaseException) -> bool:
    return any(
        getattr(link, "errno", None) == errno.ENOSPC or any(w in str(link) for w in _NO_SPACE)
        for link in _chain(error)
    )


def disk_full_message(folder: Path) -> str:
    return (
        f"the disk that holds {folder} is full. Free some space (see `runexp clean`), and run "
        "the same command again to continue."
    )


# Maps a module to the extra that installs it. All other modules are in the full install.
_EXTRAS = {
    **dict.fromkeys(["fastapi", "starlette", "uvicorn"], "serve"),
    "pyarrow": "parquet",
    "openai": "llm",
    **dict.fromkeys(["docx", "pypdfium2"], "documents"),
    "submitit": "slurm",
    **{name: name for name in ("spacy", "tensorboard", "mlflow")},
}
_PACKAGES = {"docx": "python-docx", "ahocorasick": "pyahocorasick", "sklearn": "scikit-learn"}
_FOR_TRAINING = ("torch", "transformers", "safetensors", "filelock", "psutil", "runexp_experiments")


@contextmanager
def explain_missing_dependency() -> Iterator[None]:
    """Turn a missing package into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module in ("", "runexp", "runexp_plugins"):
            raise
        package = _PACKAGES.get(module, module)
        remedy = f"Run `pip install {package}`."
        if module in _EXTRAS:
            remedy = (
                f'Install runexp again with the extra "{_EXTRAS[module]}", as in '
                f'`pip install "PATH[{_EXTRAS[module]}]"`, where PATH is what you installed.'
            )
        elif module in _FOR_TRAINING:
            remedy = (
                "The light install only predicts with what `runexp export` wrote. For all else, "
                "run `pip install .` in a clone of runexp."
            )
        raise InputError(
            f"this needs the package {package}, which is not installed. {remedy}"
        ) from error
