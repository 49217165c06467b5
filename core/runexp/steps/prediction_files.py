"""[models.NAME] with `predictions`: files in which another tool labelled the corpus's splits."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from runexp.ensemble.members import Member, check_members
from runexp.errors import InputError
from runexp.evaluation.alignment import align
from runexp.models.description import write_description
from runexp.models.folder import NoModel
from runexp.records import Example, Splits
from runexp.steps.context import Report, StepContext
from runexp.steps.model import GivenModel
from runexp.steps.splits import Datasets, Split


class PredictionFiles(GivenModel):
    """Matches the files' records to the corpus's, so that they can be scored and can vote."""

    chosen_by = ("predictions",)
    has_unknown_data, has_model = True, False

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        splits, files = datasets.splits(self), self.settings.predictions
        if "train" in splits:
            splits["oof"] = splits.pop("train").bare
        for split in files.keys() - splits.keys():
            raise InputError(
                f"it has predictions for {split}, and {datasets.corpus(self).name} has no "
                f"{split.replace('oof', 'train')} split. Give [data] one, or remove the key."
            )
        return self.wanted({name: split for name, split in splits.items() if name in files})

    def _members(self, datasets: Datasets) -> dict[str, Member]:
        """The records of each file, given the ids and texts of the whole split."""
        from runexp.ensemble.files import read_member

        def read() -> dict[str, Member]:
            members: dict[str, Member] = {}
            for split, given in self.settings.predictions.items():
                gold = datasets.whole(self).splits["train" if split == "oof" else split]
                with given.advising():
                    [member] = check_members([read_member(given.file, given, gold)])
                pair = [(f"the {split} split", gold), (member.name, member.examples)]
                aligned = align(pair, by_position=self.settings.align_by_position)[1]
                examples = [
                    Example(
                        truth.id, truth.text, guess.spans, guess.candidates, unknown=guess.unknown
                    )
                    for truth, guess in zip(gold, aligned, strict=True)
                ]
                members[split] = replace(member, examples=examples)
            return members

        return datasets.shared((self, "files"), read)

    def source_labels(self, datasets: Datasets) -> Collection[str]:
        members = self._members(datasets).values()
        spans = (s for m in members for e in m.examples for s in (*(e.spans or ()), *e.candidates))
        declared = (label for member in members for label in member.labels or ())
        return {*declared, *(span.label for span in spans)}

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        """A file that declares no labels is taken to know all of the corpus's."""
        labels = set(super().labels(datasets))
        if any(member.labels is None for member in self._members(datasets).values()):
            labels |= set(datasets.all_labels(self)) - {*self.settings.drop, *self.settings.rename}
        return tuple(sorted(labels))

    def describe(self, datasets: Datasets) -> Iterator[str]:
        for split, given in self.settings.predictions.items():
            yield f"Predictions for {split}, from {given.file}."
        yield from super().describe(datasets)

    def compute(self, context: StepContext) -> Report:
        members, model = self._members(context.datasets), context.workspace.output / "model"
        digests = {split: Split(member.examples).digest for split, member in members.items()}
        keys = self.relabelling._asdict()
        write_description(model, NoModel(step=self.name, predictions=digests, **keys))
        self.predict(context, model, context.datasets.of(self).splits)
        first, labels = next(iter(members.values())), self.labels(context.datasets)
        return {"labels": labels, "nested": first.nested, "single_label": first.single_label}

    def predict(self, context: StepContext, model: Path, splits: Splits) -> None:
        for name, split in splits.items():
            by_id = {e.id: e for e in self._members(context.datasets)[name].examples}
            predicted = [self.relabelling.apply(by_id[example.id]) for example in split]
            context.workspace.write_predictions({name: predicted})
