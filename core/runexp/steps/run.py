"""[runs.NAME]: train an encoder and a head on labelled records."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field, StrictFloat

from runexp.api.components import StepName
from runexp.api.specs import StrategySpec, resolve
from runexp.data.filters import denoise, drop_leaks
from runexp.data.folds import assign_folds
from runexp.errors import InputError, RunError, count
from runexp.evaluation.results import Result
from runexp.execution.job import Worker
from runexp.logs import log
from runexp.manifest.expansion import Draft, Fold, expand
from runexp.manifest.layers import Table
from runexp.manifest.steps import Product
from runexp.models.description import write_description
from runexp.models.folder import read_description
from runexp.models.neural import SingleModel
from runexp.records import Example, Splits, labels_of
from runexp.steps.choice import BestOf
from runexp.steps.context import JobFunction, Report, StepContext, Stored
from runexp.steps.ensemble import Ensemble
from runexp.steps.splits import Dataset, Datasets, Split
from runexp.steps.teachers import TEXTS, describe_teaching, read_teachers, taught_train
from runexp.steps.training import TrainingStep, TrainingStepSettings, named, train
from runexp.text.targets import label_windows
from runexp.text.windows import Windower
from runexp.training.defaults import Choice, Size, choose_for_run, diagnose_underfitting
from runexp.training.settings import Conflict, ExtractionSettings


class RunSettings(ExtractionSettings, TrainingStepSettings):
    """The keys of [runs.NAME] and of [defaults]."""

    pseudo_labels: StepName | None = None
    """Also train on the unlabelled text, as that step labels it."""
    pseudo_floor: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    """Keep a record only if spans score at least this, and near-misses at most 1 minus this."""
    teachers: tuple[StepName, ...] = ()
    """Learn these steps' spans in the unlabelled text as partial labels. Train may be missing."""
    refit: StepName | None = None
    """Train on dev too. That run, which held dev out, gives the calibration and the dev score."""
    # These make several steps of one, and are gone before those are validated.
    folds: None = Field(None, exclude=True)
    """Train so many runs, each without one part of train, and take their vote."""
    seeds: None = Field(None, exclude=True)
    """Train a run for each seed in this list, and take their vote."""
    sweep: None = Field(None, exclude=True)
    """Train a run for each combination, as in { epochs = [2, 3] }, and take the best on dev."""


def train_run(worker: Worker) -> Report:
    return train(worker, RunSettings)


class Run(TrainingStep):
    """Trains a model that predicts spans or classes."""

    kind, section, order = "run", "runs", 20
    Settings = RunSettings
    offers = ("encoder", "model", "predictions")
    consumes: ClassVar[Mapping[str, Product]] = {
        "init": "encoder",
        "pseudo_labels": "predictions",
        "teachers": "predictions",
        "refit": "model",
    }
    inherited = (*TrainingStep.inherited, "head")
    takes_defaults = learns_labels = True
    settings: RunSettings

    @property
    def dry_run(self) -> tuple[JobFunction, Table] | None:  # type: ignore[override]
        """With teachers, it has no records to try until those have run."""
        return None if self.settings.teachers else (train_run, {"steps": 0})

    @classmethod
    def expand(cls, draft: Draft) -> Iterable[Draft]:
        return expand(draft, {"folds": Ensemble, "seeds": Ensemble, "sweep": BestOf})

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterator[Conflict]:
        if settings and settings.pseudo_floor and not settings.pseudo_labels:
            cause = "does nothing without `pseudo_labels`. Name a step, or remove it."
            yield ("pseudo_floor",), cause
        if settings and settings.teachers and (settings.pseudo_labels or settings.refit):
            yield ("teachers",), "cannot go with `pseudo_labels` or `refit`. Keep one."
        yield from super().conflicts(table, settings)

    @property
    def _teachers(self) -> tuple[str, ...]:
        return self.settings.teachers or tuple(filter(None, [self.settings.pseudo_labels]))

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        teachers = (datasets.manifest.steps[name] for name in self.settings.teachers)
        return tuple(
            sorted({*datasets.labels(self)}.union(*(t.labels(datasets) for t in teachers)))
        )

    def choices(self, dataset: Dataset) -> Iterator[Choice]:
        splits, raw = dataset.splits, dataset.corpus.raw_split
        learnt = splits.keys() & {"train", raw if self._teachers else None}
        train = Size(*map(sum, zip(*(splits[name].size for name in learnt), strict=True)))
        dev = splits["dev"].size if "dev" in splits else Size(0, 0)
        yield from super().choices(dataset)
        yield from choose_for_run(
            self.settings, dataset.corpus, train, dev, bool(self.settings.teachers)
        )

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        splits, name = datasets.splits(self), datasets.corpus(self).name
        if self.settings.teachers and TEXTS not in splits:
            raise InputError(f"`teachers` needs text without labels. Give data.{TEXTS} a file.")
        if self.settings.teachers and "train" not in splits and not self.fold:
            return splits
        if "train" not in splits:
            raise InputError(
                f"it has no train split: {name} has only {', '.join(splits)}. "
                'Put "train" in a file\'s name, or set data.train.'
            )
        if not (splits["train"].labels or self.settings.teachers):
            raise InputError(f"the train split of {name} has no spans to learn.")
        splits |= self._fold(datasets, self.fold) if self.fold else {"train": splits["train"].bare}
        return splits | {"train": self._filtered(datasets, splits)}

    def _fold(self, datasets: Datasets, fold: Fold) -> dict[str, Split]:
        train, seed = datasets.splits(self)["train"], datasets.manifest.data_of(self).hold_out_seed
        key = (train, fold.of, self.settings.normalise)
        numbers = datasets.shared(
            key, lambda: assign_folds(train, fold.of, seed, self.settings.normalise)
        )

        def part(held_out: bool) -> Split:
            pairs = zip(train.bare, numbers, strict=True)
            return Split((e for e, at in pairs if (at == fold.number) == held_out), train.bare)

        return datasets.shared((key, fold), lambda: {"train": part(False), "oof": part(True)})

    def _filtered(self, datasets: Datasets, splits: Mapping[str, Split]) -> Split:
        """What it trains on. Its out-of-fold part is scored, and so stays as it was read."""
        train, data = splits["train"], datasets.manifest.data_of(self)
        if not (data.drop_leaks or data.denoise):
            return train
        dependents = datasets.manifest.dependents(self) if data.drop_leaks else []
        corpora = map(datasets.splits, dependents)
        scored = frozenset(c[name] for c in corpora for name in ("dev", "test") if name in c)
        rules = tuple(
            sorted(
                {rule for step in dependents for rule in getattr(step.settings, "normalise", ())}
            )
        )

        def make() -> Split:
            kept = drop_leaks(train, (e for s in scored for e in s), rules) if dependents else train
            kept = denoise(kept, self.settings.normalise) if data.denoise else kept
            if lost := sorted(set(train.labels) - set(labels_of([*kept, *splits.get("oof", ())]))):
                raise InputError(
                    f"data.denoise or data.drop_leaks leaves no span of {', '.join(lost)} to "
                    "learn from. Rename or drop those labels."
                )
            return Split(kept)

        return datasets.shared((train, scored, rules, self.settings.normalise), make)

    def reads(self, dataset: Dataset) -> Collection[str]:
        def wants_text(spec: Any, options: Any) -> bool:
            # Every strategy is given that text, so assume that an unversioned one reads it.
            silent = spec.version is None and spec.uses_unlabelled is StrategySpec.uses_unlabelled
            return silent or spec.uses_unlabelled(options)

        strategies = (
            wants_text(choice.spec, choice.options) for choice in self.settings.strategies
        )
        raw = {"unlabelled", dataset.corpus.raw_split or "unlabelled"}
        return {
            "train",
            "dev",
            "oof",
            *(raw if self._teachers or any(strategies) else ()),
        }

    def check(self, datasets: Datasets) -> None:
        settings, dataset = datasets.settings(self), datasets.of(self)
        for name in self._teachers:
            self._check_teacher(datasets, name)
        # The head takes the same options from every fold: those of the whole train split.
        if train := (datasets.splits(self) if self.fold else dataset.splits).get("train"):
            key = train, repr(settings.head.to_json())
            datasets.shared(key, lambda: settings.head_for(train))
        if dataset.corpus.task == "classes" and resolve(settings.head.spec.decoder).task == "spans":
            log.warning(
                '%s: every span of train is a whole text, as a class is, but the head "%s" looks '
                "for spans inside texts. For classes, choose a head that gives them.",
                *(self.name, settings.head.name),
            )
        if source := settings.refit:
            dev, theirs = dataset.splits.get("dev"), datasets.named(source).splits.get("dev")
            if (
                not (dev and theirs and dev.digest == theirs.digest)
                or self.fold
                or settings.patience
            ):
                raise InputError(
                    f"`refit` needs the same dev split as {source}, and cannot go with `folds` or "
                    "`patience`. Give both runs one dev split, and remove those keys."
                )
        if "dev" not in dataset.splits:
            if settings.patience:
                raise InputError("`patience` needs a dev split. Add one, or remove the key.")
            if settings.calibrate:
                raise InputError("`calibrate` needs a dev split. Add one, or remove the key.")
            if not settings.teachers:
                log.warning("%s: there is no dev split, so its last weights are kept", self.name)

    def _check_teacher(self, datasets: Datasets, name: str) -> None:
        teacher, raw = datasets.manifest.steps[name], datasets.corpus(self).raw_split
        if raw is None:
            raise InputError(
                "`pseudo_labels` needs text without labels. Give data.unlabelled a file."
            )
        theirs = datasets.of(teacher).splits.get(raw)
        if theirs is None or theirs.digest != datasets.of(self).splits[raw].digest:
            key = "`teachers` has" if self.settings.teachers else "`pseudo_labels` is"
            raise InputError(
                f"{key} {name}, which does not predict this step's {raw} split. "
                f"Give both the same data.{raw}."
            )
        if others := sorted(set(teacher.labels(datasets)) - set(self.labels(datasets))):
            raise InputError(
                f"`pseudo_labels` is {name}, which gives labels that this step's train split lacks "
                f"({', '.join(others)}). Rename or drop them in that step's data."
            )

    def describe_task(self, datasets: Datasets) -> Iterator[str]:
        settings, dataset = datasets.settings(self), datasets.of(self)
        if fold := self.fold:
            held_out = count(len(dataset.splits["oof"]), "record")
            yield f"Fold {fold.number + 1} of {fold.of}: it holds out {held_out} of train."
        if teacher := settings.pseudo_labels:
            raw = dataset.corpus.raw_split
            yield f"It also learns from the {raw} text, as {teacher} labels it."
        if settings.teachers:
            yield describe_teaching(self, datasets)
        if source := settings.refit:
            yield f"It also learns from dev, so its dev score is that of {source}."
        yield f"Head: {named(settings.head)}. Loss: {named(settings.loss)}."
        if settings.max_length is None:
            learnt = dataset.splits.keys() & {"train", "dev", TEXTS if settings.teachers else None}
            longest = max(dataset.splits[name].longest for name in learnt)
            yield (
                f"max_length follows the longest text that it learns from, of {longest:,} "
                "characters, up to the encoder's limit."
            )
        if "dev" in dataset.splits and settings.calibrate is not False:
            yield "Its scores are calibrated on dev."

    def compute(self, context: StepContext) -> Report:
        splits: Splits = context.datasets.of(self).splits
        if teacher := self.settings.pseudo_labels:
            splits = {**splits, "pseudo": self._pseudo_labelled(context, teacher)}
        if names := self.settings.teachers:
            teachers = read_teachers([context.needs[name] for name in names])
            splits = {**splits, "train": taught_train(teachers, splits, self.settings.seed)}
        if source := self.settings.refit:
            return self._refit(context, splits, context.needs[source])
        report = context.launch(train_run, splits)
        if "dev" in splits and (cause := diagnose_underfitting(report["history"], splits["dev"])):
            log.warning("%s: %s", self.name, cause)
        return report

    def _refit(self, context: StepContext, splits: Splits, source: Stored) -> Report:
        """Test is left to `predict`, which then has the calibration."""
        dev = [replace(example, id=f"dev:{example.id}") for example in splits["dev"]]
        seen = {name: split for name, split in splits.items() if name not in ("dev", "test")}
        report = context.launch(train_run, seen | {"train": [*splits["train"], *dev]})
        model, registry = context.workspace.output / "model", context.datasets.manifest.registry
        calibration = getattr(read_description(source.model, registry), "calibration", None)
        description = read_description(model, registry)
        write_description(model, description.model_copy(update={"calibration": calibration}))
        context.workspace.write_predictions({"dev": source.predicted("dev")})
        return report | {key: source.record.get(key) for key in ("fitted_on", "texts_per_second")}

    def _pseudo_labelled(self, context: StepContext, teacher: str) -> list[Example]:
        """A record is kept whole or not at all: one span left out would be taught as no entity."""
        raw, floor = str(context.datasets.corpus(self).raw_split), self.settings.pseudo_floor
        predicted = context.needs[teacher].predicted(raw)
        kept = [
            Example(f"{raw}:{example.id}", example.text, example.spans)
            for example in predicted
            if example.text.strip()
            and all((span.score or 0) >= floor for span in example.spans or ())
            and all((span.score or 0) <= 1 - floor for span in example.candidates)
        ]
        if not kept:
            raise RunError(f"{teacher} is not sure enough of any record. Lower `pseudo_floor`.")
        log.info(
            "%s: %s labelled %s of %s surely enough for a floor of %g",
            *(self.name, teacher, f"{len(kept):,}", count(len(predicted), f"{raw} record"), floor),
        )
        return kept

    def metrics(self, datasets: Datasets, stored: Stored, needs: Mapping[str, Result]) -> Report:
        """Test's gold can change after training, and with it the spans that are out of reach."""
        test, counts = datasets.of(self).splits.get("test"), stored.metrics["unreachable"]
        if test and stored.record["splits"].get("test") == test.digest:
            return {}
        counts = {split: lost for split, lost in counts.items() if split != "test"}
        if test:
            model = read_description(stored.model, datasets.manifest.registry)
            assert isinstance(model, SingleModel)
            tokenizer, decoder = model.encoder.load_tokenizer(stored.model), model.decoder()
            windower = Windower(model.rule, tokenizer, model.max_length)
            causes = (label_windows(windower, e, decoder)[1] for e in test if e.spans)
            counts["test"] = dict(sum(causes, Counter[str]()))
        return {"unreachable": counts}
