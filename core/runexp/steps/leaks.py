"""The leak guard: which scored texts a step, or one that it learnt from, saw with their labels."""

from collections.abc import Hashable, Iterable
from functools import cache, partial

from runexp.errors import count
from runexp.logs import log
from runexp.steps.base import Step
from runexp.steps.seen_texts import SeenTexts, text_hash
from runexp.steps.splits import Datasets, Split
from runexp.text.normalising import Normalisation, identity


class Leaks:
    """Finds the leaks of one manifest's steps."""

    def __init__(self, datasets: Datasets) -> None:
        self._manifest, self._datasets = datasets.manifest, datasets
        self._identity = cache(identity)
        self._sources: dict[tuple[Step, str], dict[str, set[str]]] = {}

    @classmethod
    def of(cls, datasets: Datasets) -> "Leaks":
        return datasets.shared(("leaks", datasets), lambda: cls(datasets))

    def sources(self, step: Step, split: str) -> dict[str, set[str]]:
        """For each step that trained on some of the split's texts, the ids of those records."""
        if (step, split) in self._sources:
            return self._sources[step, split]
        found: dict[str, set[str]] = {}
        if passes_on := self._predicted_by(step, split):
            # Member by member, since each fold answers only for the records that it held out.
            for name in passes_on:
                for source, ids in self.sources(self._manifest.steps[name], split).items():
                    found.setdefault(source, set()).update(ids)
        elif scored := self._datasets.of(step).splits.get(split):
            for ancestor in self._manifest.select(step.name):
                both = (getattr(each.settings, "normalise", ()) for each in (step, ancestor))
                rules = tuple(sorted(set().union(*both)))
                ids = ancestor.earlier_texts(self._datasets).leaked(split, scored)
                for train in self._trained_on(ancestor):
                    key = (train, scored, rules)
                    ids |= self._datasets.shared(key, partial(self._seen, *key))
                if ids:
                    found[ancestor.name] = ids
        return self._sources.setdefault((step, split), found)

    def _predicted_by(self, step: Step, split: str) -> list[str]:
        """The steps whose predictions it passes on, if it does not predict the split itself."""
        if split == "dev" and (source := getattr(step.settings, "refit", None)):
            return [source]
        combines = not step.learns_labels and all(use == "predictions" for _, use in step.uses)
        return step.needs if combines else []

    def _trained_on(self, step: Step) -> list[Split]:
        names = ("train", "dev") if getattr(step.settings, "refit", None) else ("train",)
        splits = self._datasets.of(step).splits if step.learns_labels else {}
        return [splits[name] for name in names if name in splits]

    def unseen_rows(self, names: Iterable[str], split: str, records: Split) -> list[int]:
        """The positions of the records that none of these steps saw. Empty if none has a span."""
        seen = {id_ for name in names for id_ in self.ids(self._manifest.steps[name], split)}
        rows = [at for at, example in enumerate(records) if example.id not in seen]
        return rows if any(records[at].spans for at in rows) else []

    def lies_in_train(self, step: Step, records: Split) -> bool:
        """Whether the train split of the step's corpus has every one of these that has a span."""
        seen = self._seen(self._datasets.splits(step).get("train", Split(())), records, ())
        return all(example.id in seen for example in records if example.spans)

    def seen_texts(self, step: Step) -> SeenTexts:
        """All that the step and those behind it have seen, for later manifests."""
        seen = SeenTexts()
        for ancestor in self._manifest.select(step.name):
            seen.update(ancestor.earlier_texts(self._datasets))
            seen.trained.update(*map(self._hashes, self._trained_on(ancestor)))
            dataset = self._datasets.of(ancestor)
            fits_dev = "predictions" in ancestor.offers and "dev" in ancestor.reads(dataset)
            if fits_dev and "dev" in dataset.splits:
                seen.fitted |= self._hashes(dataset.splits["dev"])
        return seen

    def _hashes(self, split: Split) -> set[str]:
        return self._datasets.shared((split, "hashes"), lambda: set(map(text_hash, split)))

    def ids(self, step: Step, split: str) -> set[str]:
        return set().union(*self.sources(step, split).values())

    def _seen(self, train: Split, scored: Split, rules: tuple[Normalisation, ...]) -> set[str]:
        texts = {self._identity(example.text, rules) for example in train}
        return {e.id for e in scored if self._identity(e.text, rules) in texts}

    def warn(self, steps: Iterable[Step]) -> None:
        """One warning for each set of leaked records, however many of these runs share it."""
        alike: dict[tuple[str, int, frozenset[str]], list[Step]] = {}
        for step in steps:
            if step.learns_labels or step.has_unknown_data:
                for split, examples in self._datasets.of(step).scored.items():
                    if leaked := frozenset(self.ids(step, split)):
                        alike.setdefault((split, len(examples), leaked), []).append(step)
        warned = self._datasets.shared("leak warnings", set[Hashable])
        for (split, total, leaked), runs in alike.items():
            if (key := (self._manifest.name, split, leaked)) in warned:
                continue
            warned.add(key)
            sources = self.sources(runs[0], split)
            learners = (self._manifest.steps[name].learns_labels for name in sources)
            can_drop = split != "oof" and any(learners)
            log.warning(
                "%s: %s of %s %s texts are seen with their labels in training (%s).%s The table "
                "also gives the score on the rest%s.",
                *(runs[0].name, f"{len(leaked):,}", f"{total:,}", split),
                ", ".join(f"{len(ids):,} by {name}" for name, ids in sources.items()),
                f" The same holds for {count(len(runs) - 1, 'other run')}." if runs[1:] else "",
                ", and data.drop_leaks = true leaves them out" if can_drop else "",
            )
