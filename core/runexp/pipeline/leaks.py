"""The leak guard: which scored texts a step, or one that it learnt from, saw with their labels."""

import logging
from collections.abc import Iterable, Sequence

from runexp.data.normalising import Normalisation, identity
from runexp.errors import count
from runexp.manifest.schema import RunSettings
from runexp.manifest.steps import Manifest, Step
from runexp.pipeline.datasets import Datasets

log = logging.getLogger("runexp")


class Leaks:
    def __init__(self, manifest: Manifest, datasets: Datasets) -> None:
        self._manifest, self._datasets = manifest, datasets
        self._texts: dict[tuple[str, tuple[Normalisation, ...]], set[str]] = {}

    def sources(self, step: Step, split: str) -> dict[str, set[str]]:
        """For each run that trained on some of the split's texts, the ids of those records."""
        if not isinstance(step.settings, RunSettings):
            # Member by member, since each fold answers only for the records that it held out.
            found: dict[str, set[str]] = {}
            for name in step.needs:
                for source, ids in self.sources(self._manifest.steps[name], split).items():
                    found.setdefault(source, set()).update(ids)
            return found
        scored, found = self._datasets.of(step).splits.get(split, ()), {}
        for ancestor in self._manifest.select(step.name):
            if isinstance(ancestor.settings, RunSettings):
                rules = sorted({*step.settings.normalise, *ancestor.settings.normalise})
                seen = self._seen(ancestor, rules)
                if ids := {e.id for e in scored if identity(e.text, rules) in seen}:
                    found[ancestor.name] = ids
        return found

    def ids(self, step: Step, split: str) -> set[str]:
        return set().union(*self.sources(step, split).values())

    def _seen(self, run: Step, rules: Sequence[Normalisation]) -> set[str]:
        key = (run.name, tuple(rules))
        if key not in self._texts:
            train = self._datasets.of(run).splits["train"]
            self._texts[key] = {identity(example.text, rules) for example in train}
        return self._texts[key]

    def warn(self, steps: Iterable[Step]) -> None:
        """One warning for each set of leaked records, however many of these runs share it."""
        alike: dict[tuple[str, int, frozenset[str]], list[Step]] = {}
        for step in steps:
            if isinstance(step.settings, RunSettings):
                for split, examples in self._datasets.of(step).scored.items():
                    if leaked := frozenset(self.ids(step, split)):
                        alike.setdefault((split, len(examples), leaked), []).append(step)
        for (split, total, leaked), runs in alike.items():
            sources = self.sources(runs[0], split)
            log.warning(
                "%s: %s of %s %s texts are seen with their labels in training (%s).%s The table "
                "also gives the score on the rest%s.",
                *(runs[0].name, f"{len(leaked):,}", f"{total:,}", split),
                ", ".join(f"{len(ids):,} by {name}" for name, ids in sources.items()),
                f" The same holds for {count(len(runs) - 1, 'other run')}." if runs[1:] else "",
                "" if split == "oof" else ", and data.drop_leaks = true leaves them out",
            )
