"""The data that each step sees. Steps that see the same records share them, and their digests."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from runexp.data.corpus import Corpus, load_corpus
from runexp.data.settings import DataSettings
from runexp.digests import digest
from runexp.errors import InputError
from runexp.io.native import to_record
from runexp.manifest.steps import DeclaredStep, Manifest
from runexp.records import Example, is_labelled, labels_of
from runexp.training.defaults import Size

T = TypeVar("T")


class Split(list[Example]):
    """A list of examples that caches its digests. It compares by identity, to be a dict key."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def __init__(self, examples: Iterable[Example], whole: "Split | None" = None) -> None:
        """If these are a subset of the split `whole`, they share its digests of each record."""
        super().__init__(examples)
        self._whole = whole

    @cached_property
    def _digests(self) -> dict[int, str]:
        if self._whole:
            return self._whole._digests
        # No step learns from links, so adding or correcting them must not retrain anything.
        return {id(example): digest(to_record(example.without_links())) for example in self}

    @cached_property
    def digest(self) -> str:
        """A hash of the parsed records, so that the file's format does not matter."""
        return digest([self._digests[id(example)] for example in self])

    @cached_property
    def texts_digest(self) -> str:
        """A hash of the records without their labels, which is what predictions depend on."""
        if all(e.spans is None and e == e.with_spans(None) for e in self):
            return self.digest
        return digest([digest(to_record(example.with_spans(None))) for example in self])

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
        """Only the fields that training reads, since a large corpus's tokens take much memory."""
        return Split(replace(e, candidates=(), tokens=None, document=None, extra={}) for e in self)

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
    """The data of one manifest's steps. Manifests that share a `cache` read each corpus once."""

    def __init__(
        self,
        manifest: Manifest[Any],
        limit: int | None,
        cache: dict[Hashable, Any] | None = None,
    ) -> None:
        self.manifest, self.limit = manifest, limit
        self._made = {} if cache is None else cache

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, made once for all the steps that have the same key."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def of(self, step: Any) -> Dataset:
        """What the step's `splits` gives."""

        def make() -> Dataset:
            corpus = self.corpus(step)
            try:
                return Dataset(corpus, step.splits(self))
            except InputError as error:
                raise InputError(f"{self.manifest.path}: {step.key}: {error}") from error

        return self.shared(step, make)

    def settings(self, step: Any) -> Any:
        """The step's settings, with the defaults that its data decides."""
        return step.settings.model_copy(update=step.resolved_defaults(self.of(step)))

    def named(self, name: str) -> Dataset:
        return self.of(self.manifest.steps[name])

    def corpus(self, step: DeclaredStep) -> Corpus:
        return self._load(self.manifest.data_of(step), self.limit)

    def _load(self, settings: DataSettings, limit: int | None) -> Corpus:
        manifest = self.manifest
        key = settings.model_dump_json(), limit, manifest.plugin_files
        return self.shared(key, lambda: load_corpus(settings, manifest.registry.formats(), limit))

    def whole(self, step: DeclaredStep) -> Corpus:
        """The step's corpus, with no record left out for the sake of time."""
        unlimited = {"max_dev": None, "max_unlabelled": None, "hold_out_texts": 0}
        return self._load(self.manifest.data_of(step).model_copy(update=unlimited), None)

    def all_labels(self, step: DeclaredStep) -> tuple[str, ...]:
        """The labels in any split of the step's whole corpus."""
        splits = self.whole(step).splits
        return self.shared((id(splits), "labels"), lambda: labels_of(chain(*splits.values())))

    def splits(self, step: DeclaredStep) -> dict[str, Split]:
        """The splits of the step's corpus, as they were read."""
        splits = self.corpus(step).splits
        return self.shared(id(splits), lambda: {n: Split(s) for n, s in splits.items()}).copy()

    def labels(self, step: DeclaredStep) -> tuple[str, ...]:
        return self.splits(step).get("train", Split(())).labels
