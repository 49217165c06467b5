"""A word-level (or character-level) vocabulary, with optional spelling features."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar
from zlib import crc32

from numpy.typing import NDArray

from runexp.api import Pieces, Tokenizer
from runexp_plugins.encoders import BilstmOptions
from runexp_plugins.encoders.subwords import pad

PADDING, UNKNOWN = 0, 1
WORDS_FILE = "words.json"
BELOW = "below"
# The inputs that the `spelling` option adds, and the number of hash buckets that they share.
FEATURES = ("shapes", "prefixes", "suffixes", "endings")
FEATURE_ROWS = 8192


def spelling(piece: str, lowercase: bool) -> str:
    word = piece.strip() or " "
    return word.lower() if lowercase else word


def shape_of(piece: str) -> str:
    word = piece.strip()
    shape = "".join(
        "0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in word
    )
    # The leading space distinguishes separate words from the parts of "IL-2".
    return " " * piece.startswith(" ") + re.sub(r"(.)\1{4,}", r"\1" * 4, shape)


@lru_cache(2**17)
def feature_rows(piece: str) -> tuple[int, ...]:
    word = piece.strip()
    values = (shape_of(piece), word[:3].lower(), word[-3:].lower(), word[-2:].lower())
    keys = (f"{name} {value}" for name, value in zip(FEATURES, values, strict=True))
    return tuple(crc32(key.encode(errors="replace")) % FEATURE_ROWS for key in keys)


class Words:
    """The tokenizer of a BiLSTM: a table from words to ids."""

    limit = 512
    batch_positions = 2048
    # Descriptions of the inputs, for the model card.
    meanings: ClassVar = {
        "words": f"{PADDING} is padding, {UNKNOWN} unknown, and the rest follow `{WORDS_FILE}`",
        **dict.fromkeys(FEATURES, "A hash of that part of the position's spelling"),
    }

    def __init__(self, words: Sequence[str], lowercase: bool, features: bool = False) -> None:
        self._lowercase = lowercase
        self.features = FEATURES if features else ()
        self.ids = {word: index for index, word in enumerate(words, UNKNOWN + 1)}

    def __len__(self) -> int:
        return len(self.ids) + UNKNOWN + 1

    def _id(self, piece: str) -> int:
        return self.ids.get(spelling(piece, self._lowercase), UNKNOWN)

    def cost(self, piece: str) -> int:
        return 1

    def knows(self, piece: str) -> bool:
        return self._id(piece) != UNKNOWN or bool(self.features)

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        inputs = {"words": pad([list(map(self._id, pieces)) for pieces in texts], PADDING)}
        for at, name in enumerate(self.features):
            inputs[name] = pad([[feature_rows(piece)[at] for piece in text] for text in texts], 0)
        return inputs

    def save(self, folder: Path) -> None:
        (folder / WORDS_FILE).write_text(json.dumps(list(self.ids)), encoding="utf-8")

    @classmethod
    def load(cls, options: BilstmOptions, folder: Path) -> "Words":
        return cls(
            json.loads((folder / WORDS_FILE).read_bytes()), options.lowercase, options.spelling
        )


def load_words(options: BilstmOptions, folder: Path) -> Tokenizer:
    if options.below:
        return options.below.load_tokenizer(folder / BELOW)
    return Words.load(options, folder)
