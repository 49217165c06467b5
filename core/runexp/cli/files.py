"""The options of the commands that read or write a file of records."""

import functools
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from runexp.errors import InputError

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

# A flag for each field of ReadOptions, which is not imported here so that --help stays quick.
READING_FLAGS = {
    "format": ("NAME", "The input's format. This and the flags below override what is detected."),
    "encoding": ("NAME", "Such as utf-8, gb18030, big5 or shift_jis."),
    "ends": ("exclusive|inclusive", "Whether a span's end is after it, or its last position."),
    "offsets": ("characters|utf16|tokens", "What a span's start and end count."),
    "crlf": ("one|two", "How many characters the offsets count for a Windows line end."),
    "text_field": ("NAME", "The key or column of the text; a number, if there is no header."),
    "spans_field": ("NAME", "The key or column of the spans or tags, or none."),
    "mention_fields": ("PER,LOC", "Columns that are named for a label, and hold its mentions."),
    "occurrences": ("all|first|skip", "What to do with a repeated mention that has no offsets."),
    "markup": ("STYLE", "Labels inside the texts: tags, links, brackets, braces, angles, slashes."),
    "class_field": ("NAME", "The key or column of each text's class or classes."),
    "class_separator": ("CHAR", "What stands between several classes in one cell."),
    "id_field": ("NAME", "The key or column of the id, or none."),
    "label_names": ("O,B-x,I-x", "The tag or label that each number stands for, from 0."),
    "separator": ("CHAR", "What stands between cells or columns: one character, or tab."),
    "sheet": ("NAME", "The sheet of a workbook."),
    "quotes": ("csv|literal", "Whether double quotes enclose cells, or are part of them."),
    "token_column": ("N", "The column of a token file that holds the tokens, from 1."),
    "tag_columns": ("N,N", "The columns of a token file that hold entity tags."),
    "joiner": ("space|none", "What stands between tokens in the text that they make."),
}


def reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags, which reach it as one ReadOptions named `options`."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        from pydantic import ValidationError

        from runexp.io.options import ReadOptions

        given = {key: value for key in READING_FLAGS if (value := arguments.pop(key)) is not None}
        try:
            options = ReadOptions.model_validate(given)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            key, cause = str(error["loc"][0]), error["msg"].removeprefix("Value error, ")
            raise InputError(f"--{key.replace('_', '-')} {given[key]}: {cause}.") from invalid
        command(**arguments, options=options)

    own = signature(command)
    parameters = [parameter for name, parameter in own.parameters.items() if name != "options"]
    for key, (metavar, text) in READING_FLAGS.items():
        flag = typer.Option(f"--{key.replace('_', '-')}", metavar=metavar, help=text)
        annotation = Annotated[str | None, flag]
        parameters.append(
            Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    # typer reads both of these.
    vars(with_flags)["__signature__"] = own.replace(parameters=parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
