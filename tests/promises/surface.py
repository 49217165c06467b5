"""The public surface, one line for each name. Run this file to write surface.txt again."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Protocol

import typer

from runexp.api.registry import installed
from runexp.cli import build_app
from runexp.data.settings import DataSettings
from runexp.steps import kinds

LIST = Path(__file__).with_suffix(".txt")
MODULES = ("runexp", "runexp.api", "runexp.api.nn", "runexp.api.formats", "runexp.testing")
ELSEWHERE = {"runexp.evaluation.files": ("score_files", "compare_files")}


def parameters(function):
    """As in `(model, folder, *, int8=)`, where `=` marks a default."""
    words = []
    for own in inspect.signature(function).parameters.values():
        if own.kind is own.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {own.VAR_POSITIONAL: "*", own.VAR_KEYWORD: "**"}.get(own.kind, "")
        words.append(stars + own.name + "=" * (own.default is not own.empty))
    return f"({', '.join(words)})"


def keys(model):
    fields = model.model_fields.items()
    return " ".join((field.alias or key) + "=" * (not field.is_required()) for key, field in fields)


def describe(name, value):
    if not getattr(value, "__module__", "").startswith("runexp"):
        yield name
    elif inspect.isfunction(value):
        yield name + parameters(value)
    elif not inspect.isclass(value):
        yield name
    else:
        built = "__init__" in vars(value) and Protocol not in value.__bases__
        yield name + (parameters(value.__init__) if built else "")
        for key in sorted(vars(value)):
            member = inspect.getattr_static(value, key)
            member = getattr(member, "__func__", member)
            if key.startswith("_") or key.startswith("model_"):
                continue
            if inspect.isfunction(member):
                yield f"{name}.{key}{parameters(member)}"
            elif isinstance(member, property):
                yield f"{name}.{key}"


def lines():
    homes = {module: import_module(module).__all__ for module in MODULES} | ELSEWHERE
    seen = set()
    for module, names in homes.items():
        for name in names:
            value = getattr(import_module(module), name)
            yield from [f"{module}.{name}"] if name in seen else describe(f"{module}.{name}", value)
            seen.add(name)
    for name, command in typer.main.get_command(build_app()).commands.items():
        flags = (flag for own in command.params for flag in (*own.opts, *own.secondary_opts))
        yield f"$ runexp {name} {' '.join(flags)}".strip()
    for section, model in {
        "data": DataSettings,
        **{k.section: k.Settings for k in kinds()},
    }.items():
        yield f"[{section}] {keys(model)}"
    built_in = (plugin.spec for plugin in installed().plugins if plugin.package == "runexp")
    for spec in sorted(built_in, key=lambda spec: (spec.kind, spec.name)):
        yield f"{spec.kind} {spec.name}: {keys(spec.options)}".strip()


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in lines()), encoding="utf-8")
