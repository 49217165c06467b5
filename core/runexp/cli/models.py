"""The commands for a trained model: `predict`, `serve`, `evaluate` and `export`."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

import runexp
from runexp.cli.flags import Overwrite, PluginFiles, ReadingFlags, Scheme, To, keywords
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


@dataclass
class ModelFlags:
    """The flags of every command that runs a model."""

    device: Annotated[str | None, typer.Option(help="A torch device. Default: any GPU.")] = None
    plugins: PluginFiles = None


@dataclass
class EvaluateFlags(ModelFlags):
    """The flags that `evaluate` shares with `predict` and `serve`."""

    max_length: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most tokens in a window. Default: the model's own."),
    ] = None


@dataclass
class LoadFlags(EvaluateFlags):
    """The keywords of `runexp.load`."""

    schema: Annotated[
        str | None, typer.Option(metavar="A,B|JSON", help="What a prompted model is to look for.")
    ] = None
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE", help="Keep spans from this score up. Default: the model's own."
        ),
    ] = None
    precision: Annotated[
        str, typer.Option(metavar="fp32|bf16|fp16", help="Half is faster on hardware that has it.")
    ] = "fp32"


def predict(
    model: AnyModel,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="Texts, or - for standard input.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="OUT", help="A file, or - for standard output."),
    ] = None,
    text: Annotated[str | None, typer.Option(help="Print the result for this one text.")] = None,
    to: To = None,
    scheme: Scheme = "iob2",
    scores: Annotated[
        bool, typer.Option("--scores", help="In a table, add each label's lowest score.")
    ] = False,
    review: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="In a table, flag the rows that are less sure."),
    ] = None,
    long: Annotated[
        bool, typer.Option("--long", help="In a table, write a row for each span.")
    ] = False,
    overwrite: Overwrite = False,
    *,
    flags: LoadFlags,
    options: ReadingFlags,
) -> None:
    """Find the spans in a file's texts, or in one text.

    An OUT named .csv, .tsv, .xlsx or .parquet is your table, with a column added for each label.
    """
    output = output or ("-" if file == "-" else None)
    if (file is None) == (text is None) or (file is None) != (output is None):
        raise InputError('give either FILE with -o OUT, or --text "...".')
    from runexp.io.native import to_record

    loaded = runexp.load(model, **keywords(flags))
    if file is None or output is None:
        if scores or long or review is not None:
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
        *(loaded, file, output),
        to=to,
        scheme=scheme,
        scores=scores,
        review=review,
        long=long,
        plugins=flags.plugins or (),
        options=options,
        overwrite=overwrite,
    )
    if output != "-":
        print(f"Wrote {count(written, 'record')} to {output}.", file=sys.stderr)


def serve(
    model: AnyModel,
    host: Annotated[
        str, typer.Option(help="The address to listen on. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8000,
    max_texts: Annotated[int, typer.Option(help="In one request.")] = MAX_TEXTS,
    max_characters: Annotated[int, typer.Option(help="In one request.")] = MAX_CHARACTERS,
    max_requests: Annotated[int, typer.Option(help="Being handled at once.")] = MAX_REQUESTS,
    *,
    flags: LoadFlags,
) -> None:
    """Answer POST /predict over HTTP, with a page at / on which to try the model."""
    runexp.serve(
        runexp.load(model, **keywords(flags)),
        host=host,
        port=port,
        max_texts=max_texts,
        max_characters=max_characters,
        max_requests=max_requests,
    )


def evaluate(
    model: AnyModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Records with their true spans.")],
    rename: Rename = None,
    drop: Drop = None,
    as_json: AsJson = False,
    *,
    flags: EvaluateFlags,
    options: ReadingFlags,
) -> None:
    """Predict a labelled file, and score that: each label, and F1 with its interval."""
    from runexp.reporting.scores import describe_score

    renames = parse_renames(rename)
    result = runexp.evaluate(
        model, file, rename=renames, drop=drop or (), options=options, **keywords(flags)
    )
    as_text = describe_score(result)
    print(json.dumps(result.to_json(), ensure_ascii=False, indent=2) if as_json else as_text)


def export(
    model: AnyModel,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantise the encoder.")] = False,
    check: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Records to verify on. Default: the step's dev split."),
    ] = None,
    max_f1_loss: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="Fail if int8 loses more F1. Default: 0.5."),
    ] = None,
    plugins: PluginFiles = None,
    *,
    options: ReadingFlags,
) -> None:
    """Write a model as an ONNX folder, and verify it against the torch model."""
    from runexp.exporting.card import compare
    from runexp.exporting.export import MAX_F1_LOSS

    comparison = runexp.export(
        model,
        output,
        int8=int8,
        check=check,
        max_f1_loss=MAX_F1_LOSS if max_f1_loss is None else max_f1_loss,
        plugins=plugins or (),
        options=options,
    )
    print(f"Wrote {output}. {compare(comparison)}")
