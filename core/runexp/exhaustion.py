"""Recognising that memory or disk ran out, which each library words in its own way."""

import errno
from collections.abc import Iterator
from pathlib import Path

_NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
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
