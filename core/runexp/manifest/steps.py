"""A checked manifest: named steps, in an order in which they can run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from runexp.api.components import Component, KeyPath, StepReference, walk
from runexp.api.registry import Registry
from runexp.api.specs import Options
from runexp.data.settings import DataSettings
from runexp.errors import InputError, suggest
from runexp.manifest.expansion import Draft, Fold, Voters
from runexp.manifest.inheritance import Layer, lineage
from runexp.manifest.layers import Table

# What one step can take from another.
Product = Literal["encoder", "model", "predictions"]


class StepSettings(Options):
    """The keys of a step's table."""

    # Keys that do not change the result, and so are no part of the fingerprint.
    incidental: ClassVar[frozenset[str]] = frozenset({"description"})

    description: str = ""
    """What the step is for. `runexp plan` prints it."""


@dataclass(frozen=True, eq=False)
class DeclaredStep:
    """A step as a manifest declares it. Each kind is a subclass, through `steps.base.Step`."""

    kind: ClassVar[str]
    # Its steps are the tables [section.NAME], whose keys `Settings` checks.
    section: ClassVar[str]
    Settings: ClassVar[type[StepSettings]]
    offers: ClassVar[tuple[Product, ...]] = ("model", "predictions")
    # What it takes from the steps that each key names. A plugin's options take their models.
    consumes: ClassVar[Mapping[str, Product]] = {}
    # Whether it has [data] and a `data` key. If not, it has the data of the first step it needs.
    takes_data: ClassVar[bool] = True
    takes_defaults: ClassVar[bool] = False
    # Its keys whose default is the key of the same name in [data].
    keys_from_data: ClassVar[tuple[str, ...]] = ()

    name: str
    # Where it is written, for messages.
    key: str
    settings: Any
    data: DataSettings | None
    # The part of train that it holds out.
    fold: Fold | None = None
    # Set for the step that takes the name of a run with `folds`, `seeds` or a `sweep`.
    voters: Voters | None = None

    @classmethod
    def layers(cls, tree: Table, name: str, kinds: "Kinds", registry: Registry) -> list[Layer]:
        """The tables that make up a step. Later ones override earlier ones."""
        return [*top_layers(cls, tree), *lineage(tree, cls.section, name)]

    @classmethod
    def inherited_config(
        cls, tree: Table, name: str, kinds: "Kinds", registry: Registry
    ) -> list[Layer]:
        """The tables that describe its encoder and head, for a run that names it as `init`."""
        return cls.layers(tree, name, kinds, registry)

    @classmethod
    def expand(cls, draft: Draft) -> Iterable[Draft]:
        """The steps that one table stands for, such as the folds of a run and their vote."""
        return [draft]

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterable[tuple[KeyPath, str]]:
        """Keys that cannot go together, each with the rest of a sentence that starts with it.

        `settings` is None if the table has other errors.
        """
        return ()

    @cached_property
    def uses(self) -> list[tuple[str, Product]]:
        """Each step that its settings name, and what it takes from that step."""
        named = ((place, v) for place, v in walk(self.settings) if isinstance(v, StepReference))
        return [(str(name), self.consumes.get(str(place[0]), "model")) for place, name in named]

    @cached_property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.uses))


S = TypeVar("S", bound=DeclaredStep)
# The kind of each step, by the step's name.
Kinds = Mapping[str, type[DeclaredStep]]


def top_layers(kind: type[DeclaredStep], tree: Table) -> list[Layer]:
    """What steps of that kind take from [data] and [defaults]."""
    data = [Layer((), {"data": tree["data"]})] if kind.takes_data else []
    return data + ([Layer(("defaults",), tree["defaults"])] if kind.takes_defaults else [])


@dataclass(frozen=True)
class Manifest(Generic[S]):
    """A manifest that has passed every check that needs no data."""

    path: Path
    # The name of its folder of results.
    name: str
    description: str
    steps: Mapping[str, S]
    plugin_files: tuple[Path, ...]
    registry: Registry
    executor: Component | None = None
    trackers: tuple[Component, ...] = ()

    @cached_property
    def order(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.steps)}

    @cached_property
    def _ancestors(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name, step in self.steps.items():
            found[name] = {name}.union(*(found[need] for need in step.needs))
        return found

    def data_of(self, step: S) -> DataSettings:
        return step.data or self.data_of(self.steps[step.needs[0]])

    def select(self, only: str | None) -> list[S]:
        """The step `only` with all that it needs, or else every step."""
        if only is None:
            return list(self.steps.values())
        if only not in self.steps:
            raise InputError(f'{self.path} has no step "{only}". {suggest(only, self.steps)}')
        return [self.steps[n] for n in sorted(self._ancestors[only], key=self.order.__getitem__)]

    def dependents(self, step: S) -> list[S]:
        """The step, and all that need it, directly or through others."""
        return [self.steps[name] for name, above in self._ancestors.items() if step.name in above]
