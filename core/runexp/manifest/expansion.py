"""A run with `sweep`, `seeds` or `folds` stands for several steps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

from runexp.manifest.inheritance import Layer, Problem, flatten, origin
from runexp.manifest.layers import UNSET, Table

EXPANDING = ("sweep", "seeds", "folds")
MOST_VARIANTS = 1000
# In a whole manifest, once it is expanded.
MOST_STEPS = 5000

Voters = Literal["folds", "seeds", "sweep"]


class Fold(NamedTuple):
    """Which part of train a run holds out, and of how many."""

    # From 0.
    number: int
    of: int


@dataclass(frozen=True)
class Draft:
    """A step before it is validated."""

    name: str
    # A subclass of `DeclaredStep`.
    kind: Any
    layers: list[Layer]
    fold: Fold | None = None
    voters: Voters | None = None

    def variant(self, suffix: str, key: str, changes: list[Table]) -> "Draft":
        place = origin(self.layers, (key,))
        # Errors cite a sweep's values inside the sweep, and any other key at the step.
        layers = [Layer(place if key == "sweep" else place[:-1], table) for table in changes]
        layers.append(Layer(place[:-1], {key: UNSET}))
        return replace(self, name=f"{self.name}-{suffix}", layers=[*self.layers, *layers])


def expand(draft: Draft, joining: Mapping[Voters, type]) -> Iterator[Draft]:
    """The steps that `draft` stands for. `joining` has the kind that combines the variants."""
    table = flatten(draft.layers)
    if "sweep" in table:
        grid = enumerate(_grid(draft, table), 1)
        variants = (draft.variant(str(number), "sweep", changes) for number, changes in grid)
        yield from _joined(draft, variants, "sweep", joining)
    elif "seeds" in table:
        seeds = _seeds(draft, table["seeds"])
        _refuse_overridden(draft, "seeds", ("seed",))
        variants = (draft.variant(f"seed{seed}", "seeds", [{"seed": seed}]) for seed in seeds)
        yield from _joined(draft, variants, "seeds", joining)
    elif "folds" in table:
        folds = table["folds"]
        if type(folds) is not int or not 2 <= folds <= MOST_VARIANTS:
            cause = f"should be a number of folds, 2 or more; not {folds!r}."
            raise Problem(origin(draft.layers, ("folds",)), cause)
        variants = (
            replace(draft.variant(f"fold{index + 1}", "folds", []), fold=Fold(index, folds))
            for index in range(folds)
        )
        yield from _joined(draft, variants, "folds", joining)
    else:
        yield draft


def _joined(
    draft: Draft,
    variants: Iterator[Draft],
    voters: Voters,
    joining: Mapping[Voters, type],
) -> Iterator[Draft]:
    members = []
    for variant in variants:
        members.append(variant.name)
        yield from expand(variant, joining)
    layer = Layer(draft.layers[-1].place, {"members": members})
    yield Draft(draft.name, joining[voters], [layer], voters=voters)


def _seeds(draft: Draft, seeds: Any) -> list[int]:
    whole = isinstance(seeds, list) and all(type(seed) is int and seed >= 0 for seed in seeds)
    if not whole or len(seeds) < 2 or len(set(seeds)) < len(seeds):
        cause = f"should list two or more different seeds, such as [1, 2, 3]; not {seeds!r}."
        raise Problem(origin(draft.layers, ("seeds",)), cause)
    return seeds


def _grid(draft: Draft, table: Table) -> list[list[Table]]:
    place, axes, size = origin(draft.layers, ("sweep",)), [], 1
    fixed = {"init", "extends", "sweep", *(["encoder"] if "init" in table else [])}
    for path, values in _axes(table["sweep"], ()):
        if not path or not isinstance(values, list) or not values:
            cause = "should give a list of values for each key, as in { epochs = [2, 3] }."
            raise Problem((*place, *path), cause)
        if path[0] in fixed:
            raise Problem((*place, *path), "cannot be swept here. Write a run for each value.")
        _refuse_overridden(draft, "sweep", path)
        axes.append([_nest(path, value) for value in values])
        size *= len(values)
    if size > MOST_VARIANTS:
        raise Problem(place, f"makes {size:,} runs, and the most is {MOST_VARIANTS:,}. Narrow it.")
    return list(map(list, product(*axes)))


def _refuse_overridden(draft: Draft, key: str, path: tuple[str, ...]) -> None:
    """Refuse a value that the run sets itself, and that `key` would silently override."""
    since = max(index for index, layer in enumerate(draft.layers) if key in layer.table)
    section = (draft.kind.section,)
    value: Any = flatten([layer for layer in draft.layers[since:] if layer.place[:1] == section])
    for part in path:
        value = value.get(part) if isinstance(value, Mapping) else None
    if value is not None:
        cause = f'would be ignored, since `{key}` sets it too. Take one away with a value of "".'
        raise Problem(origin(draft.layers, path), cause)


def _axes(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, Mapping) or not value:
        yield path, value
        return
    for key, item in value.items():
        yield from _axes(item, (*path, *key.split(".")))


def _nest(path: tuple[str, ...], value: Any) -> Table:
    return {path[0]: _nest(path[1:], value) if path[1:] else value}
