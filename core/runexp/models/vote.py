"""A vote: several models whose predictions are combined."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from runexp.ensemble.members import Member
from runexp.ensemble.voting import Vote
from runexp.errors import InputError
from runexp.models.base import Predictor
from runexp.models.description import Description
from runexp.records import Example
from runexp.text.schemas import Schema


def member_folder(folder: Path, index: int) -> Path:
    return folder / "members" / str(index)


class VotedModel(Description):
    """Its members are the model folders `members/0`, `members/1` and so on."""

    runtime: Literal["vote"] = "vote"
    weights: tuple[float, ...]
    threshold: float
    hard: bool
    nested: bool
    trim: bool = False

    @property
    def vote(self) -> Vote:
        return Vote(self.weights, self.threshold, self.hard, self.nested, self.trim)

    def member_folders(self, folder: Path) -> list[Path]:
        return [member_folder(folder, index) for index in range(len(self.weights))]

    def open(self, folder: Path, members: Sequence[Predictor]) -> Predictor:
        return VotePredictor(self.vote, members)


class VotePredictor(Predictor):
    def __init__(self, vote: Vote, members: Sequence[Predictor]) -> None:
        self._vote, self._members, self.nested = vote, members, vote.nested
        self.labels = sorted({label for member in members for label in member.labels})
        kinds = {member.output_kind for member in members}
        # A vote is a classifier only if all of its members are.
        self.output_kind = next(k for k in ("relations", "entities", "classes") if k in kinds)

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        members = [
            Member(f"member {index}", member.predict_batch(examples), tuple(member.labels))
            for index, member in enumerate(self._members)
        ]
        return self._vote.combine(members, warn=False)

    def with_schema(self, schema: Schema) -> Predictor:
        members = []
        for index, member in enumerate(self._members):
            try:
                members.append(member.with_schema(schema))
            except InputError as error:
                raise InputError(f"{member_folder(Path(), index)} of the vote: {error}") from error
        return VotePredictor(replace(self._vote, nested=True), members)
