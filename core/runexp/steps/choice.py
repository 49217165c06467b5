"""[choices.NAME]: whichever of some steps is best on dev. A sweep's own name is one."""

import logging
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from runexp.api.components import StepName
from runexp.errors import InputError
from runexp.evaluation.scoring import score
from runexp.manifest.steps import StepSettings
from runexp.records import Splits
from runexp.steps.base import Report, Stored, Work
from runexp.steps.ensemble import Combination, link
from runexp.steps.splits import Dataset, Datasets, Split

log = logging.getLogger("runexp")


class ChoiceSettings(StepSettings):
    """The keys of [choices.NAME]."""

    members: Annotated[tuple[StepName, ...], Field(min_length=1)]
    """List the steps to choose from. Of equals, the first wins."""


class BestOf(Combination):
    """Has the model and the predictions of its best member."""

    kind, section, order = "choice", "choices", 50
    Settings = ChoiceSettings
    settings: ChoiceSettings

    def _obstacle(self, datasets: Datasets) -> str | None:
        devs = [datasets.named(name).splits.get("dev") for name in self.needs]
        if not all(devs):
            return "there is no dev split to choose on"
        is_shared = len({dev.digest for dev in devs if dev}) == 1
        return None if is_shared else f"{', '.join(self.needs)} have different dev splits"

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        """None, for a sweep that has no best run."""
        if self._obstacle(datasets):
            return {}
        own = [datasets.named(name).splits for name in self.needs]
        return {
            name: split
            for name, split in own[0].items()
            if name != "train" and all(name in s and s[name].digest == split.digest for s in own)
        }

    def reads(self, dataset: Dataset) -> Collection[str]:
        return ["dev"]

    def check(self, datasets: Datasets) -> None:
        is_wanted = self.voters != "sweep" or len(datasets.manifest.heirs(self)) > 1
        if (obstacle := self._obstacle(datasets)) and is_wanted:
            raise InputError(f"{obstacle}. Give all one dev split, or name one of them instead.")

    def describe(self, datasets: Datasets) -> Iterator[str]:
        if obstacle := self._obstacle(datasets):
            yield f"It stands for no run, since {obstacle}."
        else:
            yield f"Whichever of {', '.join(self.needs)} has the best dev F1."

    def _best(self, work: Work) -> str:
        gold = work.datasets.of(self).splits["dev"]
        return max(self.needs, key=lambda name: score(gold, work.needs[name].predicted("dev")).f1)

    def compute(self, work: Work) -> Report:
        if obstacle := self._obstacle(work.datasets):
            log.info("%s: it stands for no run, since %s", self.name, obstacle)
            return {}
        best, model = work.needs[name := self._best(work)], work.workspace.output / "model"
        shutil.copytree(best.model, model, copy_function=link)
        _take_predictions(work, best, work.datasets.of(self).splits)
        return {
            **{key: best.record.get(key) for key in ("labels", "nested", "single_label")},
            "chosen": self.needs.index(name),
            "fitted_on": sorted({"dev", *(best.record.get("fitted_on") or ())}),
        }

    def predict(self, work: Work, model: Path, splits: Splits) -> None:
        _take_predictions(work, work.needs[self._best(work)], splits)


def _take_predictions(work: Work, best: Stored, splits: Splits) -> None:
    work.workspace.write_predictions({split: best.predicted(split) for split in splits})
