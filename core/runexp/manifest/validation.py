"""Checking a whole manifest before anything is loaded, and reporting all its errors at once."""

import graphlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Generic

from pydantic import BaseModel, Field, StrictInt, ValidationError, create_model

from runexp.api.components import (
    ExecutorChoice,
    InputPath,
    KeyPath,
    StepReference,
    TrackerChoice,
    validate,
    walk,
)
from runexp.api.registry import Registry, installed
from runexp.api.specs import Options
from runexp.data.settings import DataSettings
from runexp.errors import InputError, suggest
from runexp.manifest.expansion import EXPANDING, MOST_STEPS, Draft
from runexp.manifest.inheritance import Layer, Problem, flatten, origin
from runexp.manifest.layers import (
    IN_MEMORY,
    Table,
    adopt_manifest,
    merge,
    parse_overrides,
    read_manifest,
    without_unset,
)
from runexp.manifest.steps import DeclaredStep, Manifest, Product, S

_STEP_NAME = re.compile(r"\w[\w+-]*")
# A file system allows 255, and a folder that is being written has a longer name.
MOST_NAME_BYTES = 240
# The most steps in a row, each of which needs the one before.
LONGEST_CHAIN = 200


class Outline(Options):
    """The top level, less the kinds' sections. Its tables are checked one by one."""

    name: str | None = None
    """The name of its folder of results. By default, the file's stem."""
    description: str = ""
    """What the manifest is for. `runexp plan` prints it."""
    seed: Annotated[StrictInt, Field(ge=0, lt=2**32)] = 13
    """The seed of each step that has none of its own."""
    plugins: tuple[InputPath, ...] = ()
    """Local .py files of plugins."""
    extends: str | None = None
    """Another manifest, from which this one inherits everything."""
    data: Table = Field(default_factory=dict)
    """The table [data]."""
    defaults: Table = Field(default_factory=dict)
    """Keys for every run."""
    executor: Any = None
    """Where the steps run, such as "slurm". By default, and with "local", on this machine."""
    trackers: Any = ()
    """Where to record settings, curves and scores, such as "tensorboard" and "mlflow"."""


class Services(Options):
    """The top-level keys that name plugins. They are checked once local plugins are loaded."""

    executor: ExecutorChoice | None = None
    trackers: tuple[TrackerChoice, ...] = ()


def check_manifest(
    source: Path | Mapping[str, Any],
    kinds: Sequence[type[S]],
    overrides: Mapping[str, Any] | Iterable[str] = (),
    data: str | Path | Mapping[str, Any] | None = None,
    path: Path = IN_MEMORY,
) -> Manifest[S]:
    """`data` is a corpus, or the files of its splits. `path` is the file that a dict stands for."""
    sections = {kind.section: kind for kind in kinds}
    path = source if isinstance(source, Path) else path
    try:
        tree = read_manifest(path) if isinstance(source, Path) else adopt_manifest(source, path)
        given = {"corpus": None, **data} if isinstance(data, Mapping) else {"corpus": data}
        corpus = parse_overrides({} if data is None else {f"data.{k}": given[k] for k in given})
        for table in (*corpus, *parse_overrides(overrides)):
            try:
                _refuse_mistyped_step(tree, table, list(sections))
                tree = merge(tree, table)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
        return _Checker(path, sections).check(tree)
    except RecursionError:
        raise InputError(f"{path}: `extends` or `init` makes too long a chain. Cut it.") from None


def _refuse_mistyped_step(tree: Table, override: Table, sections: Sequence[str]) -> None:
    """`--set` may add a whole step, but one key of an unknown step is probably a typo."""
    for section in override.keys() & sections:
        steps, known = override[section], tree.get(section, {})
        for name, keys in steps.items() if isinstance(steps, dict) else ():
            if name not in known and isinstance(keys, dict) and len(keys) == 1:
                homes = [f"{s}.{step}" for s in sections for step in tree.get(s, {})]
                advice = suggest(f"{section}.{name}", homes)
                raise InputError(f"--set names {section}.{name}, which is no step. {advice}")


class _Checker(Generic[S]):
    def __init__(self, path: Path, sections: Mapping[str, type[S]]) -> None:
        self._path, self._sections = path, sections
        self._registry = installed()
        self._problems: dict[str, None] = {}
        # The kind of each step as it is written, and of each that may be named once expanded.
        self._written: dict[str, type[S]] = {}
        self._kinds: dict[str, Any] = {}

    def check(self, raw: Table) -> Manifest[S]:
        outline = self._outline(raw)
        name = outline.name or self._path.stem
        if re.search(r"^\.|[/\\\x00-\x1f]", name) or len(os.fsencode(name)) > 255:
            cause = f'"{name}" cannot name a folder of results. Give `name` a short, plain one.'
            self._report(("name",) if outline.name else (), cause)
        if outline.plugins:
            self._load_plugins(outline.plugins)
        services = self._services(raw)
        tree, defaults = dict(outline), [Layer(("defaults",), outline.defaults)]
        for model in (kind.Settings for kind in self._sections.values() if kind.takes_defaults):
            self._validate(model, _keys_only(outline.defaults, model), defaults, partial=True)
        self._validate(DataSettings, without_unset(outline.data), [Layer(("data",), outline.data)])
        self._written = dict(self._names(tree))
        steps, graph = {}, {}
        for section, draft in self._drafts(tree):
            try:
                steps[draft.name], graph[draft.name] = self._step(section, draft)
            except Problem as problem:
                self._report(problem.place, str(problem))
        order = self._order(graph)
        if self._problems:
            raise InputError("\n".join(self._problems))
        ordered = {step: steps[step] for step in order}
        return Manifest(
            *(self._path, name, outline.description, ordered, outline.plugins, self._registry),
            **dict(services),
        )

    def _services(self, raw: Table) -> Services:
        given = {key: raw[key] for key in Services.model_fields if raw.get(key, "") != ""}
        if given.get("executor") in ("local", {"name": "local"}):
            del given["executor"]
        return self._validate(Services, without_unset(given), [Layer((), given)])

    def _report(self, place: KeyPath, cause: str, joiner: str = ": ") -> None:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        cause = cause if cause.endswith((".", "?", ")")) else f"{cause}."
        self._problems[f"{self._path}: {key.lstrip('.')}{joiner if key else ''}{cause}"] = None

    def _validate(
        self,
        model: type[BaseModel],
        table: Any,
        layers: list[Layer],
        prefix: KeyPath = (),
        partial: bool = False,
    ) -> Any:
        try:
            return validate(model, table, self._registry)
        except ValidationError as invalid:
            for error in invalid.errors():
                if not (partial and error["type"] == "missing"):
                    self._report(origin(layers, (*prefix, *error["loc"])), error["msg"])
            return None

    def _outline(self, raw: Table) -> Outline:
        """The top level, less its faulty keys, so that the rest can still be checked."""
        raw = {key: value for key, value in raw.items() if value != ""}
        for section in self._sections:
            if isinstance(raw.get(section), dict):
                raw[section] = {name: step for name, step in raw[section].items() if step != ""}
        section_keys: dict[str, Any] = dict.fromkeys(self._sections, (dict[str, Table], {}))
        model = create_model("Outline", __base__=Outline, **section_keys)
        self._validate(model, raw, [Layer((), raw)])
        sound = {}
        for key, value in raw.items():
            try:
                validate(model, {key: value}, self._registry)
            except ValidationError:
                continue  # Reported just above.
            sound[key] = value
        # Keep the raw tables: validation would lose the folder that each path is relative to.
        tables = {key: value for key, value in sound.items() if isinstance(value, dict)}
        return validate(model, sound, self._registry).model_copy(update=tables)

    def _load_plugins(self, files: tuple[Path, ...]) -> None:
        self._registry = Registry(files)
        for index, file in enumerate(files):
            if cause := self._registry.failures.pop(str(file), None):
                self._report(("plugins", index), f"{file} failed to load ({cause})")

    def _names(self, tree: Table) -> Iterator[tuple[str, type[S]]]:
        seen: dict[str, str] = {}
        for section, kind in self._sections.items():
            for name in tree[section]:
                if not _STEP_NAME.fullmatch(name):
                    cause = "a step's name is also a folder's. Use letters, digits, _, + and -."
                    self._report((section, name), cause)
                if name.casefold() in seen:
                    cause = f"this name is taken by {seen[name.casefold()]}. Rename one."
                    self._report((section, name), cause)
                    continue
                seen[name.casefold()] = f"{section}.{name}"
                yield name, kind
        if not seen and not self._problems:
            self._report((), "there are no steps. Add one, such as a [runs.NAME] table.")

    def _drafts(self, tree: Table) -> list[tuple[str, Draft]]:
        """Every step, with the section that it is written in."""
        drafts: list[tuple[str, Draft]] = []
        taken = {name.casefold() for name in self._written}
        for name, kind in self._written.items():
            place = (kind.section, name)
            try:
                layers = kind.layers(tree, name, self._written, self._registry)
                made = list(islice(kind.expand(Draft(name, kind, layers)), MOST_STEPS + 1))
            except Problem as problem:
                self._report(problem.place, str(problem))
                self._kinds[name] = kind
                continue
            if len(drafts) + len(made) > MOST_STEPS:
                cause = f"with this, the manifest has over {MOST_STEPS:,} steps, which is the most."
                self._report(place, f"{cause} Use fewer folds, seeds or values, or split the file.")
                return []
            if (longest := max(len(os.fsencode(draft.name)) for draft in made)) > MOST_NAME_BYTES:
                cause = f"a step's name is also a folder's, and can have {MOST_NAME_BYTES} bytes"
                self._report(place, f"{cause}, not {longest}. Shorten it.")
            for draft in made:
                if draft.name != name and draft.name.casefold() in taken:
                    cause = f'it makes the step "{draft.name}", and that name is taken. Rename one.'
                    self._report(place, cause)
                taken.add(draft.name.casefold())
                self._kinds[draft.name] = draft.kind
            drafts += [(kind.section, draft) for draft in made]
        return drafts

    def _wrong_reference(self, source: str, target: str, product: Product) -> str | None:
        kind = self._kinds.get(target)
        if kind is None:
            return f'there is no step "{target}". {suggest(target, self._kinds.keys() - {source})}'
        # An encoder comes with the keys that describe it, which only a written table has.
        if product == "encoder" and not issubclass(kind, self._written.get(target, ())):
            return f'"{target}" comes of folds, seeds or a sweep. Start from a run without them.'
        if product not in kind.offers:
            *some, last = (name for name, k in self._sections.items() if product in k.offers)
            allowed = f"{', '.join(some)} or {last}" if some else last
            return f"{kind.section}.{target} is not one of the {allowed}."
        return None

    def _step(self, section: str, draft: Draft) -> tuple[S, list[str]]:
        kind, layers = draft.kind, draft.layers
        table, data = flatten(layers), None
        if kind.takes_data:
            data = self._validate(DataSettings, table.pop("data", {}), layers, ("data",))
            table = {key: getattr(data, key) for key in kind.keys_from_data if data} | table
        # If `init` is wrong, do not also report the missing keys that it would have supplied.
        orphan = any(
            product == "encoder" and self._wrong_reference(draft.name, target, product)
            for _, target, product in _references(kind, table, None)
        )
        settings = self._validate(kind.Settings, table, layers, partial=orphan)
        needs = []
        for place, target, product in _references(kind, table, settings):
            if cause := self._wrong_reference(draft.name, target, product):
                self._report(origin(layers, place), cause)
            else:
                needs.append(target)
        for place, cause in kind.conflicts(table, settings):
            self._report(origin(layers, place), cause, joiner=" ")
        key = f"{section}.{draft.name}"
        return kind(draft.name, key, settings, data, draft.fold, draft.voters), needs

    def _order(self, graph: Mapping[str, list[str]]) -> list[str]:
        try:
            needs_first = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = " needs ".join(reversed(error.args[1]))
            self._report((), f"the steps make a cycle: {cycle}. Remove one of these references.")
            return []
        depths: dict[str, int] = {}
        for name in needs_first:
            depths[name] = 1 + max((depths[need] for need in graph.get(name, ())), default=0)
            if depths[name] > LONGEST_CHAIN:
                self._report((), f"{name} ends a chain of over {LONGEST_CHAIN} steps. Cut it.")
                return []
        # As written, except that a step comes after those that it needs.
        order: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in order:
                for need in graph.get(name, ()):
                    visit(need)
                order[name] = None

        for name in graph:
            visit(name)
        return list(order)


def _references(
    kind: type[DeclaredStep], table: Table, settings: Any
) -> Iterator[tuple[KeyPath, str, Product]]:
    """Each step that a table names: the key, the step's name, and what is taken from it.

    The kind's own keys are read from the raw table, so that they are checked even if others fail.
    """
    for key, product in kind.consumes.items():
        named = walk(table.get(key), (key,))
        yield from ((place, name, product) for place, name in named if isinstance(name, str))
    for place, value in walk(settings):
        if isinstance(value, StepReference) and place[0] not in kind.consumes:
            yield place, value, "model"


def _keys_only(defaults: Table, model: type[BaseModel]) -> Table:
    """The defaults that can be checked alone: not options whose plugin only a run will name."""
    return {
        key: value
        for key, value in without_unset(defaults).items()
        if key not in ("data", *EXPANDING)
        and (key not in model.model_fields or not isinstance(value, dict) or "name" in value)
    }
