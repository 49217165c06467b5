"""The layers of tables that make up a step, and where each of its values was written."""

from dataclasses import dataclass
from typing import Any

from runexp.api.components import KeyPath
from runexp.errors import InputError, suggest
from runexp.manifest.layers import UNSET, Table, merge, without_unset


@dataclass(frozen=True)
class Layer:
    """A table that a step's settings draw on, and where it stands in the manifest."""

    place: KeyPath
    table: Table

    def without(self, key: str) -> "Layer":
        return Layer(self.place, {k: value for k, value in self.table.items() if k != key})


class Problem(InputError):
    """A fault at one key of the manifest."""

    def __init__(self, place: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def lineage(tree: Table, section: str, name: str, children: tuple[str, ...] = ()) -> list[Layer]:
    """The step's own table, after those of the siblings that it extends."""
    layer = Layer((section, name), tree[section][name]).without("extends")
    parent = tree[section][name].get("extends", UNSET)
    if parent == UNSET:
        return [layer]
    place = (section, name, "extends")
    if not isinstance(parent, str) or parent not in tree[section]:
        siblings = set(tree[section]) - {name}
        raise Problem(
            place, f'[{section}] has no step "{parent}". {suggest(str(parent), siblings)}'
        )
    if parent in (*children, name):
        circle = ", ".join(sorted({*children, name}))
        raise Problem((section,), f"`extends` makes a cycle among {circle}. Remove one.")
    inherited = lineage(tree, section, parent, (*children, name))
    return [*(weaker.without("description") for weaker in inherited), layer]


def flatten(layers: list[Layer]) -> Table:
    table: Table = {}
    for layer in layers:
        try:
            table = merge(table, layer.table)
        except InputError as error:
            raise Problem(layer.place, str(error)) from error
    return without_unset(table)


def origin(layers: list[Layer], path: KeyPath) -> KeyPath:
    """Where in the manifest the value at `path` of the flattened table was written."""

    def depth(layer: Layer) -> int:
        value: Any = layer.table
        for reached, part in enumerate(path):
            items = dict(enumerate(value)) if isinstance(value, list) else value
            if not isinstance(items, dict) or part not in items:
                return reached
            value = items[part]
        return len(path)

    return (*max(reversed(layers), key=depth).place, *path)
