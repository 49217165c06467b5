"""Checking a whole manifest before anything is loaded, and reporting all its errors at once."""

import graphlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from runexp.api.components import KeyPath, validate
from runexp.api.registry import Registry, installed
from runexp.data.settings import DataSettings
from runexp.errors import InputError, suggest
from runexp.manifest.coherence import conflicts, references, with_default_loss
from runexp.manifest.expansion import EXPANDING, Draft, expand
from runexp.manifest.inheritance import Layer, Problem, flatten, layers_of, origin
from runexp.manifest.layers import Table, merge, parse_overrides, read_manifest, without_unset
from runexp.manifest.schema import SECTIONS, Outline, RunSettings
from runexp.manifest.steps import Manifest, Step

_STEP_NAME = re.compile(r"\w[\w+-]*")


def load_manifest(
    path: str | Path,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    data: str | Path | None = None,
) -> Manifest:
    path = Path(path)
    tree = read_manifest(path)
    corpus = parse_overrides({} if data is None else {"data.corpus": data})
    for table in (*corpus, *parse_overrides(overrides)):
        _refuse_mistyped_step(path, tree, table)
        try:
            tree = merge(tree, table)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return _Checker(path).check(tree)


def _refuse_mistyped_step(path: Path, tree: Table, override: Table) -> None:
    """A whole table may add a step. A single key of an unknown step is a slip."""
    for section in SECTIONS.keys() & override.keys():
        steps, known = override[section], tree.get(section, {})
        for name, keys in steps.items() if isinstance(steps, dict) else ():
            if name not in known and isinstance(keys, dict) and len(keys) == 1:
                homes = [f"{s}.{step}" for s in SECTIONS for step in tree.get(s, {})]
                advice = suggest(f"{section}.{name}", homes)
                raise InputError(
                    f"{path}: --set names {section}.{name}, which is no step. {advice}"
                )


class _Checker:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._registry = installed()
        self._problems: dict[str, None] = {}
        # The section of each step as it is written, before runs are expanded.
        self._written: dict[str, str] = {}

    def check(self, raw: Table) -> Manifest:
        outline = self._outline(raw)
        if outline.plugins:
            self._load_plugins(outline.plugins)
        tree = dict(outline)
        defaults = [Layer(("defaults",), outline.defaults)]
        self._validate(RunSettings, _keys_only(outline.defaults), defaults, partial=True)
        self._validate(DataSettings, without_unset(outline.data), [Layer(("data",), outline.data)])
        self._written = dict(self._names(tree))
        drafts, sections = self._drafts(tree)
        steps, graph = {}, {}
        for draft in drafts:
            try:
                step, graph[draft.name] = self._step(draft, sections)
            except Problem as problem:
                self._report(problem.place, str(problem))
                continue
            if step:
                steps[draft.name] = step
        order = self._order(graph)
        if self._problems:
            raise InputError("\n".join(self._problems))
        ordered = {name: steps[name] for name in order}
        return Manifest(self._path, outline.description, ordered, outline.plugins, self._registry)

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
        for section in SECTIONS:
            if isinstance(raw.get(section), dict):
                raw[section] = {name: step for name, step in raw[section].items() if step != ""}
        self._validate(Outline, raw, [Layer((), raw)])
        sound = {}
        for key, value in raw.items():
            try:
                validate(Outline, {key: value}, self._registry)
            except ValidationError:
                continue  # Reported just above.
            sound[key] = value
        # Not the model's own copies of the tables: their strings would forget their folders.
        tables = {key: value for key, value in sound.items() if isinstance(value, dict)}
        return validate(Outline, sound, self._registry).model_copy(update=tables)

    def _load_plugins(self, files: tuple[Path, ...]) -> None:
        self._registry = Registry(files)
        for index, file in enumerate(files):
            if cause := self._registry.failures.pop(str(file), None):
                self._report(("plugins", index), f"{file} failed to load ({cause})")

    def _names(self, tree: Table) -> Iterator[tuple[str, str]]:
        seen: dict[str, str] = {}
        for section in SECTIONS:
            for name in tree[section]:
                if not _STEP_NAME.fullmatch(name):
                    cause = "a step's name is also a folder's. Use letters, digits, _, + and -."
                    self._report((section, name), cause)
                if name.casefold() in seen:
                    cause = f"this name is taken by {seen[name.casefold()]}. Rename one."
                    self._report((section, name), cause)
                    continue
                seen[name.casefold()] = f"{section}.{name}"
                yield name, section
        if not seen and not self._problems:
            self._report((), "there are no steps. Add one, such as a [runs.NAME] table.")

    def _drafts(self, tree: Table) -> tuple[list[Draft], dict[str, str]]:
        """Every step, and the section of each name that may be referred to."""
        drafts, sections = [], {}
        taken = {name.casefold() for name in self._written}
        for name, section in self._written.items():
            try:
                own = list(expand(Draft(name, section, layers_of(tree, section, name))))
            except Problem as problem:
                self._report(problem.place, str(problem))
                sections[name] = section
                continue
            for draft in own:
                if draft.name != name and draft.name.casefold() in taken:
                    cause = f'it makes the step "{draft.name}", and that name is taken. Rename one.'
                    self._report((section, name), cause)
                taken.add(draft.name.casefold())
                sections[draft.name] = draft.section
            drafts += own
        return drafts, sections

    def _wrong_reference(
        self, key: Any, target: str, allowed: tuple[str, ...], sections: Mapping[str, str]
    ) -> str | None:
        if target in self._written and target not in sections:
            return f'"{target}" is a sweep. Name one of its runs, such as "{target}-1".'
        if target not in sections:
            return f'there is no step "{target}". {suggest(target, sections)}'
        if key == "init" and self._written.get(target) != sections[target]:
            return f'"{target}" comes of folds, seeds or a sweep. Start from a run without them.'
        if sections[target] not in allowed:
            return f"{sections[target]}.{target} is not one of the {' or '.join(allowed)}."
        return None

    def _step(self, draft: Draft, sections: Mapping[str, str]) -> tuple[Step | None, list[str]]:
        section, layers = draft.section, draft.layers
        table = flatten(layers)
        model, data = SECTIONS[section], None
        if section in ("pretrain", "runs"):
            data = self._validate(DataSettings, table.pop("data", {}), layers, ("data",))
            table.setdefault("normalise", data.normalise if data else ())
        # An `init` that is wrong has its own message; the encoder that it lacks needs none.
        init = table.get("init")
        orphan = isinstance(init, str) and "encoder" not in table
        settings = self._validate(model, table, layers, partial=orphan and bool(init))
        needs = []
        for place, target, allowed in references(table, settings):
            others = {name: own for name, own in sections.items() if name != draft.name}
            known = sections if target == draft.name else others
            if cause := self._wrong_reference(place[0], target, allowed, known):
                self._report(origin(layers, place), cause)
            else:
                needs.append(target)
        settings = with_default_loss(settings, self._registry)
        for place, cause in conflicts(table, settings):
            self._report(origin(layers, place), cause, joiner=" ")
        return settings and Step(draft.name, settings, data, draft.fold, draft.voters), needs

    def _order(self, graph: Mapping[str, list[str]]) -> list[str]:
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = " needs ".join(reversed(error.args[1]))
            self._report((), f"the steps make a cycle: {cycle}. Remove one of these references.")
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


def _keys_only(defaults: Table) -> Table:
    """The defaults that mean something alone. A table of options may await a run's `name`."""
    return {
        key: value
        for key, value in without_unset(defaults).items()
        if key not in ("data", *EXPANDING)
        and (key not in RunSettings.model_fields or not isinstance(value, dict) or "name" in value)
    }
