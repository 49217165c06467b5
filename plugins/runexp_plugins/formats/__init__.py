"""File formats."""

from runexp.api import FormatSpec, hookimpl


@hookimpl
def runexp_plugins() -> list[FormatSpec]:
    return [
        FormatSpec(
            name="conll",
            summary="A token and its tags on each line: IOB1, IOB2, BIOES, BILOU or BMES",
            factory="runexp_plugins.formats.conll",
        ),
        FormatSpec(
            name="jsonl",
            summary="A JSON object on each line, with a text and its spans",
            factory="runexp_plugins.formats.jsonl",
        ),
    ]
