"""Counts of a model's training text, by which it judges line ends and unfamiliar text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import accumulate, chain, repeat
from operator import ge
from pathlib import Path
from statistics import fmean
from typing import Any, Self
from zlib import crc32

import regex

from runexp.records import Example, has_classes
from runexp.text.folding import fold
from runexp.text.normalising import normalise
from runexp.text.positions import SIMPLE_TEXT, SIMPLE_WORD, UNSPACED_SCRIPTS

FILE = "statistics.npz"
# A larger corpus is sampled down to about this many characters.
MAX_CHARACTERS = 1_000_000
# With this share of multi-line training texts, a line end is an ordinary part of a text.
MULTILINE_SHARE = 0.1
# A word, or a pair of words, counts as half known if it occurred this often.
HALF_KNOWN = 3
# A text is familiar if its known share is at least FAMILIAR_MARGIN times that of the least typical
# training texts, which are those at the quantile ATYPICAL.
ATYPICAL, FAMILIAR_MARGIN = 0.01, 0.8
# Familiarity is judged by the start of a text, of this many characters.
JUDGED_CHARACTERS = 500
# The marks that end a sentence or a clause, in ASCII, full-width and Arabic forms.
PUNCTUATION = ".,;:!?\u2026\u3001\u3002\uff0e\uff0c\uff1b\uff1a\uff01\uff1f\u060c\u061f\u0964"

# Every word is also counted as ANY, and one that occurs once as RARE, which stands for new words.
ANY, RARE = b"\tany", b"\trare"
# A word's roles. Each is counted like a pair of the word and this marker.
TEXT_START, TEXT_END, SPAN_START, SPAN_END = b"\t(", b"\t)", b"\t[", b"\t]"

_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]+|\S")


def words_of(text: str) -> list[bytes]:
    """The words and punctuation marks, in lower case, with digits as 0 and after a space."""
    text = fold(text)[0].lower()
    return list(map(_key, (SIMPLE_WORD if SIMPLE_TEXT.fullmatch(text) else _WORD).findall(text)))


@lru_cache(2**16)
def _key(word: str) -> bytes:
    return f" {normalise(word, ('digits',))}".encode()


def length_key(words: int) -> bytes:
    """The key of the number of spans that have so many words."""
    return b"\t%d" % words


def _features(words: Sequence[bytes]) -> Iterator[int]:
    """The hash of each word, and of each pair of neighbours."""
    hashes = list(map(crc32, words))
    return chain(hashes, map(crc32, words[1:], hashes))


@dataclass(frozen=True)
class TextStatistics:
    """What a model's training texts were like. It holds hashes of their words, and no text."""

    counts: dict[int, int]
    # The least share of known words and pairs in a familiar text.
    familiar_share: float
    # Whether a line end may separate two texts, since the training texts were single lines.
    splits_lines: bool
    # The punctuation marks that no training span ends in.
    stray: str

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> Self:
        last = {fold(e.text[s.end - 1])[0] for e in examples for s in e.spans or ()}
        stray = "".join(mark for mark in PUNCTUATION if fold(mark)[0] not in last)
        multiline = sum("\n" in example.text.strip() for example in examples)
        splits_lines = multiline < MULTILINE_SHARE * len(examples) and not has_classes(examples)
        step = 1 + sum(len(example.text) for example in examples) // MAX_CHARACTERS
        # Texts with the same words count once, or each would make its copies look typical.
        texts = {tuple(words_of(example.text)): example for example in examples[::step]}
        texts.pop((), None)
        counts = Counter(feature for words in texts for feature in _features(words))
        shares = sorted(_held_out_share(e.text, words, counts) for words, e in texts.items()) or [0]
        for words, example in texts.items():
            roles = [(word, b"") for word in words]
            roles += [(words[0], TEXT_START), (words[-1], TEXT_END)]
            for span in example.spans or ():
                if not span.subject and (mention := words_of(example.text[span.start : span.end])):
                    roles += [(mention[0], SPAN_START), (mention[-1], SPAN_END)]
                    counts[crc32(length_key(len(mention)))] += 1
            counts.update(crc32(word + role) for word, role in roles if role)
            counts.update(crc32(ANY + role) for _, role in roles)
            counts.update([crc32(RARE + role) for word, role in roles if counts[crc32(word)] == 1])
        familiar_share = FAMILIAR_MARGIN * shares[int(ATYPICAL * len(shares))]
        return cls(dict(counts), familiar_share, splits_lines, stray)

    def count(self, *key: bytes) -> int:
        """How often a word, a pair of words, or a word in a role occurred."""
        return self.counts.get(crc32(b"".join(key)), 0)

    def is_familiar(self, text: str) -> bool:
        """Whether about as much of the text is known as of an unusual training text."""
        words = words_of(text[:JUDGED_CHARACTERS])
        so_far = accumulate(map(self._known.get, _features(words), repeat(0.0)))
        # Most texts have enough long before their last pair.
        return any(map(ge, so_far, repeat(self.familiar_share * (2 * len(words) - 1))))

    @cached_property
    def _known(self) -> dict[int, float]:
        return dict(zip(self.counts, map(_how_known, self.counts.values()), strict=True))

    def save(self, folder: Path) -> None:
        import numpy as np

        counts = np.array(sorted(self.counts.items()), dtype=np.uint32).reshape(-1, 2).T.copy()
        arrays: dict[str, Any] = asdict(replace(self, counts={})) | {"counts": counts}
        np.savez_compressed(folder / FILE, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None for a model that has no statistics, such as a published tagger."""
        import numpy as np

        if not (folder / FILE).is_file():
            return None
        with np.load(folder / FILE) as arrays:
            fields = {name: array.tolist() for name, array in arrays.items()}
        return cls(dict(zip(*fields.pop("counts"), strict=True)), **fields)


def _held_out_share(text: str, words: Sequence[bytes], counts: Counter[int]) -> float:
    """A training text's known share, by the counts of the other training texts."""
    own = Counter(_features(words))
    judged = words if len(text) <= JUDGED_CHARACTERS else words_of(text[:JUDGED_CHARACTERS])
    return fmean([_how_known(counts[key] - own[key]) for key in _features(judged)] or [0])


@cache
def _how_known(count: int) -> float:
    return count / (count + HALF_KNOWN)
