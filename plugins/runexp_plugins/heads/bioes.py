"""BIOES tag ids: 0 is O, and each label has four consecutive ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.api import Target

BEGIN, INSIDE, END, SINGLE = range(4)
# The score of an illegal transition. It is finite, so that no gradient through it is NaN.
ILLEGAL = -1e4


def tag(label: Any, part: int) -> Any:
    """`label` is an index, or an array of them."""
    return 1 + 4 * label + part


def names(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{part}-{label}" for label in labels for part in "BIES")]


def fallbacks(name: str) -> list[str]:
    """The tags that can replace this one in a smaller scheme, such as BIO, best first."""
    parts = {"O": "O", "B": "BISE", "I": "IEBS", "E": "EISB", "S": "SBIE"}[name[0]]
    return [part + name[1:] for part in parts]


def to_tags(spans: Sequence[Target], length: int) -> list[int]:
    tags = [0] * length
    for start, end, label in spans:
        tags[start:end] = [tag(label, INSIDE)] * (end - start)
        tags[start], tags[end - 1] = tag(label, BEGIN), tag(label, END)
        if end - start == 1:
            tags[start] = tag(label, SINGLE)
    return tags


def legal(labels: int) -> NDArray[np.bool_]:
    """(tag + 1, tag + 1): whether the column may follow the row. The last is start and end."""
    label, part = np.divmod(np.arange(4 * labels + 2) - 1, 4)
    part[[0, -1]] = SINGLE
    is_open, continues = np.isin(part, (BEGIN, INSIDE)), np.isin(part, (INSIDE, END))
    return np.where(is_open[:, None], continues & (label[:, None] == label), ~continues)
