"""Writes reference.md from the code: `python docs/reference.py`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from runexp.api.registry import installed
from runexp.api.specs import KINDS, field_help
from runexp.cli import build_app
from runexp.data.settings import DataSettings
from runexp.io.options import ReadOptions
from runexp.manifest.validation import Outline
from runexp.steps import kinds
from runexp.steps.run import Run

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# Reference

Every [command](#commands), [manifest key](#manifest-keys) and [built-in plugin](#plugins).
This page is generated from the code by `python docs/reference.py`."""


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    escaped = ((re.sub(r"\s+", " ", cell).replace("|", r"\|") for cell in row) for row in lines)
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def default(value: Any, meaning: str) -> str:
    """Blank where there is none, or where the meaning says how it is chosen."""
    value = to_jsonable_python(value, fallback=str)
    is_blank = (
        value is None or value in ("", [], {}) or re.search("[Bb]y default|Default:", meaning)
    )
    return "" if is_blank else f"`{json.dumps(value, ensure_ascii=False)}`"


def keys(model: type[BaseModel], without: Iterable[str] = ()) -> str:
    meanings = field_help(model)

    def row(name: str, field: Any) -> list[str]:
        meaning = meanings[name]
        value = None if field.is_required() else field.get_default(call_default_factory=True)
        shown = "required" if field.is_required() else default(value, meaning)
        return [f"`{field.alias or name}`", shown, meaning]

    rows = [row(*item) for item in model.model_fields.items() if item[0] not in without]
    return table(["Key", "Default", "Meaning"], rows) if rows else ""


def commands() -> Iterator[str]:
    yield "## Commands"
    reading = ReadOptions.model_fields
    for name, command in typer.main.get_command(build_app()).commands.items():  # type: ignore[attr-defined]
        given = [p for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p not in given and p.name not in reading]
        usage = (p.metavar or p.name.upper() for p in given)
        reads = any(p.name == "encoding" for p in command.params)
        options += [p for p in command.params if p.name in reading and not reads]
        yield f"### `{' '.join(['runexp', name, *usage])}`"
        yield command.help + " It also takes the [reading options](#reading-options)." * reads
        rows = [
            [
                f"`{' '.join([*p.opts, *p.secondary_opts, p.metavar or '']).strip()}`",
                "required" if p.required else default(p.default or None, p.help or ""),
                p.help or "",
            ]
            for p in options
        ]
        yield table(["Option", "Default", "Meaning"], rows) if rows else ""


def manifest() -> Iterator[str]:
    yield from ("## Manifest keys", "### The top level", keys(Outline))
    yield from ("### `[data]`", keys(DataSettings, ReadOptions.model_fields), "### Reading options")
    yield "Each is a key of `[data]`, and a flag: `text_field` is `--text-field`."
    yield keys(ReadOptions)
    yield "### `[runs.NAME]`"
    yield "A step's table may also have `data`, which is laid over `[data]`, and `extends`."
    yield "[Some defaults are chosen](manifests.md#keys-that-are-left-out) from the data."
    yield keys(Run.Settings)
    for kind in kinds():
        shared = kind.Settings.model_fields.keys() & Run.Settings.model_fields.keys()
        is_like_run = "encoder" in shared
        if kind is not Run:
            yield f"### `[{kind.section}.NAME]`"
            missing = (f"`{key}`" for key in Run.Settings.model_fields if key not in shared)
            yield f"It has the keys of a run, but for {', '.join(missing)}. It adds:" * is_like_run
            yield keys(kind.Settings, shared if is_like_run else ())


def plugins() -> Iterator[str]:
    yield "## Plugins"
    specs = [plugin.spec for plugin in installed().plugins if plugin.package == "runexp"]
    for spec in sorted(specs, key=lambda spec: (KINDS.index(spec.kind), spec.name)):
        if spec.kind != "format":
            yield from (
                f"### The {spec.kind} `{spec.name}`",
                f"{spec.summary}.",
                keys(spec.options),
            )


def page() -> str:
    return "\n\n".join(filter(None, [OPENING, *commands(), *manifest(), *plugins()])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
