"""[models.NAME]: a model that the manifest does not train, or another tool's predictions."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, create_model

from runexp import hub
from runexp.api.components import KeyPath, NameOrPath
from runexp.api.registry import Registry
from runexp.data.relabelling import Relabelling
from runexp.ensemble.files import read_member
from runexp.ensemble.members import Member, check_members
from runexp.errors import InputError, RunError, count
from runexp.evaluation.alignment import align
from runexp.execution.job import Worker
from runexp.io.lexicons import Lexicon, read_lexicon
from runexp.io.options import InputFile
from runexp.manifest.inheritance import Layer, Problem, flatten
from runexp.manifest.layers import Table
from runexp.manifest.steps import DeclaredStep, StepSettings
from runexp.models.finding import find_model
from runexp.models.folder import (
    NoModel,
    RuleModel,
    SingleModel,
    VotedModel,
    copy_model,
    member_folder,
    read_description,
    traits,
    write_description,
)
from runexp.models.integrity import DESCRIPTION, read_verified
from runexp.models.loading import open_model
from runexp.models.rules import compile_pattern, save_rules
from runexp.paths import locate_or_name
from runexp.records import Example, Splits
from runexp.steps.base import Report, Step, Work, predict_splits
from runexp.steps.splits import Dataset, Datasets, Split
from runexp.text.positions import PositionRule

log = logging.getLogger("runexp")

Label = Annotated[str, Field(min_length=1)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(lambda p: compile_pattern(p).pattern)]
Patterns = Annotated[
    tuple[Pattern, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
# The keys that only one source of spans has a use for.
_OWN_KEYS = {
    "ignore_case": ("lexicon", "patterns"),
    "positions": ("lexicon",),
    "align_by_position": ("predictions",),
    "rename": ("from", "predictions"),
    "drop": ("from", "predictions"),
}


class _Keys(StepSettings):
    """The keys of [models.NAME]."""

    lexicon: dict[Label, Lexicon] = Field(default_factory=dict)
    """For each label, a file or a list of its entries."""
    patterns: dict[Label, Patterns] = Field(default_factory=dict)
    """For each label, one regular expression or several."""
    ignore_case: StrictBool = False
    """For the lexicon and the patterns alike."""
    positions: PositionRule | None = None
    """An entry starts and ends on these. By default words, unless the corpus needs characters."""
    predictions: dict[Literal["oof", "dev", "test", "unlabelled"], InputFile] = Field(
        default_factory=dict
    )
    """For each split, a file of its records as another tool labelled them."""
    align_by_position: StrictBool = False
    """Accept files of predictions whose tokens are respelled."""
    rename: dict[str, Label] = Field(default_factory=dict)
    """The corpus's names for its labels, as in { PER = "person" }."""
    drop: Annotated[
        tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = ()
    """Its labels to leave out."""


if TYPE_CHECKING:
    ModelSettings = _Keys
else:
    # A class cannot have a keyword as a field.
    _from = Field(None, description="A model's folder, or its name on the Hugging Face hub.")
    ModelSettings = create_model(
        "ModelSettings", __base__=_Keys, **{"from": (NameOrPath | None, _from)}
    )


class GivenModel(Step):
    """Takes a model from outside, builds one of rules, or checks files of predictions."""

    kind, section, order = "model", "models", 5
    Settings = ModelSettings
    offers = ("encoder", "model", "predictions")
    settings: ModelSettings

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterator[tuple[KeyPath, str]]:
        sources = [key for key in ("from", "lexicon", "patterns", "predictions") if table.get(key)]
        if not sources:
            yield (), "needs `from`, `lexicon`, `patterns` or `predictions`. Give one."
        elif sources[1:] and sources != ["lexicon", "patterns"]:
            yield (sources[-1],), f"cannot stand beside `{sources[0]}`. Give each its own step."
        for key, users in _OWN_KEYS.items():
            if sources and key in table and not set(users) & set(sources):
                yield (key,), f"does nothing without `{'` or `'.join(users)}`. Remove it."
        if settings and (both := sorted(settings.rename.keys() & set(settings.drop))):
            yield ("drop",), f'has "{both[0]}", which is in `rename` too. Keep it in one.'

    @classmethod
    def inherited_config(
        cls, tree: Table, name: str, kinds: Mapping[str, type[DeclaredStep]], registry: Registry
    ) -> list[Layer]:
        source, place = (
            flatten(cls.layers(tree, name, kinds, registry)).get("from"),
            ("models", name),
        )
        if not isinstance(source, str):
            raise Problem(place, "it is a run's `init`, but only a model `from` has weights.")
        try:
            folder = _find(locate_or_name(source), registry, whole=False)
            keys = _starting_keys(folder, registry)
        except (InputError, RunError, ValueError) as error:
            raise Problem((*place, "from"), str(error)) from error
        return [Layer((*place, "from"), keys)]

    @property
    def _source(self) -> str | Path | None:
        return getattr(self.settings, "from")

    @property
    def version(self) -> int:  # type: ignore[override]
        """Version 2 reads the words of a published tagger otherwise, and changes nothing else."""
        if not (source := self._source):
            return 1
        folder = source if isinstance(source, Path) else self._folder(Registry(), whole=False)
        models = [read_verified(file.parent) for file in folder.rglob(DESCRIPTION)]
        return 1 if models and not any(model.get("published") for model in models) else 2

    @cached_property
    def _change(self) -> Relabelling:
        return Relabelling.of(self.settings.rename, self.settings.drop)

    @property
    def has_unknown_data(self) -> bool:
        return bool(self._source or self.settings.predictions)

    def without_model(self, steps: Mapping[str, Step]) -> list[str]:
        return [self.name] if self.settings.predictions else []

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        splits, files, manifest = (
            datasets.splits(self),
            self.settings.predictions,
            datasets.manifest,
        )
        if "train" in splits:
            splits["oof"] = splits.pop("train").bare
        for split in files.keys() - splits.keys():
            raise InputError(
                f"it has predictions for {split}, and {datasets.corpus(self).name} has no "
                f"{split.replace('oof', 'train')} split. Give [data] one, or remove the key."
            )
        # Rules learn nothing, so all of train is out of fold for them. A vote with folds uses that.
        beside = (manifest.steps[name] for heir in manifest.heirs(self) for name in heir.needs)
        if not files and (self._source or not any(step.voters == "folds" for step in beside)):
            splits.pop("oof", None)
        return {name: split for name, split in splits.items() if name in files or not files}

    def reads(self, dataset: Dataset) -> Collection[str]:
        return ()

    def settled(self, dataset: Dataset) -> dict[str, Any]:
        settings = self.settings
        if settings.lexicon:
            rule = "characters" if dataset.corpus.needs_characters else "words"
            # Their order decides between labels, and a fingerprint sorts a table's keys.
            return {"positions": settings.positions or rule, "order": [*settings.lexicon]}
        if isinstance(self._source, str):
            return {"commit": hub.name_of(self._folder(Registry(), whole=False))}
        return {"order": [*settings.patterns]} if settings.patterns else {}

    def _folder(self, registry: Registry, whole: bool = True) -> Path:
        return _find(self._source or "", registry, whole)

    def _members(self, datasets: Datasets) -> dict[str, Member]:
        """Each file, with the ids and texts of its split before any limit."""

        def read() -> dict[str, Member]:
            members: dict[str, Member] = {}
            for split, given in self.settings.predictions.items():
                with given.advising():
                    [member] = check_members([read_member(given.file, given)])
                gold = datasets.whole(self).splits["train" if split == "oof" else split]
                pair = [(f"the {split} split", gold), (member.name, member.examples)]
                aligned = align(pair, by_position=self.settings.align_by_position)[1]
                examples = [
                    Example(own.id, own.text, theirs.spans, theirs.candidates)
                    for own, theirs in zip(gold, aligned, strict=True)
                ]
                members[split] = replace(member, examples=examples)
            return members

        return datasets.shared((self, "files"), read)

    def _own_labels(self, datasets: Datasets) -> Collection[str]:
        """As it spells them."""
        if self._source:
            registry = datasets.manifest.registry
            return datasets.shared(
                (self, "labels"), lambda: traits(self._folder(registry, False), registry)["labels"]
            )
        members = self._members(datasets).values()
        spans = (s for m in members for e in m.examples for s in (*(e.spans or ()), *e.candidates))
        declared = (label for member in members for label in member.labels or ())
        return {
            *self.settings.lexicon,
            *self.settings.patterns,
            *declared,
            *(s.label for s in spans),
        }

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        own = self._change.labels(self._own_labels(datasets))
        is_silent = any(member.labels is None for member in self._members(datasets).values())
        given_up = {*self.settings.drop, *self.settings.rename}
        return tuple(
            sorted({*own, *(set(datasets.all_labels(self) if is_silent else ()) - given_up)})
        )

    def check(self, datasets: Datasets) -> None:
        self._change.check(self._own_labels(datasets))
        known, manifest = datasets.all_labels(self), datasets.manifest
        if datasets.corpus(self).task == "classes" and not self.has_unknown_data:
            raise InputError(
                "rules find spans inside texts, and this corpus has classes. Remove it."
            )
        for source in (source for sources in self.settings.lexicon.values() for source in sources):
            if not isinstance(source, str) and not source.file.exists():
                raise InputError(
                    f"{source.file} does not exist. Give a file, or a list of entries."
                )
        if not known or not (foreign := sorted(set(self.labels(datasets)) - set(known))):
            return
        remedy = "Use `rename` or `drop`" if self.has_unknown_data else "Rename or drop them"
        message = (
            f"it gives labels that {datasets.corpus(self).name} lacks: {', '.join(foreign)}. "
            f"{remedy}; the corpus has {', '.join(known)}."
        )
        uses = {use for s in manifest.steps.values() for name, use in s.uses if name == self.name}
        if uses != {"encoder"}:
            raise InputError(message)
        log.warning("%s: %s", self.name, message)

    def prepare(self, datasets: Datasets) -> None:
        if self._source:
            self._folder(datasets.manifest.registry)

    def describe(self, datasets: Datasets) -> Iterator[str]:
        settings = self.settings
        if self._source:
            yield f"The model {self._source}, as it is."
        for split, given in settings.predictions.items():
            yield f"Predictions for {split}, from {given.file}."
        if settings.lexicon:
            yield f"A lexicon of {', '.join(settings.lexicon)}."
        if settings.patterns:
            yield f"Patterns for {', '.join(settings.patterns)}."
        yield f"Labels: {', '.join(self.labels(datasets))}."
        if self.has_unknown_data:
            yield "Its training data is not known, so it may have seen the texts that are scored."

    def compute(self, work: Work) -> Report:
        settings = self.complete(dataset := work.datasets.of(self))
        registry, model = work.datasets.manifest.registry, work.workspace.output / "model"
        report: Report = {"labels": self.labels(work.datasets)}
        if self._source:
            report |= work.launch(self.work, dataset.splits, {"from": self._folder(registry)})
            return report | traits(model, registry)
        if members := self._members(work.datasets):
            digests = {split: Split(members[split].examples).digest for split in members}
            keys = {"rename": settings.rename, "drop": settings.drop}
            write_description(model, NoModel(step=self.name, predictions=digests, **keys))
            first = next(iter(members.values()))
            report |= {"nested": first.nested, "single_label": first.single_label}
        else:
            formats = registry.formats()
            lexicon = {k: read_lexicon(k, own, formats) for k, own in settings.lexicon.items()}
            for label, entries in lexicon.items():
                log.info("%s: %s has %s", self.name, label, count(len(entries), "name"))
            rules = RuleModel(
                labels=report["labels"],
                positions=settings.positions or "words",
                **settings.model_dump(include={"patterns", "ignore_case"}, warnings=False),
            )
            save_rules(model, rules, lexicon)
            report |= traits(model, registry)
        self.predict(work, model, dataset.splits)
        return report

    @classmethod
    def work(cls, worker: Worker) -> Report:
        source, target = worker.models["from"], worker.workspace.output / "model"
        description, keys = read_description(source, worker.registry), worker.job.settings
        if isinstance(description, SingleModel) and description.is_published(source):
            from runexp.models.network import read_network

            read_network(description, source).save(target)
        else:
            copy_model(source, target, worker.registry)
        earlier = Relabelling.of(description.rename, description.drop)
        both = earlier.then(Relabelling.of(keys["rename"], keys["drop"]))
        write_description(target, description.model_copy(update=both._asdict()))
        return predict_splits(worker, target)

    def predict(self, work: Work, model: Path, splits: Splits) -> None:
        if self._source:
            return super().predict(work, model, splits)
        members, registry = self._members(work.datasets), work.datasets.manifest.registry
        rules = None if members else open_model(model, registry, None)
        for name, split in splits.items():
            if rules:
                predicted = list(rules.stream(split))
            else:
                by_id = {example.id: example for example in members[name].examples}
                predicted = [self._change.apply(by_id[example.id]) for example in split]
            work.workspace.write_predictions({name: predicted})
        return None


def _find(source: str | Path, registry: Registry, whole: bool) -> Path:
    if isinstance(source, str) and Path(source).exists():
        raise InputError(
            f"{source} is in the current folder, but a path is relative to the manifest. Mend it."
        )
    return find_model(source, registry, whole=whole)


def _starting_keys(folder: Path, registry: Registry) -> Table:
    """The keys that a run takes from the model that it starts from."""
    model = read_description(folder, registry)
    if isinstance(model, VotedModel):
        raise InputError(
            f"it is a vote, which no run can start from. Give one member, such as "
            f"{member_folder(folder, 0)}."
        )
    if not isinstance(model, SingleModel) or model.runtime != "torch":
        raise InputError("it has no weights that can be trained on. Give a run's own folder.")
    encoder = model.encoder if model.is_published(folder) else model.encoder.continued(folder)
    keys = {"encoder": encoder, "head": model.head and model.head.continued(folder)}
    tables = {key: part.to_json() for key, part in keys.items() if part}
    return tables | {"positions": model.positions, "normalise": [*model.normalise]}
