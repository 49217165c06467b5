"""File formats."""

from runexp.api import FormatSpec, hookimpl


@hookimpl
def runexp_plugins() -> list[FormatSpec]:
    return [
        FormatSpec(
            name="conll",
            summary="A token and its tags on each line: IOB1, IOB2, BIOES, BILOU, BMES, CoNLL-U",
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
            factory="runexp_plugins.formats.table.delimited",
        ),
        FormatSpec(
            name="xlsx",
            summary="A sheet of an Excel workbook, laid out as a CSV table may be",
            factory="runexp_plugins.formats.table.workbook",
        ),
        FormatSpec(
            name="parquet",
            summary="A record on each row, with the label names of a Hugging Face dataset",
            factory="runexp_plugins.formats.parquet",
        ),
        FormatSpec(
            name="brat",
            summary="A folder of .txt files, with their spans and relations in .ann files",
            factory="runexp_plugins.formats.brat",
        ),
        FormatSpec(
            name="xml",
            summary="XML whose elements mark the entities within each text",
            factory="runexp_plugins.formats.inline_xml",
        ),
        FormatSpec(
            name="pubtator",
            summary="Titles and abstracts, each followed by a line for each mention",
            factory="runexp_plugins.formats.pubtator",
        ),
        FormatSpec(
            name="label-studio",
            summary="Tasks for Label Studio to import, with their labelling config",
            factory="runexp_plugins.formats.annotation_tools:LABEL_STUDIO",
        ),
        FormatSpec(
            name="doccano",
            summary="JSON lines for doccano to import",
            factory="runexp_plugins.formats.annotation_tools:DOCCANO",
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
