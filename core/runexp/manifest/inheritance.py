"""What a step takes from the defaults, from the sibling that it extends and from its `init`."""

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


class Problem(InputError):
    def __init__(self, place: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def layers_of(tree: Table, section: str, name: str, heirs: tuple[str, ...] = ()) -> list[Layer]:
    """The tables that make up a step, weakest first."""
    layers = [Layer((), {"data": tree["data"], "seed": tree["seed"]})]
    if section not in ("pretrain", "runs"):
        return _lineage(tree, section, name)
    if section == "runs":
        layers.append(Layer(("defaults",), tree["defaults"]))
    lineage = _lineage(tree, section, name)
    init = flatten([*layers, *lineage]).get("init")
    homes = [s for s in ("pretrain", "runs") if isinstance(init, str) and init in tree[s]]
    if not homes or init in (*heirs, name):
        # A missing or circular `init` is reported with the other references between steps.
        return [*layers, *lineage]
    setter = max((i for i, layer in enumerate(lineage) if "init" in layer.table), default=0)
    for layer in lineage[setter:]:
        if layer.table.get("encoder", UNSET) != UNSET:
            raise Problem(
                (*layer.place, "encoder"),
                f'cannot be set, because init = "{init}" brings that step\'s encoder. '
                'Remove one of the two; a value of "" takes an inherited key away.',
            )
    source = layers_of(tree, homes[0], str(init), (*heirs, name))
    return [
        *(_without(layer, "encoder") for layer in layers),
        *(own for key in ("encoder", "positions", "normalise") for own in _only(source, key)),
        *(_only(source, "head") if section == "runs" else []),
        *(_without(layer, "encoder") for layer in lineage),
    ]


def _lineage(tree: Table, section: str, name: str, heirs: tuple[str, ...] = ()) -> list[Layer]:
    own = _without(Layer((section, name), tree[section][name]), "extends")
    parent = tree[section][name].get("extends", UNSET)
    if parent == UNSET:
        return [own]
    place = (section, name, "extends")
    if not isinstance(parent, str) or parent not in tree[section]:
        siblings = set(tree[section]) - {name}
        raise Problem(
            place, f'[{section}] has no step "{parent}". {suggest(str(parent), siblings)}'
        )
    if parent in (*heirs, name):
        circle = ", ".join(sorted({*heirs, name}))
        raise Problem((section,), f"`extends` makes a cycle among {circle}. Remove one.")
    inherited = _lineage(tree, section, parent, (*heirs, name))
    return [*(_without(layer, "description") for layer in inherited), own]


def _without(layer: Layer, key: str) -> Layer:
    return Layer(layer.place, {k: value for k, value in layer.table.items() if k != key})


def _only(layers: list[Layer], key: str) -> list[Layer]:
    own = [Layer(layer.place, {key: layer.table[key]}) for layer in layers if key in layer.table]
    return [Layer((), {key: UNSET}), *own] if own else []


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
