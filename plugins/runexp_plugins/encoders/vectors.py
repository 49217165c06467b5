"""Word vectors in text form: word2vec's, with a first line of sizes, or GloVe's, without."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from runexp.api import InputError
from runexp_plugins.encoders import BilstmOptions


def read_vectors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    declared, size, found = None, 0, 0
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            fields = _fields(raw, path, number)
            if number == 1 and len(fields) == 2 and all(map(str.isdecimal, fields)):
                declared, size = map(int, fields)
            elif fields != [""]:
                size, found = size or len(fields) - 1, found + 1
                # Some files have words with a space in them, so the numbers count from the right.
                yield " ".join(fields[:-size]) or " ", _numbers(fields, size, f"{path}:{number}")
    if not found or declared not in (None, found):
        expected = f", but its first line promises {declared}" if declared else ""
        raise InputError(f"{path} has {found} vectors{expected}. Give a complete file.")


def _fields(raw: bytes, path: Path, number: int) -> list[str]:
    try:
        return raw.decode("utf-8-sig").replace("\t", " ").rstrip("\r\n ").split(" ")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}:{number}: this is not UTF-8 text. Save the vectors as text, not binary."
        ) from error


def _numbers(fields: list[str], size: int, place: str) -> NDArray[np.float32]:
    fault = f"{place}: expected a word and {size or 'some'} finite numbers. Mend the line."
    try:
        vector = np.array(fields[-size:], dtype=np.float32)
    except ValueError as error:
        raise InputError(fault) from error
    if not 0 < size < len(fields) or not np.isfinite(vector).all():
        raise InputError(fault)
    return vector


def check_vectors(options: BilstmOptions) -> None:
    for _ in read_vectors(options.vectors) if options.vectors else ():
        pass
