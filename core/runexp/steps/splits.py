"""The data that each step sees. Steps that see the same records share them, and their digests."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from runexp.data.corpus import Corpus, load_corpus
from runexp.digests import digest
from runexp.errors import InputError
from runexp.io.native import to_record
from runexp.manifest.steps import Manifest
from runexp.records import Example, is_labelled, labels_of
from runexp.training.defaults import Size

if TYPE_CHECKING:
    from runexp.steps.base import Step

T = TypeVar("T")


class Split(list[Example]):
    """Examples that are not changed again. It is equal only to itself, so it can be a key."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def __init__(self, examples: Iterable[Example], whole: "Split | None" = None) -> None:
        """`whole` is a split that has these very examples, and so has their digests."""
        super().__init__(examples)
        self._whole = whole

    @cached_property
    def _digests(self) -> dict[int, str]:
        return self._whole._digests if self._whole else {id(e): digest(to_record(e)) for e in self}

    @cached_property
    def digest(self) -> str:
        """Of the records as read: a change of reader or encoding counts only if it tells."""
        return digest([self._digests[id(example)] for example in self])

    @cached_property
    def texts_digest(self) -> str:
        """Of all that a prediction takes over from its record."""
        if all(e.spans is None and not (e.candidates or e.absent_labels) for e in self):
            return self.digest
        bare = (replace(e, spans=None, candidates=(), absent_labels=()) for e in self)
        return digest([digest(to_record(example)) for example in bare])

    @cached_property
    def size(self) -> Size:
        return Size(len(self), sum(len(example.text) for example in self))

    @cached_property
    def longest(self) -> int:
        return max((len(example.text) for example in self), default=0)

    @cached_property
    def labelled(self) -> bool:
        return is_labelled(self)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return labels_of(self)

    @cached_property
    def bare(self) -> "Split":
        """Training reads no more than this, and a large corpus's tokens take much memory."""
        return Split(Example(e.id, e.text, e.spans, absent_labels=e.absent_labels) for e in self)

    @cached_property
    def texts(self) -> "Split":
        return Split(Example(example.id, example.text) for example in self)


@dataclass(frozen=True)
class Dataset:
    """A step's splits, and the corpus that it took them from."""

    corpus: Corpus
    splits: dict[str, Split]

    @property
    def digests(self) -> dict[str, str]:
        return {name: split.digest for name, split in self.splits.items()}

    @property
    def scored(self) -> dict[str, Split]:
        """The splits on which the step gets a score."""
        return {name: s for name, s in self.splits.items() if name != "train" and s.labelled}


class Datasets:
    """Reads each corpus of a manifest once."""

    def __init__(self, manifest: Manifest["Step"], limit: int | None) -> None:
        self.manifest, self.limit = manifest, limit
        self._made: dict[Hashable, Any] = {}

    def share_with(self, other: "Datasets") -> None:
        """Take over what was read for another version of the manifest."""
        self._made = other._made

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, made once for all the steps that have the same key."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def of(self, step: "Step") -> Dataset:
        def make() -> Dataset:
            corpus = self.corpus(step)
            try:
                return Dataset(corpus, step.splits(self))
            except InputError as error:
                raise InputError(f"{self.manifest.path}: {step.key}: {error}") from error

        return self.shared(step, make)

    def named(self, name: str) -> Dataset:
        return self.of(self.manifest.steps[name])

    def corpus(self, step: "Step") -> Corpus:
        settings, registry = self.manifest.data_of(step), self.manifest.registry
        key = settings.model_dump_json()
        return self.shared(key, lambda: load_corpus(settings, registry.formats(), self.limit))

    def whole(self, step: "Step") -> Corpus:
        """The step's corpus, with no record left out for the sake of time."""
        settings, formats = self.manifest.data_of(step), self.manifest.registry.formats()
        if not (self.limit or settings.max_dev or settings.max_unlabelled):
            return self.corpus(step)
        settings = settings.model_copy(update={"max_dev": None, "max_unlabelled": None})
        return self.shared(
            (settings.model_dump_json(), None), lambda: load_corpus(settings, formats)
        )

    def all_labels(self, step: "Step") -> tuple[str, ...]:
        """Those of any split of that whole corpus."""
        splits = self.whole(step).splits
        return self.shared((id(splits), "labels"), lambda: labels_of(chain(*splits.values())))

    def splits(self, step: "Step") -> dict[str, Split]:
        """Those of the step's corpus, as they were read."""
        splits = self.corpus(step).splits
        return self.shared(id(splits), lambda: {n: Split(s) for n, s in splits.items()}).copy()

    def labels(self, step: "Step") -> tuple[str, ...]:
        return self.splits(step).get("train", Split(())).labels
