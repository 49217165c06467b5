"""File formats."""

from runexp.api import FormatSpec, hookimpl

_SUMMARIES = {
    "conll": "A token and its tags on each line: IOB1, IOB2, BIOES, BILOU, BMES, CoNLL-U",
    "jsonl": "A JSON record on each line: runexp, doccano, CLUENER, UIE, Prodigy and more",
    "json": "An array of records, from Label Studio, CMeEE, spaCy and others",
    "csv": "A CSV or TSV table with a text, a span or a token on each row",
    "xlsx": "A sheet of an Excel workbook, laid out as a CSV table may be",
    "parquet": "A record on each row, with the label names of a Hugging Face dataset",
    "brat": "A folder of .txt files, with their spans and relations in .ann files",
    "xml": "XML whose elements mark the entities within each text",
    "pubtator": "Titles and abstracts, each followed by a line for each mention",
    "label-studio": "Tasks for Label Studio to import, with their labelling config",
    "doccano": "JSON lines for doccano to import",
    "competition": "An id, a text and perhaps BIOES tags on each line, parted by U+0001",
    "text": "Plain text, one unlabelled record a line",
    "document": "Plain text, one document a file; or a folder of .txt, .docx and .pdf files",
    "docx": "A Word document, with its tables, headers, footers, footnotes and text boxes",
    "pdf": "The text layer of a PDF",
}
# Where a format is in this package, if not in the module of its name.
_PLACES = {
    "json": "json_document",
    "csv": "table.delimited",
    "xlsx": "table.workbook",
    "xml": "inline_xml",
    "document": "documents.plain",
    "docx": "documents.word",
    "pdf": "documents.pdf",
    "label-studio": "annotation_tools:LABEL_STUDIO",
    "doccano": "annotation_tools:DOCCANO",
}


@hookimpl
def runexp_plugins() -> list[FormatSpec]:
    return [
        FormatSpec(name=name, summary=summary, factory=f"{__name__}.{_PLACES.get(name, name)}")
        for name, summary in _SUMMARIES.items()
    ]
