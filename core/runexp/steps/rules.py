"""[models.NAME] with `lexicon` or `patterns`: a model of word lists and regular expressions."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from runexp.errors import InputError, count, some
from runexp.io.lexicons import read_lexicons
from runexp.logs import log
from runexp.models.description import write_description
from runexp.models.folder import metadata
from runexp.models.rules import RuleModel, ambiguous_entries, save_rules
from runexp.records import Splits
from runexp.steps.context import Report, StepContext
from runexp.steps.model import GivenModel
from runexp.steps.splits import Dataset, Datasets, Split


class RulesStep(GivenModel):
    """Saves the rules as a model. It needs no worker."""

    chosen_by = ("lexicon", "patterns")

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        splits, manifest = super().splits(datasets), datasets.manifest
        train = datasets.splits(self).get("train")
        # Rules learn nothing, so all of train is out of fold for them. A vote with folds uses that.
        beside = (manifest.steps[name] for step in manifest.dependents(self) for name in step.needs)
        if train and any(step.voters == "folds" for step in beside):
            splits["oof"] = train.bare
        return splits

    def reads(self, dataset: Dataset) -> Collection[str]:
        return ("unlabelled",) if self.settings.loose else ()

    def resolved_defaults(self, dataset: Dataset) -> dict[str, Any]:
        settings = self.settings
        # The order of the labels breaks ties, and a fingerprint would sort a table's keys.
        if not settings.lexicon:
            return {"order": [*settings.patterns]}
        rule = "characters" if dataset.corpus.needs_characters else "words"
        return {"positions": settings.positions or rule, "order": [*settings.lexicon]}

    def source_labels(self, datasets: Datasets) -> Collection[str]:
        return {*self.settings.lexicon, *self.settings.patterns}

    def describe(self, datasets: Datasets) -> Iterator[str]:
        if self.settings.lexicon:
            yield f"A lexicon of {', '.join(self.settings.lexicon)}."
        if self.settings.patterns:
            yield f"Patterns for {', '.join(self.settings.patterns)}."
        yield from super().describe(datasets)

    def check(self, datasets: Datasets) -> None:
        if datasets.corpus(self).task == "classes":
            raise InputError(
                "rules find spans inside texts, and this corpus has classes. Remove it."
            )
        for source in (source for sources in self.settings.lexicon.values() for source in sources):
            if not isinstance(source, str) and not source.file.exists():
                raise InputError(
                    f"{source.file} does not exist. Give a file, or a list of entries."
                )
        super().check(datasets)

    def compute(self, context: StepContext) -> Report:
        datasets, model = context.datasets, context.workspace.output / "model"
        settings, registry = datasets.settings(self), datasets.manifest.registry
        lexicon = read_lexicons(settings.lexicon, registry.formats())
        for label, entries in lexicon.items():
            log.info("%s: %s has %s", self.name, label, count(len(entries), "name"))
        rules = RuleModel(
            labels=self.labels(datasets),
            positions=settings.positions or "words",
            **settings.model_dump(include={"patterns", "ignore_case", "loose"}, warnings=False),
        )
        save_rules(model, rules, lexicon)
        if rules.loose:
            texts = datasets.of(self).splits.get("unlabelled", ())
            words = sorted(ambiguous_entries(rules, lexicon, rules.open(model, ()).stream(texts)))
            write_description(model, rules.model_copy(update={"capitalised": tuple(words)}))
            if words:
                note = "%s: these entries may be ordinary words too, so they need a capital: %s"
                log.info(note, self.name, some(words, 8))
        speed = self._predict(context, model, datasets.of(self).splits)
        return metadata(model, registry) | {"texts_per_second": speed}

    def predict(self, context: StepContext, model: Path, splits: Splits) -> None:
        self._predict(context, model, splits)

    def _predict(self, context: StepContext, model: Path, splits: Splits) -> float | None:
        from runexp.models.loading import open_model

        rules = open_model(model, context.datasets.manifest.registry, None)
        context.workspace.write_predictions({n: list(rules.stream(s)) for n, s in splits.items()})
        return rules.texts_per_second
