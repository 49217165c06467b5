"""The commands for a trained model: `predict`, `serve`, `evaluate` and `export`."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

import runexp
from runexp.cli.flags import Overwrite, PluginFiles, ReadingFlags, Scheme, To, keywords
from runexp.cli.link import LinkFlags, LinkTable, open_linker
from runexp.cli.predictions import AsJson, Drop, Rename, parse_renames
from runexp.errors import InputError, count
from runexp.serving import MAX_CHARACTERS, MAX_REQUESTS, MAX_TEXTS

AnyModel = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A step's folder, an export or a Hugging Face token classifier, here or on the hub.",
    ),
]

Inputs = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Texts, or - for standard input. Or .txt, .docx and .pdf files, or folders of them.",
    ),
]


@dataclass
class ModelFlags:
    """The flags of every command that runs a model."""

    device: Annotated[str | None, typer.Option(help="A torch device. Default: any GPU.")] = None
    plugins: PluginFiles = None


@dataclass
class EvaluateFlags(ModelFlags):
    """The flags that `evaluate` shares with `predict` and `serve`."""

    max_length: Annotated[int | None, typer.Option(metavar="N")] = None
    """The most tokens in a window. Default: the model's own."""


@dataclass
class LoadFlags(EvaluateFlags):
    """The keywords of `runexp.load`."""

    schema: Annotated[str | None, typer.Option(metavar="A,B|JSON")] = None
    """What a prompted model is to look for."""
    threshold: Annotated[float | None, typer.Option(metavar="SCORE")] = None
    """Keep spans from this score up. Default: the model's own."""
    precision: Annotated[str, typer.Option(metavar="fp32|bf16|fp16")] = "fp32"
    """Half is faster on hardware that has it."""


@dataclass
class OutputFlags:
    to: To = None
    scheme: Scheme = "iob2"
    scores: bool = False
    """In a table, add each label's lowest score."""
    review: Annotated[float | None, typer.Option(metavar="SCORE")] = None
    """In a table, flag the rows that are less sure."""
    long: bool = False
    """In a table, write a row for each span."""
    keep_text: bool = False
    """In a table, write whole documents and long texts too."""
    overwrite: Overwrite = False


def predict(
    model: AnyModel,
    file: Inputs = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="OUT", help="A file, or - for standard output."),
    ] = None,
    text: Annotated[str | None, typer.Option(help="Print the result for this one text.")] = None,
    *,
    writing: OutputFlags,
    flags: LoadFlags,
    link: LinkTable = None,
    linking: LinkFlags,
    options: ReadingFlags,
) -> None:
    """Find the spans in a file's texts, in documents, or in one text.

    An OUT named .csv, .tsv, .xlsx or .parquet is your table, with a column added for each label.
    """
    output = output or ("-" if file == [Path("-")] else None)
    if bool(file) == (text is not None) or bool(file) != (output is not None):
        raise InputError('give either FILE with -o OUT, or --text "...".')
    from runexp.io.native import to_record

    loaded = runexp.load(model, link=open_linker(link, linking), **keywords(flags))
    if not file or output is None:
        if writing.scores or writing.long or writing.review is not None:
            raise InputError("--scores, --review and --long are for tables. Give FILE and -o OUT.")
        [example] = loaded.predict([text or ""])
        record = to_record(replace(example, candidates=()))
        for span in record["spans"]:
            while span:
                span["text"] = example.text[span["start"] : span["end"]]
                span = span.get("subject")
        print(json.dumps(record, ensure_ascii=False))
        return
    written = runexp.predict(
        loaded, file, output, plugins=flags.plugins or (), options=options, **keywords(writing)
    )
    if output != "-":
        print(f"Wrote {count(written, 'record')} to {output}.", file=sys.stderr)


@dataclass
class ServerFlags:
    host: str = "127.0.0.1"
    """The address to listen on. 0.0.0.0 lets other machines in."""
    port: int = 8000
    """0 takes any free port."""
    max_texts: int = MAX_TEXTS
    """In one request."""
    max_characters: int = MAX_CHARACTERS
    """In one request."""
    max_requests: int = MAX_REQUESTS
    """Being handled at once."""


def serve(
    model: AnyModel,
    server: ServerFlags,
    flags: LoadFlags,
    linking: LinkFlags,
    link: LinkTable = None,
) -> None:
    """Answer POST /predict over HTTP, with a page at / on which to try the model."""
    loaded = runexp.load(model, link=open_linker(link, linking), **keywords(flags))
    runexp.serve(loaded, **keywords(server))


def evaluate(
    model: AnyModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Records with their true spans.")],
    rename: Rename = None,
    drop: Drop = None,
    as_json: AsJson = False,
    *,
    flags: EvaluateFlags,
    link: LinkTable = None,
    linking: LinkFlags,
    options: ReadingFlags,
) -> None:
    """Predict a labelled file, and score that: each label, and F1 with its interval."""
    from runexp.reporting.scores import describe_score

    renames = parse_renames(rename)
    linker, settings = open_linker(link, linking), keywords(flags)
    result = runexp.evaluate(
        model, file, rename=renames, drop=drop or (), link=linker, options=options, **settings
    )
    as_text = describe_score(result)
    print(json.dumps(result.to_json(), ensure_ascii=False, indent=2) if as_json else as_text)


@dataclass
class ExportFlags:
    int8: bool = False
    """Quantise the encoder."""
    check: Annotated[Path | None, typer.Option(metavar="FILE")] = None
    """Records to verify on. Default: the step's dev split."""
    max_f1_loss: Annotated[float | None, typer.Option(metavar="POINTS")] = None
    """Fail if int8 loses more F1. Default: 0.5."""
    plugins: PluginFiles = None


def export(
    model: AnyModel,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    flags: ExportFlags,
    options: ReadingFlags,
) -> None:
    """Write a model as an ONNX folder, and verify it against the torch model."""
    from runexp.exporting.card import compare

    comparison = runexp.export(model, output, options=options, **keywords(flags))
    print(f"Wrote {output}. {compare(comparison)}")
