"""[ensembles.NAME]: a weighted vote on other steps' predictions."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainSerializer, PlainValidator, StrictBool, StrictFloat, WrapValidator

from runexp.api.components import KeyPath, StepName
from runexp.ensemble.members import Member, check_weights, refuse_trimming
from runexp.ensemble.voting import fit_vote
from runexp.errors import InputError
from runexp.evaluation.alignment import align
from runexp.evaluation.results import Result
from runexp.logs import log
from runexp.manifest.layers import Table
from runexp.manifest.steps import Product, StepSettings
from runexp.models.calibration import fit_curves
from runexp.models.description import write_description
from runexp.models.folder import read_description
from runexp.models.vote import VotedModel, member_folder
from runexp.records import Example, Splits
from runexp.steps.base import Step, without_model
from runexp.steps.context import Report, StepContext, Stored
from runexp.steps.leaks import Leaks
from runexp.steps.splits import Dataset, Datasets, Split


def _share_or_fit(value: Any) -> float | str:
    if value == "fit":
        return "fit"
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f'should be a share of the total weight, 0 to 1, or "fit"; not {value!r}.')
    return float(value)


def _numbers_or_fit(value: Any, numbers: Callable[[Any], Any]) -> Any:
    if isinstance(value, str) and value != "fit":
        raise ValueError(f'should be a list of numbers, or "fit"; not {value!r}.')
    return "fit" if value == "fit" else numbers(value)


if TYPE_CHECKING:
    Weights = tuple[float, ...] | Literal["fit"] | None
else:
    # Not a union, whose errors would come once for each of its sides.
    Weights = Annotated[
        tuple[StrictFloat, ...] | None,
        WrapValidator(_numbers_or_fit),
        PlainSerializer(lambda weights: weights),
    ]


class EnsembleSettings(StepSettings):
    """The keys of [ensembles.NAME]."""

    members: Annotated[tuple[StepName, ...], Field(min_length=1)]
    """List the runs, models or ensembles that vote."""
    weights: Weights = None
    """A number for each member, or "fit". By default they are equal."""
    threshold: Annotated[float | Literal["fit"], PlainValidator(_share_or_fit)] = 0.5
    """The support that a span needs, or "fit". By default it is fitted, given held-out data."""
    hard: StrictBool = False
    """Count each predicted span as one vote, whatever its score."""
    nested: StrictBool | None = None
    """Whether spans may lie inside each other. By default, true if any member allows it."""
    trim: StrictBool = False
    """Take punctuation off the edges of spans."""
    fit_on: Literal["dev", "oof"] | None = None
    """By default, out-of-fold predictions where every member has them, and otherwise dev."""
    calibrate: StrictBool = True
    """Turn supports into probabilities, given held-out data. It keeps the same spans."""


class _Contaminated(Split):
    """An oof split whose labels mostly reached its members, through a teacher or an `init`."""


class Combination(Step):
    """A step that is made from its members' predictions."""

    consumes: ClassVar[Mapping[str, Product]] = {"members": "predictions"}
    takes_data = False

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        members = (datasets.manifest.steps[name].labels(datasets) for name in self.needs)
        return tuple(sorted({label for labels in members for label in labels}))


class Ensemble(Combination):
    """Votes on its members' spans. Its model holds theirs, with the rules of the vote."""

    kind, section, order = "ensemble", "ensembles", 60
    Settings = EnsembleSettings
    settings: EnsembleSettings

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterator[tuple[KeyPath, str]]:
        members, weights = table.get("members"), table.get("weights")
        if not isinstance(members, list):
            return
        names = list(map(str, members))
        for name in sorted(name for name, times in Counter(names).items() if times > 1):
            cause = f'lists "{name}" more than once. List it once, with a greater weight.'
            yield ("members",), cause
        if isinstance(weights, list) and all(isinstance(weight, int | float) for weight in weights):
            try:
                check_weights(weights, names)
            except InputError as error:
                yield ("weights",), str(error)

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        """They include oof if every record of train has an out-of-fold prediction."""
        splits = datasets.splits(self)
        train = splits.pop("train", Split(())).bare
        for member in map(datasets.manifest.steps.__getitem__, self.needs):
            # Files of predictions may cover only some of their corpus's splits.
            for skipped in datasets.splits(member).keys() - datasets.of(member).splits.keys():
                splits.pop(skipped, None)
        oofs = (datasets.named(name).splits.get("oof") for name in self.needs)
        if self.voters == "folds" or all(oof and oof.digest == train.digest for oof in oofs):
            leaks, steps = Leaks.of(datasets), datasets.manifest.steps
            seen = set().union(*(leaks.ids(steps[name], "oof") for name in self.needs))
            splits["oof"] = _Contaminated(train, train) if 2 * len(seen) > len(train) else train
        if not splits and without_model(self, datasets.manifest.steps):
            raise InputError("no split has predictions from all its members. Give each the same.")
        return splits

    def reads(self, dataset: Dataset) -> Collection[str]:
        """The split that it is fitted or calibrated on, if any."""
        split = self._held_out(dataset)
        calibrates = self.settings.calibrate and split in dataset.scored
        return [split] if calibrates or self._fits(dataset) else []

    def _fits(self, dataset: Dataset) -> bool:
        threshold = self.resolved_defaults(dataset).get("threshold", self.settings.threshold)
        return "fit" in (self.settings.weights, threshold)

    def _held_out(self, dataset: Dataset) -> str:
        if isinstance(dataset.splits.get("oof"), _Contaminated):
            return "dev"
        # Each record of oof has only one fold's predictions, so folds cannot be fitted on it.
        has_oof = "oof" in dataset.splits and self.voters != "folds"
        return self.settings.fit_on or ("oof" if has_oof else "dev")

    def resolved_defaults(self, dataset: Dataset) -> dict[str, Any]:
        is_open = "threshold" not in self.settings.model_fields_set
        can_fit = self._held_out(dataset) in dataset.splits and not dataset.corpus.is_single_label
        return {"threshold": "fit"} if is_open and can_fit else {}

    def check(self, datasets: Datasets) -> None:
        dataset, steps = datasets.of(self), datasets.manifest.steps
        for split in set(self.reads(dataset)) - dataset.splits.keys():
            lack = "a dev split" if split == "dev" else "`folds` in every member, on the same train"
            raise InputError(f'"fit" needs {lack}. Add that, or give numbers.')
        if self.settings.fit_on == "oof" != self._held_out(dataset):
            note = "%s: its members' teachers saw the labels of oof, so it is fitted on dev"
            log.warning(note, self.name)
        if self.settings.trim:
            refuse_trimming(dataset.corpus.task)
        first, *others = self.needs
        for name in others:
            odd = set(steps[name].labels(datasets)) - set(datasets.labels(self))
            if odd and (known := datasets.all_labels(self)) and (odd := odd - set(known)):
                raise InputError(
                    f"{name} gives labels that the corpus of {first} lacks "
                    f"({', '.join(sorted(odd))}). Use `rename` or `drop`, or put {name} first."
                )
            theirs = datasets.named(name).splits
            for split in dataset.splits.keys() - {"oof"}:
                if split not in theirs:
                    raise InputError(
                        f"{name} has no {split} split, and {first} has. Give both one."
                    )
                if theirs[split].digest != dataset.splits[split].digest:
                    align([(first, dataset.splits[split]), (name, theirs[split])])

    def describe(self, datasets: Datasets) -> Iterator[str]:
        settings, dataset = datasets.settings(self), datasets.of(self)
        fitted = f"fitted on {''.join(self.reads(dataset))}"
        weights = settings.weights or (1,) * len(settings.members)
        shown = fitted if isinstance(weights, str) else ", ".join(f"{w:g}" for w in weights)
        yield f"A vote on the spans of {', '.join(settings.members)}. Weights: {shown}."
        if dataset.corpus.is_single_label:
            yield "Members that give each text one class need no threshold: most support wins."
        else:
            yield f"Threshold: {fitted if settings.threshold == 'fit' else settings.threshold}."
        if settings.calibrate and self.reads(dataset):
            yield f"Its scores are calibrated on {self._held_out(dataset)}."
        if files := without_model(self, datasets.manifest.steps):
            yield f"It cannot predict other texts or be exported: {files[0]} has no model."

    def _members(self, context: StepContext, split: str | None) -> list[Member]:
        return [context.needs[name].member(name, split) for name in self.needs]

    def _unseen(self, context: StepContext) -> tuple[list[Member], list[Example]]:
        """The members and the gold, on the held-out records that no member was trained on."""
        dataset, leaks = context.datasets.of(self), Leaks.of(context.datasets)
        split = next(iter(self.reads(dataset)), None)
        members = self._members(context, split)
        if split is None:
            return members, []
        gold = dataset.splits[split]
        if not (rows := leaks.unseen_rows(self.needs, split, gold)):
            if leaks.lies_in_train(self, gold):
                return members, gold
            note = "%s: its members were trained on the texts of %s, so nothing is fitted there"
            log.warning(note, self.name, split)
        members = [replace(m, examples=[m.examples[at] for at in rows]) for m in members]
        return members, [gold[at] for at in rows]

    def compute(self, context: StepContext) -> Report:
        settings, dataset = context.datasets.settings(self), context.datasets.of(self)
        members, gold = self._unseen(context)
        threshold = settings.threshold if "threshold" in settings.model_fields_set else None
        vote = fit_vote(
            members,
            None if settings.weights == "fit" and not gold else settings.weights,
            None if threshold == "fit" and not gold else threshold,
            gold=gold,
            **settings.model_dump(include={"hard", "nested", "trim"}),
        )
        fitted_on = self.reads(dataset) if gold and self._fits(dataset) else ()
        if fitted_on:
            weights = ", ".join(f"{weight:g}" for weight in vote.weights)
            note = "%s: fitted on %s: weights %s, threshold %g"
            log.info(note, self.name, self._held_out(dataset), weights, vote.threshold)
        model = context.workspace.output / "model"
        for index, name in enumerate(self.needs):
            shutil.copytree(
                context.needs[name].model, member_folder(model, index), copy_function=link
            )
        calibration = None
        if gold and settings.calibrate:
            calibration = fit_curves(gold, vote.combine(members, warn=False))
        abstains = tuple(member.abstains for member in members)
        write_description(
            model, VotedModel(**vars(vote), abstains=abstains, calibration=calibration)
        )
        self.predict(context, model, dataset.splits)
        earlier = (stored.record.get("fitted_on") or () for stored in context.needs.values())
        speeds = [stored.record.get("texts_per_second") or 0 for stored in context.needs.values()]
        return {
            "texts_per_second": 1 / sum(1 / speed for speed in speeds) if all(speeds) else None,
            "labels": sorted({label for member in members for label in member.labels or ()}),
            "nested": vote.nested,
            "single_label": not vote.nested and all(member.single_label for member in members),
            "weights": vote.weights,
            "threshold": vote.threshold,
            "calibrated": calibration is not None,
            "fitted_on": sorted(set(fitted_on).union(*earlier)),
        }

    def predict(self, context: StepContext, model: Path, splits: Splits) -> None:
        rules = read_description(model, context.datasets.manifest.registry)
        assert isinstance(rules, VotedModel)
        is_fitted = context.datasets.settings(self).threshold == "fit"
        for index, (split, records) in enumerate(splits.items()):
            members = self._members(context, split)
            if split == "oof" and self.voters == "folds":
                held_out = {e.id: e for member in members for e in member.examples}
                voted = [held_out[example.id] for example in records]
            else:
                voted = rules.combine(members, warn=not index, is_fitted=is_fitted)
            context.workspace.write_predictions({split: voted})

    def metrics(self, datasets: Datasets, stored: Stored, needs: Mapping[str, Result]) -> Report:
        """The members' mean scores on each split that all have, and the sample deviation of F1."""
        spread = {}
        for split in needs[self.needs[0]].scores:
            scores = [
                need.scores[split].model_dump() for need in needs.values() if split in need.scores
            ]
            if 1 < len(scores) == len(needs):
                names = ("precision", "recall", "f1", "accuracy", "macro_f1")
                columns = {name: [score[name] for score in scores] for name in names}
                means = {name: fmean(v) for name, v in columns.items() if None not in v}
                spread[split] = means | {"deviation": stdev(columns["f1"])}
        return {"members": spread}


def link(source: str, target: str) -> None:
    """Inside the store nothing is edited, so a vote can share its members' files."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
