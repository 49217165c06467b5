"""Subword tokenization: from positions to the tokens of a Hugging Face vocabulary.

By default each position is tokenized alone. So no token straddles two positions, and no offset can
drift through unknown tokens, dropped characters or case folding.
"""

import json
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from runexp.api import Pieces
from runexp_plugins.encoders import TransformerOptions

LAYOUT_FILE = "subwords.json"
CACHED_PIECES = 2**17
# A position is alone in its token, or is the last, the first or a middle one of several.
PLACES_IN_TOKEN = 4

Splitter = Callable[[str], Sequence[int]]


@dataclass(frozen=True)
class Layout:
    """The special tokens around a window, and the maximum number of tokens between them."""

    before: Sequence[int]
    after: Sequence[int]
    padding: int
    unknown: int
    limit: int


class Subwords:
    """The tokenizer of a transformer."""

    shares_tokens = False
    # Descriptions of the inputs, for the model card.
    meanings: ClassVar = {
        "ids": f"The ids of the tokens, between the special ones that `{LAYOUT_FILE}` lists",
        "real": "Which tokens are not padding",
        "first": "The index of each position's first token",
        "place": "1 if the position before shares its token, plus 2 if the one after does",
    }

    def __init__(self, split: Splitter, layout: Layout) -> None:
        self._split = split
        self.layout = layout
        self.limit = layout.limit
        self.ids = lru_cache(CACHED_PIECES)(self._find_ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subwords, (self._split, self.layout)

    def _spelling(self, piece: str) -> tuple[str, Sequence[int]]:
        # Some vocabularies, BERT's Chinese one among them, lack capitals or full-width forms.
        for spelling in (piece, unicodedata.normalize("NFKC", piece).lower()):
            ids = self._split(spelling)
            if ids and self.layout.unknown not in ids:
                return spelling, ids
        return piece, self._split(piece) or [self.layout.unknown]

    def _find_ids(self, piece: str) -> tuple[int, ...]:
        return tuple(self._spelling(piece)[1][: max(1, self.limit // 4)])

    def cost(self, piece: str) -> int:
        return len(self.ids(piece))

    def knows(self, piece: str) -> bool:
        return self.layout.unknown not in self.ids(piece)

    def _tokens(self, pieces: Pieces) -> tuple[Sequence[int], Sequence[int]]:
        """A window's token ids, and the index of each position's first token."""
        parts = list(map(self.ids, pieces))
        return [*chain(*parts)], [0, *accumulate(map(len, parts))][:-1]

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        before, after, windows = self.layout.before, self.layout.after, [*map(self._tokens, texts)]
        rows = [[*before, *ids, *after] for ids, _ in windows]
        starts = [[len(before) + index for index in first] for _, first in windows]
        lengths = np.array(list(map(len, rows)))
        return {
            "ids": pad(rows, self.layout.padding),
            "real": np.arange(lengths.max()) < lengths[:, None],
            "first": pad(starts, 0),
        }

    def save(self, folder: Path) -> None:
        (folder / LAYOUT_FILE).write_text(json.dumps(asdict(self.layout)), encoding="utf-8")


class OwnPieces(Subwords):
    """Tokenizes a whole window, as in pretraining. Several positions may share a token."""

    shares_tokens = True

    def __init__(self, split: Splitter, layout: Layout, whole: Callable[[str], Any]) -> None:
        super().__init__(split, layout)
        self._whole = whole
        self._spelled = lru_cache(CACHED_PIECES)(lambda piece: self._spelling(piece)[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnPieces, (self._split, self.layout, self._whole)

    def _tokens(self, pieces: Pieces) -> tuple[Sequence[int], Sequence[int]]:
        spelled = list(map(self._spelled, pieces))
        # Leave it to the tokenizer whether to add a prefix space.
        spelled[0] = spelled[0].lstrip(" ")
        found = self._whole("".join(spelled))
        # Windows are sized by tokenizing each position alone, which can underestimate the length.
        if not 0 < len(found.ids) <= self.limit:
            return super()._tokens(pieces)
        ends = list(accumulate((end for _, end in found.offsets), max))
        starts = [0, *accumulate(map(len, spelled))][:-1]
        return found.ids, [min(bisect_right(ends, start), len(ends) - 1) for start in starts]

    def encode(self, texts: Sequence[Pieces]) -> dict[str, NDArray[Any]]:
        inputs = super().encode(texts)
        real = np.arange(1, inputs["first"].shape[1]) < np.array([[len(text)] for text in texts])
        shared = ((np.diff(inputs["first"]) == 0) & real).astype(np.int64)
        earlier, later = np.pad(shared, ((0, 0), (1, 0))), np.pad(shared, ((0, 0), (0, 1)))
        return inputs | {"place": earlier + 2 * later}


def pad(rows: Sequence[Sequence[int]], value: int) -> NDArray[np.int64]:
    padded = np.full((len(rows), max(map(len, rows))), value, dtype=np.int64)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def fast_subwords(definition: str, layout: Layout, own_pieces: bool) -> Subwords:
    """Split with the `tokenizers` library, given the content of a tokenizer.json."""
    fast = _FastTokenizer(definition)
    return OwnPieces(fast.split, layout, fast.whole) if own_pieces else Subwords(fast.split, layout)


class _FastTokenizer:
    def __init__(self, definition: str) -> None:
        from tokenizers import Tokenizer

        plain = json.loads(definition) | {"truncation": None, "padding": None}
        word_start = Tokenizer.from_str(json.dumps(plain))
        unmarked = {key: _without_word_mark(plain[key]) for key in ("normalizer", "pre_tokenizer")}
        same = all(plain[key] == value for key, value in unmarked.items())
        mid_word = word_start if same else Tokenizer.from_str(json.dumps(plain | unmarked))
        word_start.encode_special_tokens = mid_word.encode_special_tokens = True
        self._word_start, self._mid_word = word_start, mid_word

    def __reduce__(self) -> tuple[Any, ...]:
        # The library's own pickle forgets `encode_special_tokens`.
        return _FastTokenizer, (self._word_start.to_str(),)

    def split(self, piece: str) -> Sequence[int]:
        tokenizer = self._word_start if piece.startswith(" ") else self._mid_word
        return tokenizer.encode(piece, add_special_tokens=False).ids

    def whole(self, text: str) -> Any:
        return self._word_start.encode(text, add_special_tokens=False)


def _without_word_mark(part: Any) -> Any:
    """Edit a tokenizer.json part, so that BPE and SentencePiece add no word-start marker."""
    if isinstance(part, list):
        return [_without_word_mark(item) for item in part]
    if not isinstance(part, dict):
        return part
    changes = {"add_prefix_space": False, "prepend_scheme": "never", "prepend": ""}
    return {key: changes.get(key, _without_word_mark(value)) for key, value in part.items()}


def slow_subwords(tokenizer: Any, layout: Layout) -> Subwords:
    """Split with a slow (pure Python) tokenizer, which gives no offsets."""
    return Subwords(partial(tokenizer.encode, add_special_tokens=False), layout)


def load_subwords(options: TransformerOptions, folder: Path) -> Subwords:
    layout = Layout(**json.loads((folder / LAYOUT_FILE).read_bytes()))
    if (file := folder / "tokenizer.json").is_file():
        return fast_subwords(file.read_text("utf-8"), layout, options.own_pieces)
    from transformers import AutoTokenizer

    return slow_subwords(AutoTokenizer.from_pretrained(folder, trust_remote_code=False), layout)
