"""Flags that several commands share, and the groups in which a command receives them."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, get_args, get_origin

import typer

from runexp.errors import InputError

if TYPE_CHECKING:
    from runexp.io.options import ReadOptions

# Quoted, because `runexp --help` should not wait for pydantic.
ReadingFlags: TypeAlias = "ReadOptions"
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option("--plugins", metavar="FILE", help="A local .py file of plugins to load too."),
]
To = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT",
        help="The format to write: jsonl, csv, xlsx, parquet, conll, competition, label-studio "
        "or doccano. Default: that of a table's extension, or else jsonl.",
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the output, even if it may hold your work.")
]
Scheme = Annotated[
    str, typer.Option(help="The tags of a token file: iob1, iob2, bioes, bilou or bmes.")
]


def keywords(group: Any) -> dict[str, Any]:
    """A group of flags as keyword arguments, without those that have no value."""
    return {name: value for name, value in vars(group).items() if value is not None}


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that typer sees a flag for each field of its groups of flags.

    A group is a parameter whose type is a dataclass, or ReadingFlags.
    """
    parameters: list[Parameter] = []
    groups: dict[str, tuple[Callable[..., Any], list[Parameter]]] = {}
    for name, parameter in signature(command).parameters.items():
        if parameter.annotation == ReadingFlags:
            groups[name] = _read_options, list(_reading_flags())
        elif isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group, list(_group_flags(group))
        parameters += groups[name][1] if name in groups else [parameter]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        for name, (build, flags) in groups.items():
            arguments[name] = build(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**arguments)

    # typer reads both of these.
    parameters = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(wrapper)["__signature__"] = signature(command).replace(parameters=parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _group_flags(group: type) -> Iterator[Parameter]:
    """A flag for each field of a dataclass. The docstring below a field is its help."""
    from runexp.api.specs import field_docstrings

    docstrings = field_docstrings(group)
    for name, parameter in signature(group).parameters.items():
        if get_origin(annotation := parameter.annotation) is not Annotated:
            annotation = Annotated[annotation, typer.Option(f"--{name.replace('_', '-')}")]
        flag = get_args(annotation)[1]
        flag.help = docstrings.get(name, flag.help)
        yield parameter.replace(annotation=annotation)


def _reading_flags() -> Iterator[Parameter]:
    from runexp.api.specs import field_help
    from runexp.io.options import ReadOptions

    for key, text in field_help(ReadOptions).items():
        metavar = _metavar(ReadOptions.model_fields[key].annotation)
        flag = typer.Option(f"--{key.replace('_', '-')}", metavar=metavar, help=text)
        annotation = Annotated[str | None, flag]
        yield Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(annotation: Any) -> str:
    """Such as "csv|literal" for `Literal["csv", "literal"] | None`, or "N,N" for integers."""
    inner = get_args(annotation)
    if get_origin(annotation) is Literal:
        return "|".join(inner)
    if get_origin(annotation) is tuple:
        return f"{_metavar(inner[0])},{_metavar(inner[0])}"
    return _metavar(inner[0]) if inner else "N" if annotation is int else "TEXT"


def _read_options(**flags: str | None) -> "ReadOptions":
    from pydantic import ValidationError

    from runexp.io.options import ReadOptions

    try:
        return ReadOptions.model_validate({k: v for k, v in flags.items() if v is not None})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key, cause = str(error["loc"][0]), error["msg"].removeprefix("Value error, ")
        raise InputError(f"--{key.replace('_', '-')} {flags[key]}: {cause}.") from invalid
