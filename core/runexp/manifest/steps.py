"""A checked manifest: named steps, in an order in which they can run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from runexp.api.components import StepReference, walk
from runexp.api.registry import Registry
from runexp.data.settings import DataSettings
from runexp.errors import InputError, suggest
from runexp.manifest.schema import StepSettings

Voters = Literal["folds", "seeds"]


class Fold(NamedTuple):
    # From 0.
    number: int
    of: int


@dataclass(frozen=True)
class Step:
    name: str
    settings: StepSettings
    # None for a step that uses the data of the first step that it needs.
    data: DataSettings | None
    # The part of train that this run holds out.
    fold: Fold | None = None
    # Set for the vote that a run with `folds` or `seeds` gets.
    voters: Voters | None = None

    @property
    def key(self) -> str:
        return f"{'runs' if self.voters else self.settings.section}.{self.name}"

    @property
    def needs(self) -> list[str]:
        names = (value for _, value in walk(self.settings) if isinstance(value, StepReference))
        return list(dict.fromkeys(map(str, names)))


@dataclass(frozen=True)
class Manifest:
    path: Path
    description: str
    steps: Mapping[str, Step]
    plugin_files: tuple[Path, ...]
    registry: Registry

    @property
    def name(self) -> str:
        return self.path.stem

    def data_of(self, step: Step) -> DataSettings:
        return step.data or self.data_of(self.steps[step.needs[0]])

    def select(self, only: str | None) -> list[Step]:
        """The step `only` with all that it needs, or else every step."""
        if only is None:
            return list(self.steps.values())
        if only not in self.steps:
            raise InputError(f'{self.path} has no step "{only}". {suggest(only, self.steps)}')
        wanted = {only}
        for step in reversed(list(self.steps.values())):
            if step.name in wanted:
                wanted.update(step.needs)
        return [step for step in self.steps.values() if step.name in wanted]
