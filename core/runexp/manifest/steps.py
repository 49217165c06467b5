"""A checked manifest: named steps, in an order in which they can run."""

from collections.abc import Iterable, Iterator, Mapping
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
    # Whether it has [data] and a `data` key. If not, it has the data of its first need.
    takes_data: ClassVar[bool] = True
    takes_defaults: ClassVar[bool] = False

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
    def top_layers(cls, tree: Table) -> list[Layer]:
        """What its steps take from the top of the manifest."""
        data = [Layer((), {"data": tree["data"]})] if cls.takes_data else []
        return data + ([Layer(("defaults",), tree["defaults"])] if cls.takes_defaults else [])

    @classmethod
    def layers(
        cls, tree: Table, name: str, kinds: Mapping[str, type["DeclaredStep"]], registry: Registry
    ) -> list[Layer]:
        """The tables that make up a step, weakest first. `kinds` has that of each step."""
        return [*cls.top_layers(tree), *lineage(tree, cls.section, name)]

    @classmethod
    def inherited_config(
        cls, tree: Table, name: str, kinds: Mapping[str, type["DeclaredStep"]], registry: Registry
    ) -> list[Layer]:
        """The tables that describe its encoder and head, for a step that starts from it."""
        return cls.layers(tree, name, kinds, registry)

    @classmethod
    def expand(cls, draft: Draft) -> Iterable[Draft]:
        """The steps that one table stands for."""
        return [draft]

    @classmethod
    def with_data(cls, table: Table, data: DataSettings) -> Table:
        """The table, with the keys that default to those of its data."""
        return table

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterable[tuple[KeyPath, str]]:
        """What cannot work, as keys and words that read on from them. `settings` may be None."""
        return ()

    @classmethod
    def references(cls, table: Table, settings: Any) -> Iterator[tuple[KeyPath, str, Product]]:
        """Each step that this one names, and what it takes from it.

        The kind's own keys come from the raw table, so that they are checked beside other errors.
        """
        for key, product in cls.consumes.items():
            named = walk(table.get(key), (key,))
            yield from ((place, name, product) for place, name in named if isinstance(name, str))
        for place, value in walk(settings):
            if isinstance(value, StepReference) and place[0] not in cls.consumes:
                yield place, value, "model"

    @cached_property
    def uses(self) -> list[tuple[str, Product]]:
        """Its references, in the order of its settings."""
        named = ((place, v) for place, v in walk(self.settings) if isinstance(v, StepReference))
        return [(str(name), self.consumes.get(str(place[0]), "model")) for place, name in named]

    @cached_property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.uses))


S = TypeVar("S", bound=DeclaredStep)


@dataclass(frozen=True)
class Manifest(Generic[S]):
    """A manifest that has passed every check that needs no data."""

    path: Path
    # That of its folder of results.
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

    def heirs(self, step: S) -> list[S]:
        """The step, and all that need it at any remove."""
        return [self.steps[name] for name, above in self._ancestors.items() if step.name in above]
