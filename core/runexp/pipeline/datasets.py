"""The data that each step sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runexp.data.corpus import Corpus, load_corpus
from runexp.data.filters import denoise, drop_leaks
from runexp.data.folds import assign_folds
from runexp.data.native import to_record
from runexp.data.records import Example, Splits, labels_of
from runexp.data.settings import DataSettings
from runexp.errors import InputError
from runexp.manifest.schema import RunSettings
from runexp.manifest.steps import Fold, Manifest, Step
from runexp.pipeline.digests import digest

# How much of train an export is verified on, where there is no dev split.
VERIFYING_RECORDS = 2000


@dataclass(frozen=True)
class Dataset:
    corpus: Corpus
    limit: int | None
    splits: Splits

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of the records as read: a change of reader or encoding counts only if it tells."""
        return {
            name: digest([digest(to_record(e)) for e in split])
            for name, split in self.splits.items()
        }

    @cached_property
    def scored(self) -> dict[str, Sequence[Example]]:
        """The splits on which the step gets a score."""
        held_out = {name: split for name, split in self.splits.items() if name != "train"}
        return {n: s for n, s in held_out.items() if all(e.spans is not None for e in s)}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return labels_of(self.corpus.splits.get("train", ()))

    def describe(self) -> dict[str, Any]:
        corpus = self.corpus
        return {
            "name": corpus.name,
            "synthetic": corpus.synthetic,
            "credit": corpus.credit,
            "limit": self.limit,
        }


class Datasets:
    """Reads each corpus of a manifest once."""

    def __init__(self, manifest: Manifest, limit: int | None) -> None:
        self._manifest, self._limit = manifest, limit
        self._corpora: dict[str, Corpus] = {}
        self._datasets: dict[tuple[Any, ...], Dataset] = {}
        self._folds: dict[tuple[Any, ...], list[int]] = {}

    def of(self, step: Step) -> Dataset:
        settings, has_oof = self._manifest.data_of(step), self._has_oof(step)
        key = (
            *(settings.model_dump_json(), step.settings.kind, step.fold),
            *(getattr(step.settings, "normalise", ()), settings.drop_leaks and step.name),
            has_oof,
        )
        if key not in self._datasets:
            corpus = self._corpus(settings)
            splits = dict(self._splits(step, corpus))
            if step.fold:
                splits |= self._fold(step, step.fold, splits["train"], settings)
            elif has_oof:
                splits["oof"] = _bare(corpus.splits["train"])
            if isinstance(step.settings, RunSettings):
                splits["train"] = self._filter(step, step.settings, splits, settings)
            self._datasets[key] = Dataset(corpus, self._limit, splits)
        return self._datasets[key]

    def _filter(
        self, step: Step, run: RunSettings, splits: Splits, settings: DataSettings
    ) -> Sequence[Example]:
        """What a run trains on. Its out-of-fold part is scored, and so stays as it was read."""
        train = splits["train"]
        if not (settings.drop_leaks or settings.denoise):
            return train
        if settings.drop_leaks:
            steps = self._manifest.steps.values()
            heirs = [other for other in steps if step in self._manifest.select(other.name)]
            corpora = [self._corpus(self._manifest.data_of(heir)).splits for heir in heirs]
            scored = (e for own in corpora for name in ("dev", "test") for e in own.get(name, ()))
            rules = {rule for heir in heirs for rule in getattr(heir.settings, "normalise", ())}
            train = drop_leaks(train, scored, sorted(rules))
        if settings.denoise:
            train = denoise(train, run.normalise)
        left = labels_of([*train, *splits.get("oof", ())])
        if lost := sorted(set(labels_of(splits["train"])) - set(left)):
            raise InputError(
                f"{self._manifest.path}: {step.key}: data.denoise or data.drop_leaks leaves no "
                f"span of {', '.join(lost)} to learn from. Rename or drop those labels."
            )
        return train

    def _has_oof(self, step: Step) -> bool:
        """Whether the step has an out-of-fold prediction for every record of train."""
        if step.settings.kind != "ensemble" or step.voters == "folds":
            return step.voters == "folds"
        members = [self._manifest.steps[name] for name in step.needs]
        whole = all(map(self._has_oof, members))
        return whole and len({self.of(member).digests["oof"] for member in members}) == 1

    def _fold(
        self, step: Step, fold: Fold, train: Sequence[Example], settings: DataSettings
    ) -> dict[str, list[Example]]:
        rules = getattr(step.settings, "normalise", ())
        key = (settings.model_dump_json(), fold.of, *rules)
        if key not in self._folds:
            records = self._corpus(settings).splits["train"]
            try:
                self._folds[key] = assign_folds(records, fold.of, settings.hold_out_seed, rules)
            except InputError as error:
                raise InputError(f"{self._manifest.path}: {step.key}: {error}") from error
        parts: dict[str, list[Example]] = {"train": [], "oof": []}
        for example, number in zip(train, self._folds[key], strict=True):
            parts["oof" if number == fold.number else "train"].append(example)
        return parts

    def _corpus(self, settings: DataSettings) -> Corpus:
        key = settings.model_dump_json()
        if key not in self._corpora:
            formats = self._manifest.registry.formats()
            self._corpora[key] = load_corpus(settings, formats, self._limit)
        return self._corpora[key]

    def _splits(self, step: Step, corpus: Corpus) -> Splits:
        place, splits = f"{self._manifest.path}: {step.key}", corpus.splits
        if step.settings.kind == "pretrain":
            raw = corpus.raw_split
            if "train" not in splits and raw is None:
                raise InputError(f"{place} has no train or unlabelled text in {corpus.name}.")
            return {
                "unlabelled" if name == raw else name: [Example(e.id, e.text) for e in split]
                for name, split in splits.items()
                if name in ("train", "dev", raw)
            }
        if "train" not in splits:
            raise InputError(
                f"{place} has no train split: {corpus.name} has only {', '.join(splits)}. "
                'Put "train" in a file\'s name, or set data.train.'
            )
        if not labels_of(splits["train"]):
            raise InputError(f"{place}: the train split of {corpus.name} has no spans to learn.")
        if step.settings.kind == "run":
            return splits | {"train": _bare(splits["train"])}
        if step.settings.kind == "export":
            # Test is scored, but must not decide whether a model ships.
            first = "dev" if "dev" in splits else "train"
            own = {first: splits[first][: None if first == "dev" else VERIFYING_RECORDS]}
            return own | {name: splits[name] for name in splits.keys() & {"test"}}
        return {name: split for name, split in splits.items() if name != "train"}


def _bare(examples: Sequence[Example]) -> list[Example]:
    """Training reads no more than this, and a large corpus's tokens take much memory."""
    return [Example(e.id, e.text, e.spans, absent_labels=e.absent_labels) for e in examples]
