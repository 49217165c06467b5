"""The leak guard: which scored texts a step, or one that it learnt from, saw with their labels."""

import logging
from collections.abc import Sequence

from runexp.data.normalising import Normalisation, identity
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

    def warn(self, step: Step) -> None:
        for split, examples in self._datasets.of(step).scored.items():
            if sources := self.sources(step, split):
                leaked = set().union(*sources.values())
                log.warning(
                    "%s: %s of %s %s texts are seen with their labels in training (%s). The table "
                    "also gives the score on the rest%s.",
                    *(step.name, f"{len(leaked):,}", f"{len(examples):,}", split),
                    ", ".join(f"{len(ids):,} by {name}" for name, ids in sources.items()),
                    "" if split == "oof" else ", and data.drop_leaks = true leaves them out",
                )
