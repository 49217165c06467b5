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
            summary="A JSON record on each line: runexp, doccano, CLUENER, UIE, Prodigy and more",
            factory="runexp_plugins.formats.jsonl",
        ),
        FormatSpec(
            name="json",
            summary="An array of records, from Label Studio, CMeEE, spaCy and others",
            factory="runexp_plugins.formats.json_document",
        ),
        FormatSpec(
            name="csv",
            summary="A CSV or TSV table with a text, a span or a token on each row",
            factory="runexp_plugins.formats.table",
        ),
        FormatSpec(
            name="competition",
            summary="An id, a text and perhaps BIOES tags on each line, parted by U+0001",
            factory="runexp_plugins.formats.competition",
        ),
        FormatSpec(
            name="text",
            summary="Plain text, one unlabelled record a line",
            factory="runexp_plugins.formats.text",
        ),
    ]
