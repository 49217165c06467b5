"""Describing the plugins that were found."""

from typing import Any

from pydantic_core import to_jsonable_python

from runexp.api.registry import Plugin, Registry
from runexp.api.specs import KINDS
from runexp.errors import InputError, suggest


def catalogue(registry: Registry, name: str | None = None) -> list[dict[str, Any]]:
    """An entry for each plugin, or for each of that name."""
    plugins = sorted(registry.plugins, key=lambda p: (KINDS.index(p.spec.kind), p.spec.name))
    wanted = [plugin for plugin in plugins if name in (None, plugin.spec.name)]
    if name is not None and not wanted:
        advice = suggest(name, {plugin.spec.name for plugin in plugins})
        raise InputError(f'there is no plugin named "{name}". {advice}')
    return list(map(_entry, wanted))


def _entry(plugin: Plugin) -> dict[str, Any]:
    spec = plugin.spec
    options = {
        key: {
            "required": field.is_required(),
            "default": None
            if field.is_required()
            else to_jsonable_python(field.get_default(call_default_factory=True), fallback=str),
            "description": field.description or "",
        }
        for key, field in spec.options.model_fields.items()
    }
    traits = ("scores", "default_loss", "accepts")
    return {
        "kind": spec.kind,
        "name": spec.name,
        "package": plugin.package,
        "summary": spec.summary,
        **{trait: getattr(spec, trait) for trait in traits if hasattr(spec, trait)},
        "options": options,
    }
