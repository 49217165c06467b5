"""`runexp plugins`."""

import json
from typing import Annotated, Any

import typer

from runexp.cli.flags import PluginFiles
from runexp.logs import log


def plugins(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    files: PluginFiles = None,
) -> None:
    """List the plugins, or show one plugin's options."""
    from runexp.api.registry import Registry, catalogue, describe_plugin

    registry = Registry(files or ())
    for fault in registry.faults():
        log.warning("%s", fault)
    found = catalogue(registry, name)
    if as_json:
        print(json.dumps(list(map(describe_plugin, found)), indent=2, ensure_ascii=False))
    elif name is not None:
        print("\n\n".join(_details(describe_plugin(plugin)) for plugin in found))
    else:
        # Not a rich table, whose import would slow this command down.
        rows = [(p.spec.kind, p.spec.name, p.package, p.spec.summary) for p in found]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def _details(entry: dict[str, Any]) -> str:
    lines = [f"{entry['name']} ({entry['kind']}, from {entry['package']})", entry["summary"], ""]
    if "scores" in entry:
        lines += [f"Gives {entry['scores']}. Its default loss is {entry['default_loss']}.", ""]
    if "accepts" in entry:
        lines += [f"Accepts {', '.join(entry['accepts'])}.", ""]
    for key, option in entry["options"].items():
        default = (
            " (optional)" if option["default"] is None else f" = {json.dumps(option['default'])}"
        )
        lines.append(f"  {key}{' (required)' if option['required'] else default}")
        lines.append(f"      {option['description']}".rstrip())
    return "\n".join(lines if entry["options"] else [*lines, "It has no options."])
