"""[choices.NAME]: whichever of some steps is best on dev. A sweep ends in one."""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from runexp.api.components import StepName
from runexp.errors import InputError
from runexp.evaluation.results import read_record
from runexp.evaluation.scoring import score
from runexp.logs import log
from runexp.manifest.steps import StepSettings
from runexp.records import Splits
from runexp.steps.context import Report, StepContext, Stored
from runexp.steps.ensemble import Combination, link
from runexp.steps.leaks import Leaks
from runexp.steps.splits import Dataset, Datasets, Split


class ChoiceSettings(StepSettings):
    """The keys of [choices.NAME]."""

    members: Annotated[tuple[StepName, ...], Field(min_length=1)]
    """List the steps to choose from. In a tie, the first wins."""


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
        """Those that all members share. A sweep that cannot choose has none."""
        if self._obstacle(datasets):
            return {}
        members = [datasets.named(name).splits for name in self.needs]
        return {
            name: split
            for name, split in members[0].items()
            if name != "train"
            and all(name in s and s[name].digest == split.digest for s in members)
        }

    def reads(self, dataset: Dataset) -> Collection[str]:
        return ["dev"]

    def check(self, datasets: Datasets) -> None:
        is_wanted = self.voters != "sweep" or len(datasets.manifest.dependents(self)) > 1
        if (obstacle := self._obstacle(datasets)) and is_wanted:
            raise InputError(f"{obstacle}. Give all one dev split, or name one of them instead.")

    def describe(self, datasets: Datasets) -> Iterator[str]:
        if obstacle := self._obstacle(datasets):
            yield f"It stands for no run, since {obstacle}."
        else:
            yield f"Whichever of {', '.join(self.needs)} has the best dev F1."

    def _best(self, context: StepContext) -> str:
        """Compare on the records that no member saw. One that saw them all cannot compete."""
        dev, leaks = context.datasets.of(self).splits["dev"], Leaks.of(context.datasets)
        names = [name for name in self.needs if leaks.unseen_rows([name], "dev", dev)] or self.needs
        rows = leaks.unseen_rows(names, "dev", dev) or range(len(dev))

        def f1(name: str) -> float:
            predicted = context.needs[name].predicted("dev")
            return score([dev[at] for at in rows], [predicted[at] for at in rows]).f1

        return max(names, key=f1)

    def compute(self, context: StepContext) -> Report:
        if obstacle := self._obstacle(context.datasets):
            log.info("%s: it stands for no run, since %s", self.name, obstacle)
            return {}
        best, model = context.needs[name := self._best(context)], context.workspace.output / "model"
        shutil.copytree(best.model, model, copy_function=link)
        _take_predictions(context, best, context.datasets.of(self).splits)
        return {
            **{key: best.record.get(key) for key in ("labels", "nested", "single_label")},
            "chosen": self.needs.index(name),
            "fitted_on": sorted({"dev", *(best.record.get("fitted_on") or ())}),
        }

    def predict(self, context: StepContext, model: Path, splits: Splits) -> None:
        chosen = self.needs[read_record(model.parent)["chosen"]]
        _take_predictions(context, context.needs[chosen], splits)


def _take_predictions(context: StepContext, best: Stored, splits: Splits) -> None:
    context.workspace.write_predictions({split: best.predicted(split) for split in splits})
