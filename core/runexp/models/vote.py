"""A vote: several models whose predictions are combined."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from runexp.ensemble.members import Member
from runexp.ensemble.voting import Vote
from runexp.errors import InputError
from runexp.evaluation.results import Abstention, read_json
from runexp.models.base import Predictor
from runexp.models.calibration import Calibration
from runexp.models.description import Description
from runexp.models.integrity import DESCRIPTION
from runexp.records import Example
from runexp.text.schemas import Schema


def member_folder(folder: Path, index: int) -> Path:
    return folder / "members" / str(index)


def abstention(folder: Path) -> Abstention | None:
    """What the model in `folder` abstains on, as a member of a vote. No plugin is loaded."""
    model = read_json(folder / DESCRIPTION) if (folder / DESCRIPTION).is_file() else {}
    if model.get("runtime") == "vote":
        kinds = {abstention(member_folder(folder, at)) for at in range(len(model["weights"]))}
        return None if None in kinds else "relations" if "relations" in kinds else "unlisted"
    if model.get("runtime") == "rules":
        return "unlisted"
    return "relations" if model.get("head") and not any(model.get("asks", {}).values()) else None


class VotedModel(Description):
    """Its members are the model folders `members/0`, `members/1` and so on."""

    runtime: Literal["vote"] = "vote"
    weights: tuple[float, ...]
    threshold: float
    hard: bool
    nested: bool
    trim: bool = False
    # One for each member. If it is empty, members abstain only on the labels that they lack.
    abstains: tuple[Abstention | None, ...] = ()
    # It turns supports into probabilities, after `threshold` has chosen the spans.
    calibration: Calibration | None = None

    def combine(
        self, members: Sequence[Member], *, warn: bool = False, is_fitted: bool = False
    ) -> list[Example]:
        vote = Vote(self.weights, self.threshold, self.hard, self.nested, self.trim)
        members = [replace(m, abstains=kind) for m, kind in zip_longest(members, self.abstains)]
        voted = vote.combine(members, warn=warn, is_fitted=is_fitted)
        if self.calibration is None:
            return voted
        return [self.calibration.apply(example, self.nested) for example in voted]

    def member_folders(self, folder: Path) -> list[Path]:
        return [member_folder(folder, index) for index in range(len(self.weights))]

    def open(self, folder: Path, members: Sequence[Predictor]) -> Predictor:
        return VotePredictor(self, members)


class VotePredictor(Predictor):
    def __init__(self, vote: VotedModel, members: Sequence[Predictor]) -> None:
        self._vote, self._members, self.nested = vote, members, vote.nested
        self.labels = sorted({label for member in members for label in member.labels})
        self.is_remote = any(member.is_remote for member in members)
        self.is_light = all(member.is_light for member in members)
        if vote.calibration:
            self.score_floor = vote.calibration.floor
        kinds = {member.output_kind for member in members}
        # A vote is a classifier only if all of its members are.
        self.output_kind = next(k for k in ("relations", "entities", "classes") if k in kinds)

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        members = [
            Member(f"member {index}", member.predict_batch(examples), tuple(member.labels))
            for index, member in enumerate(self._members)
        ]
        return self._vote.combine(members)

    def cap_unfamiliar(self, examples: Sequence[Example]) -> Sequence[Example]:
        for member in self._members:
            examples = member.cap_unfamiliar(examples)
        return examples

    def with_schema(self, schema: Schema) -> Predictor:
        members = []
        for index, member in enumerate(self._members):
            try:
                members.append(member.with_schema(schema))
            except InputError as error:
                raise InputError(f"{member_folder(Path(), index)} of the vote: {error}") from error
        return VotePredictor(self._vote.model_copy(update={"nested": True}), members)
