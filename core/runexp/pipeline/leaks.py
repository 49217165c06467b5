"""The leak guard: which scored texts a step, or one that it learnt from, saw with their labels."""

from collections.abc import Hashable, Iterable
from functools import cache, partial

from runexp.errors import count
from runexp.logs import log
from runexp.steps.base import Step
from runexp.steps.splits import Datasets, Split
from runexp.text.normalising import Normalisation, identity


class Leaks:
    """Finds the leaks of one manifest's steps."""

    def __init__(self, datasets: Datasets) -> None:
        self._manifest, self._datasets = datasets.manifest, datasets
        self._identity = cache(identity)
        self._sources: dict[tuple[Step, str], dict[str, set[str]]] = {}

    def sources(self, step: Step, split: str) -> dict[str, set[str]]:
        """For each step that trained on some of the split's texts, the ids of those records."""
        if (step, split) in self._sources:
            return self._sources[step, split]
        found: dict[str, set[str]] = {}
        if not step.learns_labels:
            # Member by member, since each fold answers only for the records that it held out.
            for name in step.needs:
                for source, ids in self.sources(self._manifest.steps[name], split).items():
                    found.setdefault(source, set()).update(ids)
        elif scored := self._datasets.of(step).splits.get(split):
            for ancestor in (a for a in self._manifest.select(step.name) if a.learns_labels):
                both = (getattr(each.settings, "normalise", ()) for each in (step, ancestor))
                rules = tuple(sorted(set().union(*both)))
                key = (self._datasets.of(ancestor).splits["train"], scored, rules)
                if ids := self._datasets.shared(key, partial(self._seen, *key)):
                    found[ancestor.name] = ids
        return self._sources.setdefault((step, split), found)

    def ids(self, step: Step, split: str) -> set[str]:
        return set().union(*self.sources(step, split).values())

    def _seen(self, train: Split, scored: Split, rules: tuple[Normalisation, ...]) -> set[str]:
        texts = {self._identity(example.text, rules) for example in train}
        return {e.id for e in scored if self._identity(e.text, rules) in texts}

    def warn(self, steps: Iterable[Step]) -> None:
        """One warning for each set of leaked records, however many of these runs share it."""
        alike: dict[tuple[str, int, frozenset[str]], list[Step]] = {}
        for step in steps:
            if step.learns_labels:
                for split, examples in self._datasets.of(step).scored.items():
                    if leaked := frozenset(self.ids(step, split)):
                        alike.setdefault((split, len(examples), leaked), []).append(step)
        warned = self._datasets.shared("leak warnings", set[Hashable])
        for (split, total, leaked), runs in alike.items():
            if (key := (self._manifest.name, split, leaked)) in warned:
                continue
            warned.add(key)
            sources = self.sources(runs[0], split)
            log.warning(
                "%s: %s of %s %s texts are seen with their labels in training (%s).%s The table "
                "also gives the score on the rest%s.",
                *(runs[0].name, f"{len(leaked):,}", f"{total:,}", split),
                ", ".join(f"{len(ids):,} by {name}" for name, ids in sources.items()),
                f" The same holds for {count(len(runs) - 1, 'other run')}." if runs[1:] else "",
                "" if split == "oof" else ", and data.drop_leaks = true leaves them out",
            )
